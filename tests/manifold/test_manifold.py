"""Isomap, LLE, the linear projections and the intrinsic dimension."""

import numpy as np
import pytest
import scipy.sparse
from graph_reference import (
    assert_same_span,
    hessian_cost,
    laplacian,
    neighbour_mask,
    reconstruction_weights,
)
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same_but_for_signs, dense_kpca, normal
from scipy.linalg import eigh
from scipy.sparse.csgraph import floyd_warshall
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.datasets import make_blobs, make_swiss_roll
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from kcpca.manifold import (
    Isomap,
    LocalDiscriminantEmbedding,
    LocalityPreservingProjection,
    LocallyLinearEmbedding,
    NeighborhoodPreservingEmbedding,
    intrinsic_dimension,
)

ROLL, TURN = make_swiss_roll(700, noise=0.05, random_state=1)
METHODS = ["standard", "modified", "ltsa", "hessian"]
PROJECTIONS = [
    LocalityPreservingProjection,
    NeighborhoodPreservingEmbedding,
    LocalDiscriminantEmbedding,
]
both_forms = pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])


@both_forms
@pytest.mark.parametrize("X", [ROLL, normal(333, 12)], ids=["roll", "noise"])
def test_isomap_is_kernel_pca_of_shortest_paths(X, convert):
    paths = floyd_warshall(cdist(X, X) * neighbour_mask(X, 7), directed=False)
    values, vectors = dense_kpca(-(paths**2) / 2, 3)
    model = Isomap(n_neighbors=7, n_components=3).fit(convert(X))
    assert_allclose(model.dist_matrix_, paths, rtol=1e-12)
    assert_allclose(model.embedding_, vectors * np.sqrt(values), atol=1e-6)
    assert_allclose(model.transform(convert(X)), model.embedding_, atol=1e-6)
    assert_allclose(model.kernel_pca_.eigenvalues_, values)


@pytest.mark.filterwarnings("ignore:.*connected components", "ignore:Changing the sparsity")
@pytest.mark.parametrize("metric", ["minkowski", "cosine", "manhattan", "precomputed"])
@pytest.mark.parametrize(
    "X", [ROLL, make_blobs(300, 3, centers=6, random_state=1)[0]], ids=["whole", "in pieces"]
)
def test_isomap_agrees_with_scikit_learn(X, metric):
    train, new = X[:-50], X[-50:]
    if metric == "precomputed":
        train, new = cdist(train, train), cdist(new, train)
    ours, theirs = (c(metric=metric).fit(train) for c in (Isomap, manifold.Isomap))
    assert_allclose(ours.dist_matrix_, theirs.dist_matrix_, atol=1e-9)
    assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-6)
    assert_allclose(ours.reconstruction_error(), theirs.reconstruction_error(), rtol=1e-6)
    assert_array_equal(ours.nbrs_.kneighbors(new)[1], theirs.nbrs_.kneighbors(new)[1])
    assert not {"nbrs_", "kernel_pca_"} & set(dir(ours))


def test_isomap_warns_of_pieces_with_their_count():
    with pytest.warns(UserWarning, match="not fully connected.* 3"):
        model = Isomap(n_neighbors=1, n_components=1).fit([[0], [0], [10], [11], [20], [22]])
    assert_allclose(model.dist_matrix_[0], [0, 0, 10, 11, 20, 22])


def test_isomap_on_a_straight_line():
    model = Isomap().fit(np.linspace(0, 1000, 500)[:, None] * [1, 2])
    assert 0 <= model.reconstruction_error() < 1e-6
    assert not model.embedding_[:, 1].any()


@pytest.mark.parametrize("long_edges", [0, np.inf])
def test_isomap_on_landmarks(long_edges, monkeypatch):
    monkeypatch.setattr("kcpca._graph.geodesics.LONG_EDGES", long_edges)
    X, _ = make_swiss_roll(3000, random_state=0)
    exact, rough = (Isomap(n_neighbors=10, n_landmarks=n).fit(X) for n in (None, 150))
    assert_allclose(rough.dist_matrix_, exact.dist_matrix_[:, rough.landmark_indices_], rtol=1e-6)
    assert np.linalg.norm(rough.embedding_ - exact.embedding_) < 0.02 * np.linalg.norm(
        exact.embedding_
    )
    assert_allclose(rough.transform(X[:99]), rough.embedding_[:99], atol=1e-4)
    assert_allclose(rough.reconstruction_error(), exact.reconstruction_error(), rtol=0.3)


@pytest.mark.parametrize("n_landmarks", [None, 50])
@pytest.mark.parametrize("unit", [2.0**-80, 2.0**80])
def test_isomap_in_extreme_units(unit, n_landmarks):
    X, model = ROLL.astype(np.float32), Isomap(n_neighbors=8, n_landmarks=n_landmarks)
    expected, lengths, error = (
        model.fit_transform(X),
        model.dist_matrix_,
        model.reconstruction_error(),
    )
    assert_allclose(model.fit(X * unit).transform(X * unit) / unit, expected, atol=1e-4)
    assert_allclose(model.embedding_ / unit, expected, atol=1e-4)
    assert_array_equal(model.dist_matrix_ / unit, lengths)
    assert_allclose(model.reconstruction_error() / unit**2, error, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_lle_in_extreme_units(method):
    model = LocallyLinearEmbedding(n_neighbors=12, method=method)
    assert_allclose(model.fit_transform(ROLL * 2.0**-300), model.fit_transform(ROLL), atol=1e-9)
    with pytest.raises(ValueError, match="Rescale X"):
        model.fit(ROLL * 1e-170)


def test_isomap_refuses_what_cannot_be():
    with pytest.raises(MemoryError, match=r"GB.*n_landmarks"):
        Isomap().fit(normal(1_000_000, 2))
    with pytest.raises(ValueError, match=r"Row 0 of X.*radius=5"):
        Isomap(n_neighbors=None, radius=5).fit(ROLL).transform([[99, 99, 99]])


def test_isomap_precomputed_in_cross_validation():
    pipeline = make_pipeline(Isomap(n_neighbors=8, metric="precomputed"), KNeighborsClassifier())
    assert cross_val_score(pipeline, cdist(ROLL, ROLL), TURN > 9).min() > 0.9


@both_forms
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("depth", [3, 20])
def test_lle_is_its_definition(depth, method, convert):
    X = ROLL if depth == 3 else ROLL @ normal(3, 20) / 4 + 0.01 * normal(700, 20, 1)
    model = LocallyLinearEmbedding(n_neighbors=12, method=method).fit(convert(X))
    if method in ("modified", "ltsa"):
        theirs = manifold.LocallyLinearEmbedding(
            n_neighbors=12, method=method, eigen_solver="dense"
        ).fit(X)
        vectors, error = theirs.embedding_, theirs.reconstruction_error_
    else:
        misfit = np.eye(700) - reconstruction_weights(X, 12)
        values, vectors = eigh(
            misfit.T @ misfit if method == "standard" else hessian_cost(X, 12),
            subset_by_index=(1, 2),
        )
        error = values.sum()
    assert_same_but_for_signs(model.embedding_, vectors, 1e-5)
    assert_allclose(model.reconstruction_error_, error, rtol=1e-4)
    assert_array_equal(model.transform(convert(X)), model.embedding_)


def test_lle_places_new_rows_as_scikit_learn_does():
    ours, theirs = (
        c(n_neighbors=12, eigen_solver="dense").fit(ROLL[50:])
        for c in (LocallyLinearEmbedding, manifold.LocallyLinearEmbedding)
    )
    assert_same_but_for_signs(ours.transform(ROLL[:50]), theirs.transform(ROLL[:50]), 1e-5)
    assert_array_equal(
        ours.embedding_,
        LocallyLinearEmbedding(n_neighbors=12, random_state=5).fit_transform(ROLL[50:]),
    )


@pytest.mark.filterwarnings("ignore:.*not fully connected")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("copies", [9, 700])
def test_lle_with_more_duplicates_than_neighbours(copies, method):
    X = ROLL.copy()
    X[:copies] = X[0]
    Z = LocallyLinearEmbedding(n_neighbors=7, method=method).fit_transform(X)
    assert_allclose(Z.T @ Z, np.eye(2), atol=1e-9)
    assert_allclose(Z.mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("method", ["ltsa", "hessian"])
def test_a_row_that_is_nobodys_neighbour_takes_no_component(method):
    sheet = np.vstack([np.random.default_rng(0).random((500, 2)), [1.3, 0.5]])
    X = np.column_stack([np.sin(sheet[:, 0]), np.cos(sheet[:, 0]), sheet[:, 1]])
    Z = LocallyLinearEmbedding(n_neighbors=12, method=method).fit_transform(X)
    assert_same_span(Z, sheet - sheet.mean(axis=0), 0.05)


@pytest.mark.parametrize("method", METHODS[1:])
def test_too_few_neighbours_name_both_counts(method):
    with pytest.raises(ValueError, match=r"n_components=3.*n_neighbors"):
        LocallyLinearEmbedding(n_neighbors=2, n_components=3, method=method).fit(ROLL)


def heat(X, *masks):
    squares = cdist(X, X, "sqeuclidean")
    gamma = 1 / np.concatenate([squares[mask] for mask in masks]).mean()
    return [np.exp(-gamma * squares) * (mask | mask.T) for mask in masks]


@both_forms
@pytest.mark.parametrize("estimator", PROJECTIONS)
@pytest.mark.parametrize("shape", [(400, 7), (600, 420)])
def test_each_projection_is_its_definition(shape, estimator, convert):
    n_rows, depth = shape
    X, y = normal(*shape) * (1 + np.arange(depth) % 7) + 100, np.arange(n_rows) % 3
    X[:, 0] += y
    centred = X - X.mean(axis=0)
    if estimator is LocalityPreservingProjection:
        (W,) = heat(X, neighbour_mask(X, 10))
        A, B, centred = laplacian(W), np.diag(W.sum(axis=1)), X - np.average(X, 0, W.sum(axis=1))
    elif estimator is NeighborhoodPreservingEmbedding:
        misfit = np.eye(n_rows) - reconstruction_weights(X, 10)
        A, B = misfit.T @ misfit, np.eye(n_rows)
    else:
        masks = (
            neighbour_mask(X, 10, allowed=y != y[:, None]),
            neighbour_mask(X, 5, allowed=y == y[:, None]),
        )
        A, B = map(laplacian, heat(X, *masks))
    values, axes = eigh(centred.T @ A @ centred, centred.T @ B @ centred)
    order = [-1, -2, -3] if estimator is LocalDiscriminantEmbedding else [0, 1, 2]
    model = estimator(3)
    assert_same_but_for_signs(model.fit_transform(convert(X), y), centred @ axes[:, order], 1e-8)
    assert_allclose(model.eigenvalues_, values[order], rtol=1e-8)


@both_forms
def test_lpi_of_independent_documents_is_their_eigenmap(convert, rng):
    X = rng.random((80, 500)) * (rng.random((80, 500)) < 0.1)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    mask = neighbour_mask(X, 10, "cosine")
    W = (mask | mask.T) * (X @ X.T)
    expected = eigh(laplacian(W), np.diag(W.sum(axis=1)), subset_by_index=(1, 3))[1]
    model = LocalityPreservingProjection(3, metric="cosine", weight="cosine")
    assert_same_but_for_signs(model.fit_transform(convert(X)), expected, 1e-8)


@both_forms
@pytest.mark.parametrize("estimator", PROJECTIONS)
@pytest.mark.parametrize("shape", [(30, 90), (90, 6), (4, 3)])
def test_projections_of_awkward_rows(shape, estimator, convert):
    X, y = normal(*shape), np.arange(shape[0]) % 2
    X[:, 0], y[0] = 0.1, 7  # a constant column, and a class of one row
    model = estimator(2)
    Z = model.fit_transform(convert(X), y)
    assert np.linalg.matrix_rank(Z - Z.mean(axis=0), rtol=1e-6) == 2
    assert_allclose(model.components_[:, 0], 0, atol=1e-9)


@pytest.mark.parametrize("estimator", PROJECTIONS)
def test_components_beyond_the_rank_are_zeros(estimator):
    model = estimator(4).fit(normal(50, 2) @ normal(2, 5), np.arange(50) % 2)
    assert_array_equal(model.components_.any(axis=1), [True, True, False, False])


def test_a_column_in_small_units_is_not_dropped():
    X = np.column_stack([normal(400, 2), np.zeros(400)])
    X[:, 2] = 1e-9 * np.tanh(X[:, 0])
    assert LocalityPreservingProjection(3).fit(X).components_.any(axis=1).all()


@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_intrinsic_dimension(dimension):
    X = np.sin(normal(3000, dimension) @ normal(dimension, 30, 1) / 5)
    estimate = intrinsic_dimension(X)
    assert_allclose(estimate, dimension, rtol=0.1)
    assert_allclose(intrinsic_dimension(np.vstack([X, X[:99], np.tile(X[5], (50, 1))])), estimate)
    distances = np.sort(cdist(X, X), axis=1)[:, 1:21]
    assert_allclose(estimate, 1 / np.log(distances[:, -1:] / distances[:, :-1]).mean())
