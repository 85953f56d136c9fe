"""Spectral clustering without a gamma, and what it says of its own result."""

import numpy as np
import pytest
import scipy.sparse
from graph_reference import adaptive_affinity, anchor_affinity, eigenmap
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_but_for_signs, normal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs, make_circles, make_swiss_roll
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.pairwise import rbf_kernel

from kcpca import SpectralClustering, SpectralEmbedding

ROLL = make_swiss_roll(600, noise=0.2, random_state=0)[0] / 10
both_ways = pytest.mark.parametrize("n_landmarks", [None, 200])
pytestmark = pytest.mark.filterwarnings("ignore:.*not fully connected")


def adaptive(n_clusters, **settings):
    return SpectralClustering(n_clusters, affinity="adaptive", random_state=0, **settings)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_the_affinity_is_its_definition(metric, convert):
    X = normal(400, 3) * [3, 2, 1]
    model = SpectralEmbedding(3, affinity="adaptive", metric=metric).fit(convert(X))
    W = adaptive_affinity(X, 14, metric)
    assert_allclose(model.affinity_matrix_.toarray(), W, atol=1e-9)
    assert_same_but_for_signs(model.embedding_, eigenmap(W, 4)[1][:, 1:], 1e-5)
    assert_array_equal(model.transform(convert(X)), model.embedding_)


def test_distances_may_be_precomputed():
    given = adaptive(3, metric="precomputed").fit(cdist(ROLL, ROLL))
    assert_allclose(given.affinity_matrix_.toarray(), adaptive_affinity(ROLL, 9), atol=1e-12)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_landmarks_give_the_eigenvectors_of_the_anchor_graph(convert, monkeypatch):
    monkeypatch.setattr("kcpca._graph.anchors.BLOCK_ROWS", 1)
    model = SpectralEmbedding(3, affinity="adaptive", n_neighbors=10, n_landmarks=25)
    Z = model.set_params(random_state=0).fit_transform(convert(ROLL))
    landmarks = scipy.sparse.csr_array(model._similarity.search.points).toarray()
    values, vectors = np.linalg.eigh(anchor_affinity(ROLL, landmarks, 5))
    assert_allclose(model.eigenvalues_, 1 - values[:-5:-1][1:], rtol=1e-6)
    assert_same_but_for_signs(Z, vectors[:, :-5:-1][:, 1:], 1e-6)
    assert_allclose(model.transform(convert(ROLL)), Z, atol=1e-12)


@both_ways
@pytest.mark.parametrize("unit", [1e-120, 1, 1e120])
def test_clusters_of_very_unequal_density_in_any_unit(unit, n_landmarks):
    centres, spreads = [[0, 0], [1, 0], [9, 9]], [0.01, 0.1, 1.5]
    X, y = make_blobs(2400, centers=centres, cluster_std=spreads, random_state=0)
    model = adaptive(3, n_landmarks=n_landmarks).fit(X[:2000] * unit)
    assert adjusted_rand_score(y[:2000], model.labels_) > 0.99
    assert adjusted_rand_score(y[2000:], model.predict(X[2000:] * unit)) > 0.99
    assert_allclose(np.linalg.norm(model.embedding_, axis=1), 1)


@both_ways
def test_digits_need_no_tuning(n_landmarks):
    X, y = load_digits(return_X_y=True)
    assert (
        normalized_mutual_info_score(y, adaptive(10, n_landmarks=n_landmarks).fit_predict(X)) > 0.8
    )


@both_ways
def test_strays_get_no_cluster_of_their_own(n_landmarks):
    X, y = make_blobs(1500, centers=[[0, 0], [5, 0]], random_state=0)
    X[:4] = 60 + normal(4, 2)
    with pytest.warns(UserWarning, match=r"holds 1,496 of the 1,500.*affinity='adaptive'"):
        SpectralClustering(2, gamma=0.1, random_state=0).fit(X)
    assert adjusted_rand_score(y, adaptive(2, n_landmarks=n_landmarks).fit_predict(X)) > 0.9


@both_ways
def test_more_equal_rows_than_neighbours(n_landmarks):
    X, y = make_blobs(900, centers=[[0, 0], [12, 0]], random_state=0)
    X[:300] = np.array([[0, 0], [12, 0]])[y[:300]]
    assert adjusted_rand_score(y, adaptive(2, n_landmarks=n_landmarks).fit_predict(X)) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"affinity": "adaptive"},
        {"affinity": "adaptive", "n_landmarks": 200},
        {"affinity": "nearest_neighbors"},
        {"gamma": 0.1},
    ],
)
@pytest.mark.parametrize("count", [2, 5, 12])
def test_the_count_of_blobs_is_found(count, settings):
    X, y = make_blobs(1200, centers=9 * np.eye(12)[:count], random_state=0)
    model = SpectralClustering("auto", random_state=0, **settings).fit(X)
    assert (model.n_clusters_, model.embedding_.shape[1]) == (count, count)
    assert len(model.eigenvalues_) == 21
    assert adjusted_rand_score(y, model.labels_) == 1
    assert_array_equal(model.predict(X), model.labels_)


def test_n_components_is_the_most_clusters_to_consider():
    X = make_blobs(1500, centers=9 * np.eye(25), random_state=0)[0]
    assert adaptive("auto").fit(X).n_clusters_ == 20
    assert adaptive("auto", n_components=40).fit(X).n_clusters_ == 25


@pytest.mark.parametrize("n_landmarks", [15, 60, 400])
def test_a_kernels_landmarks_know_their_error(n_landmarks):
    X = make_circles(3000, factor=0.4, noise=0.08, random_state=0)[0] * [1.5, 1]
    model = SpectralEmbedding(3, affinity="rbf", gamma=6, n_landmarks=n_landmarks, random_state=0)
    Y = model.fit_transform(X) / np.linalg.norm(model.embedding_, axis=0)
    W = rbf_kernel(X, gamma=6) - np.eye(len(X))
    placed = W @ Y / W.sum(axis=1, keepdims=True) / (1 - model.eigenvalues_)
    error = np.linalg.norm(placed - Y) / np.linalg.norm(Y)
    assert model.approximation_error_ == pytest.approx(error, rel=0.3)
    assert not hasattr(model.set_params(n_landmarks=None).fit(X[:99]), "approximation_error_")


BLOBS, CENTRE = make_blobs(3000, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_landmarks", [None, 1000, 3000])
def test_rows_that_were_rounded(n_landmarks, convert):
    X = convert(BLOBS.round())
    model = adaptive(3, n_landmarks=n_landmarks).fit(X)
    assert adjusted_rand_score(CENTRE, model.labels_) > 0.99
    assert model.affinity_matrix_.shape[0] <= len(np.unique(BLOBS.round(), axis=0))
    assert_array_equal(model.predict(X), model.labels_)


@both_ways
def test_one_huge_row(n_landmarks):
    X = np.vstack([BLOBS[:1500], [9.97e36, 9.97e36]])
    labels = adaptive(3, n_landmarks=n_landmarks).fit_predict(X)
    assert adjusted_rand_score(CENTRE[:1500], labels[:-1]) > 0.99


@pytest.mark.parametrize(
    ("model", "X", "cause"),
    [
        (adaptive(8, n_landmarks=4), ROLL, "needs 8 distinct rows or landmarks, but has only 4"),
        (SpectralEmbedding(affinity="adaptive"), np.ones((50, 2)), "has only 1"),
        (adaptive("auto", n_components=1), ROLL, "n_components must be at least 2"),
    ],
)
def test_too_little_to_cut_is_refused(model, X, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X)
