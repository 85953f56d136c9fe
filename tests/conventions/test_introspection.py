"""What the library shows of itself: its source, the lines of warnings, and attributes."""

import inspect

import numpy as np
import pandas as pd
import pytest
from reference import normal

import kcpca

CLASSES = [getattr(kcpca, name) for name in kcpca.__all__ if name[0].isupper()]
TWO_CLUMPS = np.vstack([normal(20, 2), 100 + normal(20, 2)])


@pytest.mark.parametrize("kind", [*CLASSES, kcpca.pairwise.KernelOperator])
def test_the_source_of_a_class_is_found(kind):
    assert inspect.getsource(kind).startswith(f"class {kind.__name__}(")


@pytest.mark.parametrize("kind", [*CLASSES, kcpca.pairwise.KernelOperator])
def test_the_signature_of_each_method_is_found(kind):
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_"):
            assert "self" in inspect.signature(method).parameters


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


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        (kcpca.SpectralEmbedding, {"affinity": "rbf"}, {"affinity": "nearest_neighbors"}),
        (kcpca.SpectralEmbedding, {"affinity": "nearest_neighbors"}, {"affinity": "rbf"}),
        (kcpca.SpectralClustering, {"affinity": "rbf"}, {"affinity": "nearest_neighbors"}),
        (kcpca.Isomap, {"n_landmarks": 20}, {"n_landmarks": None}),
        (kcpca.KernelPCA, {"fit_inverse_transform": True}, {"fit_inverse_transform": False}),
        (kcpca.KCKPCA, {"n_landmarks": 20}, {"n_landmarks": "all"}),
        (kcpca.KernelKMeans, {"n_landmarks": 20}, {"n_landmarks": "all"}),
    ],
)
def test_nothing_of_an_earlier_fit_remains(kind, first, second):
    rows, frame = normal(90, 2), pd.DataFrame(normal(80, 3), columns=list("abc"))
    refitted = kind(random_state=0, **first).fit(frame).set_params(**second).fit(rows)
    fresh = kind(random_state=0, **second).fit(rows)
    np.testing.assert_equal(refitted.__getstate__(), fresh.__getstate__())
