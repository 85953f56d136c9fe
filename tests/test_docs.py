import doctest

import pytest

import kcpca
from kcpca import pairwise

PUBLIC = [kcpca.KCKPCA, kcpca.KernelKMeans, kcpca.show_config]
PUBLIC += [getattr(pairwise, name) for name in pairwise.__all__]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_docstring_examples(public):
    test = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, None)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed
