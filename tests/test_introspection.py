"""What editors, debuggers and warning filters ask of the library."""

import inspect

import numpy as np
import pytest
from reference import normal

import kcpca

CLASSES = [getattr(kcpca, name) for name in kcpca.__all__ if name[0].isupper()]
TWO_CLUMPS = np.vstack([normal(20, 2), 100 + normal(20, 2)])


@pytest.mark.parametrize("kind", [*CLASSES, kcpca.pairwise.KernelOperator])
def test_the_source_of_a_class_is_found(kind):
    assert inspect.getsource(kind).startswith(f"class {kind.__name__}(")


@pytest.mark.parametrize(
    "call",
    [
        lambda: kcpca.KCKPCA(9, n_landmarks=4).fit_transform(normal(99, 3)),
        lambda: kcpca.KernelKMeans(3).fit_predict(np.ones((9, 2))),
        lambda: kcpca.Isomap().fit_transform(TWO_CLUMPS),
        lambda: kcpca.SpectralEmbedding(n_neighbors=5).fit(TWO_CLUMPS),
        lambda: kcpca.manifold.spectral_embedding(np.triu(np.ones((9, 9))), n_components=2),
    ],
)
def test_a_warning_names_the_callers_line(call):
    with pytest.warns(UserWarning, match=".") as caught:
        call()
    assert {(each.filename, each.lineno) for each in caught} == {
        (__file__, call.__code__.co_firstlineno)
    }
