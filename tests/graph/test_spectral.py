from functools import partial

import numpy as np
import pytest
import scipy.sparse
from graph_reference import assert_same_span, eigenmap, neighbour_mask
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_but_for_signs, dense_gram, normal
from scipy.spatial.distance import cdist
from sklearn import cluster, manifold
from sklearn.datasets import make_blobs, make_circles, make_swiss_roll
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from kcpca import SpectralClustering, SpectralEmbedding
from kcpca._engine import costs
from kcpca.cluster import spectral_clustering
from kcpca.manifold import spectral_embedding

ROLL = make_swiss_roll(700, noise=0.2, random_state=0)[0] / 10
both_cuts = pytest.mark.parametrize("laplacian", ["normalized", "unnormalized"])
each_way = pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
in_pieces = partial(pytest.warns, UserWarning, match="not fully connected")


@pytest.fixture(params=["stored", "fused"])
def kernel_solver(request, monkeypatch):
    if request.param == "fused":
        monkeypatch.setattr(costs, "DENSE_AFFINITY_ROWS", 0)


def assert_solves(model, X, W):
    Z = model.fit_transform(X)
    values, vectors = eigenmap(W, Z.shape[1] + 1, model.laplacian == "normalized")
    assert_allclose(model.eigenvalues_, values[1:], rtol=1e-7, atol=1e-13)
    assert_same_but_for_signs(Z, vectors[:, 1:], 1e-4 * np.abs(vectors).max())
    assert_array_equal(model.transform(X), Z)
    stored = model.affinity_matrix_
    assert_allclose(stored.toarray() if scipy.sparse.issparse(stored) else stored, W, atol=1e-12)


@both_cuts
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("gamma", [0.01, 1, 30, 100])
def test_rbf(gamma, convert, laplacian, kernel_solver):
    model = SpectralEmbedding(3, affinity="rbf", gamma=gamma, laplacian=laplacian)
    assert_solves(model, convert(ROLL), dense_gram(ROLL, ROLL, gamma=gamma))


@both_cuts
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("weight", ["connectivity", "heat", "cosine"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_neighbours(metric, weight, convert, laplacian):
    distances, mask = cdist(ROLL, ROLL, metric), neighbour_mask(ROLL, 11, metric)
    weights = {
        "connectivity": 1,
        "heat": np.exp(-(distances**2) / (distances[mask] ** 2).mean()),
        "cosine": 1 - cdist(ROLL, ROLL, "cosine"),
    }[weight]
    model = SpectralEmbedding(
        3, n_neighbors=12, metric=metric, weight=weight, gamma="auto", laplacian=laplacian
    )
    if (metric, weight) != ("cosine", "heat"):  # whose weights span too much for the reference
        assert_solves(model, convert(ROLL), (1.0 * mask + mask.T) / 2 * weights + np.eye(700))
    else:
        assert_allclose(
            model.fit(convert(ROLL)).affinity_matrix_.toarray(),
            (1.0 * mask + mask.T) / 2 * weights + np.eye(700),
            atol=1e-12,
        )


def test_a_radius():
    model = SpectralEmbedding(3, affinity="radius", radius=0.4)
    assert_solves(model, ROLL, 1.0 * (cdist(ROLL, ROLL) <= 0.4))
    with pytest.raises(ValueError, match=r"Row 1 of X.*radius=0\.4"):
        model.transform([ROLL[0] + 0.01, [9, 9, 9]])


@both_cuts
@pytest.mark.parametrize("form", ["dense", "sparse", "64-bit", "negative", "callable", "distances"])
def test_given_affinities(form, laplacian, kernel_solver):
    W, model = (
        dense_gram(ROLL, ROLL, gamma=9),
        SpectralEmbedding(3, affinity="precomputed", laplacian=laplacian),
    )
    X = W = W - 1e-6 if form == "negative" else W * (1e-3 * (form != "callable") < W)
    if form in ("sparse", "64-bit", "negative"):
        X = scipy.sparse.csr_array(W)
    if form == "64-bit":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    if form == "callable":
        X, model.affinity = ROLL, partial(rbf_kernel, gamma=9)
    if form == "distances":
        mask, X = neighbour_mask(ROLL, 9), cdist(ROLL, ROLL)
        W = (1.0 * mask + mask.T) / 2 + np.eye(700)
        model.set_params(affinity="precomputed_nearest_neighbors", n_neighbors=10)
    assert_solves(model, X, W)


@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors"])
def test_it_agrees_with_scikit_learn(affinity, digits):
    X = digits + 1e-6 * normal(*digits.shape)  # without ties
    settings = {"affinity": affinity, "gamma": 0.5, "n_neighbors": 15, "random_state": 0}
    ours, theirs = (
        c(5, **settings).fit_transform(X) for c in (SpectralEmbedding, manifold.SpectralEmbedding)
    )
    assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())
    for way, least in ("cluster_qr", 1), ("discretize", 0.97), ("kmeans", 0.97):
        models = (
            c(6, assign_labels=way, **settings)
            for c in (SpectralClustering, cluster.SpectralClustering)
        )
        assert adjusted_rand_score(*(model.fit_predict(X) for model in models)) >= least


@both_cuts
@pytest.mark.parametrize("graph", [{"affinity": "rbf", "gamma": 30}, {"n_neighbors": 25}])
def test_new_rows_land_beside_their_neighbours(graph, laplacian):
    X = np.random.default_rng(0).random((1500, 2)) * [3, 1]
    model = SpectralEmbedding(laplacian=laplacian, **graph).fit(X)
    assert_allclose(
        model.transform(X + 1e-6), model.embedding_, atol=0.05 * np.abs(model.embedding_).max()
    )
    assert_allclose(
        model.transform([[99, 0.5]])[:, 0], model.embedding_[X[:, 0].argmax(), 0], rtol=0.1
    )


@each_way
@both_cuts
@pytest.mark.parametrize(
    "graph",
    [
        {"gamma": 40},
        {"gamma": 40, "n_landmarks": 200},
        {"affinity": "radius", "radius": 0.42, "weight": "heat", "gamma": 40},
    ],
)
def test_rings(graph, laplacian, assign_labels):
    X, ring = make_circles(2500, factor=0.4, noise=0.04, random_state=0)
    model = SpectralClustering(
        2, laplacian=laplacian, assign_labels=assign_labels, random_state=0, **graph
    )
    labels = model.fit_predict(X[:2000])
    assert_array_equal(model.predict(X[:2000]), labels)
    assert adjusted_rand_score(ring, model.predict(X)) == 1
    assert model.embedding_.shape == (2000, 2)


def test_landmarks_approach_the_whole_graph():
    X = np.random.default_rng(0).random((3000, 2)) * [3, 1.2]
    exact, rough = (
        SpectralEmbedding(3, affinity="rbf", gamma=5, n_landmarks=n, random_state=0).fit(X)
        for n in (None, 600)
    )
    assert_allclose(rough.eigenvalues_, exact.eigenvalues_, rtol=0.1)
    assert_same_span(rough.embedding_, exact.embedding_, 0.15)
    assert_allclose(np.linalg.norm(rough.embedding_), np.linalg.norm(exact.embedding_), rtol=0.05)


@each_way
@pytest.mark.parametrize("far", [[(3, 12)], [(3, 12), (3, 25)], [(3, 22)]])
def test_far_rows_with_tiny_degrees(far, assign_labels, kernel_solver):
    X, blob = make_blobs(200, centers=[(0, 0), (6, 0)], random_state=0)
    model = SpectralClustering(2, assign_labels=assign_labels, random_state=0).fit(
        np.vstack([X, far])
    )
    assert adjusted_rand_score(blob, model.labels_[:200]) >= 0.95
    assert np.abs(model.embedding_[200:]).max() <= 1.1 * np.abs(model.embedding_[:200]).max()


def test_a_row_beyond_all_affinity_takes_no_cluster():
    X, ring = make_circles(600, factor=0.4, noise=0.04, random_state=0)
    with in_pieces():
        labels = SpectralClustering(2, gamma=30, random_state=0).fit_predict(np.r_[X, [[9, 9]]])
    assert adjusted_rand_score(ring, labels[:-1]) == 1


@pytest.mark.parametrize("weight", [1e-9, 1e-40])
def test_a_long_trail_of_light_rows(weight):
    W = np.diag(np.repeat([1, weight], [50, 49]), 1)
    W += W.T
    Z, walk = spectral_embedding(W, n_components=3), W / W.sum(axis=1, keepdims=True)
    for z, value in zip(Z.T, eigenmap(W, 4)[0][1:], strict=True):
        assert_allclose(walk @ z, (1 - value) * z, atol=1e-4 * np.abs(z).max())


def test_the_ratio_cut_of_a_dense_bipartite_graph():
    W = np.zeros((1300, 1300))
    W[:50, 50:] = W[50:, :50] = 1
    model = SpectralEmbedding(4, affinity="precomputed", laplacian="unnormalized")
    assert_allclose(model.fit(W).eigenvalues_, 50)


def test_training_rows_keep_their_place_under_any_metric():
    X, model = normal(300, 8), SpectralEmbedding(n_neighbors=10, metric="correlation")
    assert_array_equal(model.fit_transform(X), model.transform(X))
    X[3] = 1
    with pytest.raises(ValueError, match="'correlation' gives NaN"):
        model.fit(X)


def test_many_nearly_separate_groups(kernel_solver):
    """Eigenvalues from 1e-9 up, which no polynomial tells apart."""
    X = np.cumsum(np.where(np.arange(600) % 15, 0.2, np.linspace(2, 4.2, 600)))[:, None]
    assert_solves(SpectralEmbedding(3, affinity="rbf", gamma=1), X, dense_gram(X, X, gamma=1))


@each_way
@both_cuts
@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors"])
def test_as_many_pieces_as_clusters(affinity, laplacian, assign_labels):
    X, blob = make_blobs([300, 20, 150, 40], centers=100 * np.eye(4), random_state=0)
    model = SpectralClustering(
        4, affinity=affinity, gamma=0.1, laplacian=laplacian, assign_labels=assign_labels
    )
    with in_pieces(match="4 connected components"):
        assert adjusted_rand_score(blob, model.fit_predict(X)) == 1
    with in_pieces():
        assert set(model.set_params(n_clusters=2).fit_predict(X)) == {0, 1}


def test_the_spectrum_goes_on_past_the_pieces():
    X = np.vstack([ROLL, ROLL[:300] + 99])
    with in_pieces():
        model = SpectralEmbedding(4, n_neighbors=10).fit(X)
    W = model.affinity_matrix_.toarray()
    values, vectors = eigenmap(W, 5)
    assert_allclose(model.eigenvalues_, values[1:], atol=1e-10)
    assert_same_span(np.column_stack([model.embedding_, np.ones(1000)]), vectors, 1e-5)
    assert_allclose(
        model.embedding_.T * (W.sum(axis=1) - 1) @ model.embedding_, np.eye(4), atol=1e-9
    )


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_a_node_of_degree_zero(convert):
    W = dense_gram(ROLL[:90], ROLL[:90])
    W[0, 1:] = W[1:, 0] = 0
    with in_pieces(match="1 are rows with no affinity"):
        Z = spectral_embedding(convert(W), n_components=2)
    assert_same_but_for_signs(Z, np.vstack([[0, 0], eigenmap(W[1:, 1:], 3)[1][:, 1:]]), 1e-8)
    with in_pieces():
        labels = spectral_clustering(convert(W), n_clusters=2)
    assert_array_equal(labels == labels[0], np.arange(90) == 0)


@pytest.mark.parametrize("spread", [1, 10])
def test_affinities_that_all_underflow(spread):
    X, _ = make_blobs(200, 50, cluster_std=spread, random_state=0)
    with pytest.raises(ValueError, match="gamma=1,"):
        SpectralClustering(3).fit(X)


@pytest.mark.parametrize("n_rows", [2, 3])
def test_tiny_sparse_affinities(n_rows):
    W = dense_gram(ROLL[:n_rows], ROLL[:n_rows])
    for given in W, scipy.sparse.coo_array(W):
        assert_same_but_for_signs(spectral_embedding(given), eigenmap(W, n_rows)[1][:, 1:], 1e-9)
        assert set(spectral_clustering(given, n_clusters=2)) == {0, 1}


@each_way
def test_more_components_than_clusters(assign_labels):
    model = SpectralClustering(3, n_components=7, assign_labels=assign_labels, random_state=0)
    assert set(model.fit_predict(ROLL)) == {0, 1, 2}


def test_the_default_neighbours_of_many_rows_are_refused_at_once():
    with pytest.raises(MemoryError, match=r"GB.*n_neighbors"):
        SpectralEmbedding().fit(normal(2_000_000, 2))


def test_a_kernels_affinity_is_built_only_when_read():
    model = SpectralClustering(2, kernel_params=(params := {}), random_state=0).fit(ROLL)
    assert "affinity_matrix_" not in dir(model)
    assert "labels_" in dir(model)
    assert not params


@pytest.mark.parametrize("affinity", ["precomputed", "precomputed_nearest_neighbors"])
def test_precomputed_in_cross_validation(affinity):
    X, side = ROLL[:400], ROLL[:400, 1] > 1
    matrix = dense_gram(X, X) if affinity == "precomputed" else cdist(X, X)
    pipeline = make_pipeline(SpectralEmbedding(6, affinity=affinity), LinearDiscriminantAnalysis())
    assert cross_val_score(pipeline, matrix, side).min() > 0.85


def test_a_lopsided_affinity_is_averaged(rng):
    W = rng.random((300, 300))
    with pytest.warns(UserWarning, match="not symmetric"):
        Z = spectral_embedding(W, n_components=2)
    assert_same_but_for_signs(Z, eigenmap((W + W.T) / 2, 3)[1][:, 1:], 1e-7)
