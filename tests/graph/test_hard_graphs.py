"""Graphs of awkward rows: equal, binary, empty or far ones; and searches left to scikit-learn."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from graph_reference import laplacian, neighbour_mask
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_but_for_signs, normal
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from sklearn import cluster, manifold
from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS, cosine_distances
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_info, threadpool_limits

from kcpca import (
    Isomap,
    LocalDiscriminantEmbedding,
    LocalityPreservingProjection,
    LocallyLinearEmbedding,
    NeighborhoodPreservingEmbedding,
    SpectralClustering,
    SpectralEmbedding,
)
from kcpca._eigen import Cholesky
from kcpca._engine import Progress
from kcpca._graph import geodesics
from kcpca._neighbours import Index
from kcpca._neighbours.search import TileSearch
from kcpca._neighbours.tree import TreeSearch
from kcpca._parallel.openmp import allowed_threads
from kcpca.pairwise import kneighbors

both_forms = pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
in_pieces = pytest.mark.filterwarnings("ignore:.*not fully connected")


def record(monkeypatch, owner, name, what):
    """Gives a list, which gets what(*arguments) at each call."""
    seen, original = [], getattr(owner, name)

    def spy(*arguments):
        seen.append(what(*arguments))
        return original(*arguments)

    monkeypatch.setattr(owner, name, spy)
    return seen


@both_forms
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 2, 3, "one-hot", "wide"])
def test_projections_of_binary_columns(columns, dtype, convert, rng):
    if isinstance(columns, int):
        X = rng.integers(2, size=(500, columns))
    else:
        X = np.eye(4, 250 if columns == "wide" else 4)[rng.integers(4, size=240)]
    X, y = convert(X.astype(dtype)), rng.integers(2, size=len(X))
    for estimator in (
        LocalDiscriminantEmbedding,
        LocalityPreservingProjection,
        NeighborhoodPreservingEmbedding,
    ):
        model = estimator(1).fit(X, y)
        assert 1e-3 < np.abs(model.components_).max() < 10
        assert 0 <= model.eigenvalues_[0] < 1e-6  # since all neighbours are equal rows


@pytest.mark.parametrize("share", [0.1, 0.3, 0.4])
def test_lde_of_many_binary_rows(share, rng):
    X, y = rng.random((100_000, 2)) < share, rng.integers(2, size=100_000)
    assert np.abs(LocalDiscriminantEmbedding(1).fit(X, y).components_).max() < 1


@both_forms
def test_lde_finds_the_binary_column_that_is_the_class(convert, rng):
    X = rng.integers(2, size=(500, 3)).astype(float)
    y, centred = X[:, 1], X - X.mean(axis=0)
    mask = neighbour_mask(X, 10, allowed=y != y[:, None])
    axis = eigh(centred.T @ laplacian(1.0 * (mask | mask.T)) @ centred)[1][:, -1:]
    found = LocalDiscriminantEmbedding(1).fit(convert(X), y).components_.T
    assert_same_but_for_signs(found / np.linalg.norm(found), axis, 1e-9)
    assert 0.1 < found[1, 0] < 10


@both_forms
def test_lpp_where_only_equal_rows_are_linked(convert):
    X = np.vstack([10 * normal(40, 2), np.full((30, 2), 0.1)])
    model = LocalityPreservingProjection(radius=1e-3).fit(convert(X))
    assert 1e-3 < np.abs(model.components_).max() < 10


def test_a_projection_beyond_float32_is_refused():
    X = np.arange(50, dtype=np.float32)[:, None]
    with pytest.raises(ValueError, match=r"float32.*Lower gamma"):
        LocalityPreservingProjection(1, gamma=250).fit(X)


@in_pieces
@pytest.mark.parametrize("far", [(100, 120), (25, 45)])
@pytest.mark.parametrize("n_landmarks", [None, 202])
def test_far_rows_in_float32(n_landmarks, far):
    X = np.vstack([normal(200, 2), np.outer(far, [1, 0])]).astype(np.float32)
    single, double = (
        SpectralEmbedding(affinity="rbf", n_landmarks=n_landmarks, random_state=0).fit(rows)
        for rows in (X, X.astype(float))
    )
    sizes = np.abs(double.embedding_).max(axis=0)
    assert sizes[0] > 1e39
    for Z in single.embedding_, single.transform(X):
        assert Z.dtype == np.float32
        assert_allclose(Z, double.embedding_ / [sizes[0], 1], atol=1e-6)
    assert np.isfinite(single.transform(X + 0.5)).all()
    assert np.isfinite(double.transform(X)).all()


def test_other_results_beyond_float32():
    X, largest = normal(100, 2).astype(np.float32), np.finfo(np.float32).max
    far = np.full((1, 2), -largest)
    assert kneighbors(far, X, n_neighbors=1)[0] == largest
    assert np.isfinite(Isomap(n_neighbors=10).fit(X).transform(far)).all()


@pytest.mark.parametrize(
    "affinity", ["nearest_neighbors", "radius", "precomputed", "precomputed_nearest_neighbors"]
)
def test_scikit_learn_takes_our_sparse_affinity(affinity):
    X = np.linspace(0, 1, 80)[:, None] ** 1.1
    if affinity.startswith("precomputed"):
        X = cdist(X, X) if affinity.endswith("s") else scipy.sparse.csr_array(cdist(X, X) < 0.1)
    if affinity == "precomputed":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    settings = {"n_clusters": 2, "assign_labels": "cluster_qr", "random_state": 0}
    model = SpectralClustering(affinity=affinity, radius=0.1, **settings).fit(X)
    labels = cluster.spectral_clustering(model.affinity_matrix_, **settings)
    assert_array_equal(labels == labels[0], model.labels_ == model.labels_[0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", PAIRWISE_BOOLEAN_FUNCTIONS)
def test_boolean_rows_under_a_boolean_metric(metric, rng):
    X = rng.random((60, 30)) < 0.5
    expected = np.sort(cdist(X[:9], X, metric))[:, :3]
    assert_allclose(kneighbors(X[:9], X, n_neighbors=3, metric=metric)[0], expected)
    Isomap(n_neighbors=None, radius=2, metric=metric).fit(X).transform(X)


def test_other_rows_under_a_boolean_metric_still_warn():
    with pytest.warns(UserWarning, match="converted to boolean"):
        kneighbors(normal(30, 20), n_neighbors=1, metric="jaccard")


@both_forms
@pytest.mark.parametrize("shape", [(12, 3), (1200, 1), (1200, 12)])
def test_empty_rows_under_the_cosine(shape, convert, rng):
    X = normal(*shape) * (rng.random((shape[0], 1)) < 0.7)
    X[1:3] = 0
    index, is_empty = Index(convert(X), "cosine"), ~X.any(axis=1)
    for new in None, convert(X):
        expected = cosine_distances(X, X.copy())
        if new is None:
            np.fill_diagonal(expected, np.inf)
        distances, indices, _ = index.nearest(new, 5, None)
        assert_allclose(distances, np.sort(expected)[:, :5], atol=1e-14)
        assert_array_equal(indices[is_empty], np.argsort(expected[is_empty], kind="stable")[:, :5])
        for radius in (0.1, 1) if len(X) < 100 else (0.1,):
            graph = index.within(new, radius, None)
            assert_array_equal(graph.tocoo().coords, np.nonzero(expected <= radius))
            assert_allclose(graph.data, expected[expected <= radius], atol=1e-14)


@in_pieces
def test_an_empty_training_row_keeps_its_place():
    X = np.vstack([normal(99, 3), np.zeros((2, 3))])
    model = SpectralEmbedding(affinity="radius", radius=0.3, metric="cosine").fit(X)
    assert_array_equal(model.transform(X), model.embedding_)


@both_forms
@pytest.mark.parametrize(("fitted", "given"), [(1e-7, 1e-7), (0, 1e-7), (1e-3, 1e-3)])
@pytest.mark.parametrize(
    "graph",
    [
        {"affinity": "precomputed_nearest_neighbors", "weight": "heat", "gamma": "auto"},
        {"affinity": "radius", "radius": 2.5, "metric": "precomputed"},
    ],
)
def test_distances_with_a_rounded_diagonal(graph, fitted, given, convert):
    X = normal(200, 3)
    D = cdist(X, X).astype(np.float32)

    def with_diagonal(value):
        return convert(D + np.float32(value + 1e-30) * np.eye(200, dtype=np.float32))

    expected = SpectralEmbedding(**graph).fit(D)
    model = SpectralEmbedding(**graph).fit(with_diagonal(fitted))
    assert_allclose(model.embedding_, expected.embedding_, atol=1e-6)
    assert_array_equal(model.transform(with_diagonal(given)), model.embedding_)
    assert (model.transform(with_diagonal(0.02)) != model.embedding_).any(axis=1).all()


def test_an_affinity_that_was_rounded_since_the_fit():
    W = np.exp(-cdist(normal(200, 3), normal(200, 3)))
    model = SpectralEmbedding(affinity="precomputed").fit(W)
    assert_allclose(model.transform(W.astype(np.float32)), model.embedding_, rtol=1e-6)


@both_forms
@pytest.mark.parametrize("depth", [1, 20])
def test_spare_copies_are_not_searched(depth, convert, monkeypatch, rng):
    X, classes = normal(1100, depth), rng.integers(2, size=1100)
    X[rng.permutation(1100)[:600]] = X[0]
    sizes = [
        record(monkeypatch, route, "nearest", lambda search, _: search.y.shape[0])
        for route in (TileSearch, TreeSearch)
    ]
    expected = np.nonzero(neighbour_mask(X, 4))[1].reshape(-1, 4)
    assert_array_equal(np.sort(kneighbors(convert(X), n_neighbors=4)[1]), expected)
    others = Index(convert(X)).nearest_by_class(classes, 4, False, None, Progress()).distances
    mask = neighbour_mask(X, 4, allowed=classes != classes[:, None])
    assert_array_equal(others.tocoo().coords, np.nonzero(mask))
    assert len(sizes[1]) == (depth == 1 and convert is np.asarray)
    assert max(sizes[0] + sizes[1]) <= 510


@in_pieces
@pytest.mark.parametrize("method", ["standard", "ltsa"])
def test_lle_of_many_equal_rows_has_a_small_factor(method, monkeypatch):
    X = np.vstack([np.zeros((5000, 3)), normal(1000, 3)])
    sizes = record(monkeypatch, Cholesky, "factor", lambda factor, *_: factor.n_values)
    Z = LocallyLinearEmbedding(method=method).fit_transform(X)
    assert 0 < sum(sizes) < 200 * len(X)
    assert_allclose(Z.T @ Z, np.eye(2), atol=1e-9)


def test_a_factor_with_hubs_solves(rng):
    W = scipy.sparse.eye_array(900, k=1).toarray()
    W[rng.permutation(900)[:6]] = rng.random((6, 900)) < 0.5
    matrix = laplacian(W + W.T)
    factor = Cholesky(scipy.sparse.csr_array(matrix), None)
    factor.factor(1, Progress())
    assert factor.n_values < 200 * 900
    assert_allclose(
        (matrix + np.eye(900)) @ factor.solve(normal(900, 2)), normal(900, 2), atol=1e-9
    )


@in_pieces
def test_many_pieces_are_joined_to_those_of_the_landmarks(monkeypatch, rng):
    X = np.repeat(rng.random((400, 3)), 3, axis=0)
    sizes = record(monkeypatch, geodesics, "bisect", lambda graph, *_: graph.nnz)
    model = Isomap(n_neighbors=2, n_landmarks=10).fit(X)
    assert_allclose(model.dist_matrix_, cdist(X, X[model.landmark_indices_]), rtol=1e-6)
    assert sizes[0] <= 2 * len(X) + 2 * 10 * 400


@pytest.mark.filterwarnings("ignore:.*connected components", "ignore:Changing the sparsity")
def test_few_pieces_are_all_joined_even_with_landmarks():
    X = normal(90, 2)
    ours = Isomap(n_neighbors=1, n_landmarks=4).fit(X)
    theirs = manifold.Isomap(n_neighbors=1).fit(X)
    assert_allclose(ours.dist_matrix_, theirs.dist_matrix_[:, ours.landmark_indices_], rtol=1e-6)


def test_long_paths_keep_to_the_callers_limit(monkeypatch):
    monkeypatch.setattr(geodesics, "LONG_EDGES", 0)
    counts = record(monkeypatch, geodesics, "shortest_paths", lambda *a: allowed_threads(a[5]))
    with threadpool_limits(1):
        Isomap(n_neighbors=10).fit(normal(100, 2))
    assert set(counts) == {1}


@pytest.mark.parametrize("radius", [None, 20])
def test_scikit_learns_search_keeps_to_n_jobs(radius, monkeypatch):
    before, original = threadpool_info(), NearestNeighbors.fit
    pools = []
    monkeypatch.setattr(
        NearestNeighbors, "fit", lambda *a: pools.extend(threadpool_info()) or original(*a)
    )
    Index(normal(50, 20), "manhattan").graph(None, 3, radius, 1)
    # The benchmarks may have loaded peers that bring their own BLAS, which no search uses.
    ours = [pool for pool in pools if not any(p in pool["filepath"] for p in ("faiss", "tapkee"))]
    assert {pool["num_threads"] for pool in ours} == {1}
    assert threadpool_info() == before


@pytest.mark.skipif(sys.platform == "win32", reason="It forks.")
def test_scikit_learns_search_in_a_forked_child():
    code = """if True:
        import os, signal, numpy, scipy.sparse
        from kcpca.pairwise import kneighbors
        X = numpy.random.default_rng(0).random((600, 20))
        forms = X, scipy.sparse.csr_array(X)
        search = lambda: [kneighbors(x, n_neighbors=3, metric="manhattan")[1] for x in forms]
        first = search()
        if not os.fork():
            signal.alarm(20)
            os._exit(0 if numpy.array_equal(search(), first) else 1)
        print(os.wait()[1])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0\n"
