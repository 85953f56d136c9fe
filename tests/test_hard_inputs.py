"""Inputs on which kernel PCA is easily wrong, each with its right answer."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import (
    assert_same_but_for_signs,
    centred,
    dense_gram,
    eigenvalues,
    normal,
    true_error,
)
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from kcpca import KCKPCA

each_solver = pytest.mark.parametrize("n_rows", [200, 2000])  # LAPACK; landmarks or Krylov


@each_solver
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
def test_timestamps(kernel, convert, n_rows):
    X = normal(n_rows, 3) * [3, 2, 1] + 1.7e9
    model = KCKPCA(3, kernel=kernel, random_state=0)
    Z, X = model.fit_transform(convert(X)), X - 1.7e9
    assert Z.any(axis=0).all()
    assert true_error(centred(dense_gram(X, X, kernel, model.gamma_)), Z) <= 1e-2


@each_solver
def test_two_distant_groups(n_rows):
    X = normal(n_rows, 3) + 1e8 * (np.arange(n_rows) % 2)[:, None]
    model, K = KCKPCA(5, gamma=0.3, random_state=0), centred(dense_gram(X, X, gamma=0.3))
    assert true_error(K, model.fit_transform(X)) <= 1e-2
    assert_allclose(model.eigenvalues_, eigenvalues(K, 5), rtol=5e-2)


@each_solver
@pytest.mark.parametrize(("scale", "gamma"), [(100, None), (1, 1e6)])
def test_the_identity_kernel(scale, gamma, n_rows):
    model = KCKPCA(5, gamma=gamma, random_state=0)
    Z = model.fit_transform(scale * normal(n_rows, 10))
    assert_allclose(model.eigenvalues_, 1, rtol=1e-5)
    assert_allclose(Z.T @ Z, np.eye(5), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_one_close_pair_in_an_identity_kernel(seed):
    X = 100 * normal(6000, 10)
    X[77] = X[4000]
    assert_allclose(KCKPCA(2, gamma=1, random_state=seed).fit(X).eigenvalues_, [2, 1], rtol=1e-2)


@each_solver
@pytest.mark.parametrize(
    ("kernel", "slope"), [("rbf", 2), ("poly", 3), ("sigmoid", np.cosh(1) ** -2)]
)
def test_a_tiny_gamma_is_linear_pca(kernel, slope, n_rows):
    X = normal(n_rows, 4) * [4, 3, 2, 1]
    Z = KCKPCA(3, kernel=kernel, gamma=1e-12, random_state=0).fit_transform(X)
    expected = PCA(3).fit_transform(X)
    assert_same_but_for_signs(Z / np.sqrt(slope * 1e-12), expected, 1e-6 * np.abs(expected).max())


@pytest.mark.parametrize("n_landmarks", ["auto", "all"])
def test_a_repeated_eigenvalue(n_landmarks):
    corners = np.array(list(itertools.product([0, 1], repeat=8)))
    model = KCKPCA(8, gamma=0.5, n_landmarks=n_landmarks, random_state=0).fit(corners)
    assert_allclose(model.eigenvalues_, 10.8676, rtol=1e-5)


@pytest.mark.parametrize("n_rows", [1, 300, 5000])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "cosine"])
def test_equal_rows(kernel, n_rows):
    model = KCKPCA(3, kernel=kernel, random_state=0)
    assert_array_equal(
        model.fit_transform(np.full((n_rows, 4), 0.1)), np.zeros((n_rows, min(3, n_rows)))
    )
    assert not model.explained_variance_ratio_.any()
    assert not model.transform([[1, 2, 3, 4]]).any()


@each_solver
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_more_components_than_the_rank(dtype, n_rows):
    X = (normal(n_rows, 3) @ normal(3, 8, 1) + 10).astype(dtype)
    X[:, 0] = 5
    Z = KCKPCA(6, kernel="linear", random_state=0).fit_transform(X)
    assert_same_but_for_signs(Z[:, :3], PCA(3).fit_transform(X.astype(float)), 1e-4)
    assert_array_equal(Z[:, 3:], np.zeros((n_rows, 3)))


@pytest.mark.parametrize("seed", range(3))
def test_a_handful_of_huge_rows_under_a_polynomial_kernel(seed):
    X = normal(100_000, 3)
    X[:5] *= 100
    model = KCKPCA(8, kernel="poly", random_state=seed)
    Z = model.fit_transform(X)
    extended = np.column_stack([np.sqrt(model.gamma_) * X, np.ones(len(X))])
    features = np.einsum("ni,nj,nk->nijk", extended, extended, extended).reshape(len(X), -1)
    features -= features.mean(axis=0)
    exact = np.linalg.svd(features, compute_uv=False)[:8] ** 2
    exact[exact < 1e-12 * exact[0]] = 0
    assert_allclose(model.eigenvalues_, exact, rtol=5e-2)
    Z = Z[:, exact > 0]
    residual = features @ (features.T @ Z) / (Z**2).sum(axis=0) - Z
    assert np.linalg.norm(residual) <= 1e-2 * np.linalg.norm(Z)


@pytest.mark.parametrize("seed", range(10))
def test_a_small_far_cluster_is_the_third_component(seed):
    X = normal(100_000, 2)
    X[::1000] += 300
    third = KCKPCA(3, random_state=seed).fit_transform(X)[:, 2]
    assert abs(np.corrcoef(third, X[:, 0] > 100)[0, 1]) > 0.98  # exactly: 0.983


@pytest.mark.parametrize("n_landmarks", ["auto", 8])
@pytest.mark.parametrize("seed", range(3))
def test_the_estimate_sees_isolated_rows(seed, n_landmarks):
    X = normal(3000, 3)
    X[:6] = 300 * normal(6, 3, 1)
    model = KCKPCA(4, gamma=1e-3, n_landmarks=n_landmarks, random_state=seed)
    error = true_error(centred(dense_gram(X, X, gamma=1e-3)), model.fit_transform(X))
    assert error <= 2e-3 or 0.5 <= model.approximation_error_ / error <= 2
    assert error <= 1e-2 or n_landmarks != "auto"


@each_solver
def test_sigmoid_gives_the_positive_components(n_rows):
    X, model = normal(n_rows, 5), KCKPCA(8, kernel="sigmoid", random_state=0)
    Z = model.fit_transform(X)
    K = centred(dense_gram(X, X, "sigmoid", model.gamma_))
    assert true_error(K, Z) <= 1e-2
    assert_allclose(model.eigenvalues_, eigenvalues(K, 8), rtol=5e-2)


def test_asking_for_negative_components_is_refused():
    with pytest.raises(ValueError, match="significant negative eigenvalues"):
        KCKPCA(50, kernel="sigmoid").fit(normal(50, 5))


def test_mirrored_rows_get_the_same_signs_on_every_run():
    half = normal(60, 3) * [3, 2, 1]
    runs = [
        KCKPCA(3, random_state=seed).fit_transform(np.vstack([half, -half])) for seed in range(5)
    ]
    for run in runs[1:]:
        assert_allclose(run, runs[0], atol=1e-9)


def test_a_far_row_that_overflows_only_float32():
    model = KCKPCA(2, kernel="poly", random_state=0).fit(normal(3000, 3))
    near, far = model.transform([[1e8, 0, 0], [1e16, 0, 0]])
    assert_allclose(far, near * 1e24, rtol=1e-4)
    with pytest.raises(ValueError, match="overflows"):
        model.transform([[1e150, 0, 0]])


@pytest.mark.parametrize("seed", range(4))
def test_a_mostly_negative_kernel_still_gives_its_positive_components(seed, rng):
    X, model = rng.random((1000, 3)) + 0.3, KCKPCA(kernel="sigmoid", random_state=seed)
    K = centred(dense_gram(X, X, "sigmoid", model.fit(X).gamma_))
    assert_allclose(model.eigenvalues_, eigenvalues(K, 2), rtol=5e-2)
    assert np.isnan(model.explained_variance_ratio_).all()
    with pytest.raises(ValueError, match="n_components must be a count"):
        model.set_params(n_components=0.9).fit(X)


def test_a_tol_below_rounding_is_not_missed_silently(rng):
    X = rng.random((2000, 1))
    with pytest.warns(ConvergenceWarning, match="not tol=1e-08"):
        KCKPCA(16, tol=1e-8, random_state=0).fit(X)
    with pytest.raises(ValueError, match="float32 rows, tol"):
        KCKPCA(tol=1e-8).fit(X.astype(np.float32))


@pytest.mark.parametrize(("n_components", "n_landmarks"), [(2, 1), (0.9, 50)])
def test_too_few_landmarks_for_the_components(n_components, n_landmarks, digits):
    with pytest.warns(ConvergenceWarning, match="Raise n_landmarks"):
        KCKPCA(n_components, n_landmarks=n_landmarks, random_state=0).fit(digits)
