"""KNeighborsTransformer, against scikit-learn's."""

import numpy as np
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from reference import normal
from scipy.spatial.distance import cdist
from sklearn import neighbors

from kcpca.neighbors import KNeighborsTransformer

X, NEW = normal(200, 6), normal(30, 6, 1)


def assert_same_graph(ours, theirs):
    assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data, atol=1e-7)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"mode": "connectivity", "n_neighbors": 1},
        {"metric": "cosine", "n_neighbors": 199},
        {"p": 1, "mode": "connectivity"},
    ],
)
def test_it_gives_scikit_learns_graphs(settings, convert):
    ours, theirs = KNeighborsTransformer(**settings), neighbors.KNeighborsTransformer(**settings)
    assert_same_graph(ours.fit_transform(convert(X)), theirs.fit_transform(convert(X)))
    assert_same_graph(ours.transform(convert(NEW)), theirs.transform(convert(NEW)))
    assert_same_graph(ours.kneighbors_graph(), theirs.kneighbors_graph())
    assert_array_equal(ours.kneighbors(None, 3, False), theirs.kneighbors(None, 3, False))
    for name in "effective_metric_", "effective_metric_params_", "n_samples_fit_":
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize(
    "settings",
    [
        {"p": 3},
        {"metric": "infinity"},
        {"p": np.inf},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(6) + 1}},
    ],
)
def test_metrics_with_parameters(settings):
    ours, theirs = KNeighborsTransformer(**settings), neighbors.KNeighborsTransformer(**settings)
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
    np.testing.assert_equal(ours.effective_metric_params_, theirs.effective_metric_params_)


def test_precomputed_distances():
    model, plain = KNeighborsTransformer(metric="precomputed"), KNeighborsTransformer()
    assert_same_graph(model.fit_transform(cdist(X, X)), plain.fit_transform(X))
    assert_same_graph(model.transform(cdist(NEW, X)), plain.transform(NEW))


def test_a_row_comes_first_among_its_equals():
    graph = KNeighborsTransformer(n_neighbors=2).fit_transform(np.repeat(X[:3], 9, axis=0))
    assert_array_equal(graph.indices[::3], np.arange(27))
    assert (graph.nnz, graph.sum()) == (81, 0)


def test_it_follows_scikit_learns_choice_of_sparse_type():
    with sklearn.config_context(sparse_interface="sparray"):
        assert type(KNeighborsTransformer().fit_transform(X)) is scipy.sparse.csr_array


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"n_neighbors": 200}, "more than the 200 rows"), ({"metric": "near"}, "metric")],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        KNeighborsTransformer(**settings).fit_transform(X)
