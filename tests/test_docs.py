import doctest
import re
from pathlib import Path

import pytest

import kcpca
from kcpca import pairwise

ROOT = Path(__file__).parents[1]
PUBLIC = [kcpca.KCKPCA, kcpca.KernelKMeans, kcpca.KernelPCA, kcpca.show_config]
PUBLIC += [getattr(pairwise, name) for name in pairwise.__all__]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_docstring_examples(public):
    test = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, None)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed


@pytest.mark.parametrize(
    "page",
    [
        ROOT / "README.md",
        ROOT / "docs/usage.md",
        ROOT / "docs/from-scikit-learn.md",
        ROOT / "docs/paper.md",
    ],
)
def test_code_in_the_manual_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})
