"""Inputs on which kernel PCA is easily wrong, each with its right answer."""

import itertools
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import (
    assert_same_but_for_signs,
    centred,
    dense_gram,
    dense_kpca,
    eigenvalues,
    normal,
    true_error,
)
from routes import ROUTES, forced_to, taking
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from kcpca import KCKPCA, KernelPCA

pytestmark = pytest.mark.usefixtures("landmarks_for_few_rows")


class Route(NamedTuple):
    """An estimator, and a number of rows that takes it down one of its ways."""

    name: str
    make: Callable
    n_rows: int
    tol: float


@pytest.fixture(params=[*ROUTES, "stored", "krylov"])
def route(request, monkeypatch):
    """On the route "fallback", KCKPCA has to find by itself that landmarks will not do."""
    name = request.param
    if name == "krylov":
        monkeypatch.setattr(import_module("kcpca._engine.costs"), "DENSE_ROWS", 0)
    if name in ("stored", "krylov"):
        make = partial(KernelPCA, kernel="rbf", gamma="variance")
        yield Route(name, make, 200 if name == "stored" else 800, 1e-7)
        return
    n_landmarks, n_rows = ("all", 200) if name == "exact" else ("auto", 2000)
    with forced_to(name) if name == "landmarks" else taking("exact"):
        yield Route(name, partial(KCKPCA, n_landmarks=n_landmarks, random_state=0), n_rows, 1e-2)


def by_routes(*names):
    return pytest.mark.parametrize("route", names, indirect=True)


def taking_if(estimator, route):
    return taking(route) if estimator is KCKPCA else nullcontext()


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
def test_timestamps(kernel, convert, route):
    is_costly = (kernel, route.name) == ("laplacian", "landmarks")  # fewer rows are solved exactly
    X = normal(3000 if is_costly else route.n_rows, 3) * [3, 2, 1] + 1.7e9
    model = route.make(3, kernel=kernel)
    Z, X = model.fit_transform(convert(X)), X - 1.7e9
    assert Z.any(axis=0).all()
    assert true_error(centred(dense_gram(X, X, kernel, model.gamma_)), Z) <= route.tol


def test_two_distant_groups(route):
    X = normal(route.n_rows, 3) + 1e8 * (np.arange(route.n_rows) % 2)[:, None]
    model, K = route.make(5, gamma=0.3), centred(dense_gram(X, X, gamma=0.3))
    assert true_error(K, model.fit_transform(X)) <= route.tol
    assert_allclose(model.eigenvalues_, eigenvalues(K, 5), rtol=5 * route.tol)


@pytest.mark.parametrize(("scale", "gamma"), [(100, None), (1, 1e6)])
def test_the_identity_kernel(scale, gamma, route):
    model = route.make(5, gamma=gamma)
    Z = model.fit_transform(scale * normal(route.n_rows, 10))
    assert_allclose(model.eigenvalues_, 1, rtol=route.tol if route.name == "landmarks" else 1e-5)
    assert_allclose(Z.T @ Z, np.diag(model.eigenvalues_), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("estimator", [KCKPCA, KernelPCA])
def test_one_close_pair_in_an_identity_kernel(estimator, seed):
    X = 100 * normal(6000, 10)
    X[77] = X[4000]
    model = estimator(2, kernel="rbf", gamma=1, random_state=seed)
    with taking_if(estimator, "exact"):
        assert_allclose(model.fit(X).eigenvalues_, [2, 1], rtol=1e-2)


def test_an_eigenvalue_that_is_repeated_hundreds_of_times():
    X = np.repeat(1000 * normal(3300, 5), np.repeat([3, 2, 1], [900, 900, 1500]), axis=0)
    assert_allclose(KernelPCA(4, kernel="rbf", gamma=1).fit(X).eigenvalues_, 3)


@pytest.mark.parametrize("seed", range(5))
def test_a_component_that_no_landmark_saw(seed):
    """The landmarks give two components exactly, but the second largest is elsewhere."""
    X = np.repeat(1000 * normal(5003, 5), [500, 40, 30] + [1] * 5000, axis=0)
    X[500:540] = 1000 * normal(40, 5, 1)
    X[1000:1031] = X[1000]
    model = KernelPCA(2, kernel="rbf", gamma=1, random_state=seed).fit(X)
    assert_allclose(model.eigenvalues_[1], 31, atol=0.5)
    assert np.abs(model.eigenvectors_[:, 1]).argmax() in range(1000, 1031)


@pytest.mark.parametrize(
    ("kernel", "slope"), [("rbf", 2), ("poly", 3), ("sigmoid", np.cosh(1) ** -2)]
)
def test_a_tiny_gamma_is_linear_pca(kernel, slope, route):
    X = normal(route.n_rows, 4) * [4, 3, 2, 1]
    Z = route.make(3, kernel=kernel, gamma=1e-12).fit_transform(X)
    expected = PCA(3).fit_transform(X)
    assert_same_but_for_signs(Z / np.sqrt(slope * 1e-12), expected, 1e-6 * np.abs(expected).max())


@by_routes("exact", "stored", "krylov")
def test_a_repeated_eigenvalue(route):
    corners = np.array(list(itertools.product([0, 1], repeat=8)))
    assert_allclose(route.make(8, gamma=0.5).fit(corners).eigenvalues_, 10.8676, rtol=1e-5)


@taking("landmarks")
def test_a_repeated_eigenvalue_on_landmarks():
    corners, edge = np.array(list(itertools.product([0, 1], repeat=12))), np.exp(-0.1)
    model = KCKPCA(12, gamma=0.1, random_state=0).fit(corners)
    assert_allclose(model.eigenvalues_, (1 + edge) ** 11 * (1 - edge), rtol=5 * model.tol)


@pytest.mark.parametrize("n_rows", [1, 300, 5000])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "cosine"])
@pytest.mark.parametrize("estimator", [KCKPCA, KernelPCA])
def test_equal_rows(estimator, kernel, n_rows):
    model = estimator(3, kernel=kernel, random_state=0)
    assert_array_equal(
        model.fit_transform(np.full((n_rows, 4), 0.1)), np.zeros((n_rows, min(3, n_rows)))
    )
    assert not model.explained_variance_ratio_.any()
    assert not model.transform([[1, 2, 3, 4]]).any()


@taking("landmarks")
def test_equal_rows_on_fixed_landmarks_lack_nothing():
    assert not KCKPCA(n_landmarks=20, random_state=0).fit_transform(np.ones((6000, 3))).any()


@pytest.mark.parametrize("shape", [(200, 8), (20, 50)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_adds_no_components(dtype, shape):
    X = (normal(shape[0], 3) @ normal(3, shape[1], 1) + 10).astype(dtype)
    assert KernelPCA().fit_transform(X).shape == (shape[0], 3)


def test_float32_rows_that_are_repeated_hundreds_of_times():
    X = normal(30, 3).astype(np.float32)
    values, vectors = dense_kpca(dense_gram(X, X), 5)
    model = KernelPCA(5, kernel="rbf").fit(np.repeat(X, 300, axis=0))
    assert_allclose(model.eigenvalues_, 300 * values, rtol=1e-5)
    assert_allclose(model.transform(X), vectors * np.sqrt(values), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_more_components_than_the_rank(dtype, route):
    X = (normal(route.n_rows, 3) @ normal(3, 8, 1) + 10).astype(dtype)
    X[:, 0] = 5
    Z = route.make(6, kernel="linear").fit_transform(X)
    assert_same_but_for_signs(Z[:, :3], PCA(3).fit_transform(X.astype(float)), 1e-4)
    assert_array_equal(Z[:, 3:], np.zeros((route.n_rows, 3)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("estimator", "n_rows", "tol"), [(KCKPCA, 100_000, 1e-2), (KernelPCA, 8000, 1e-6)]
)
def test_a_handful_of_huge_rows_under_a_polynomial_kernel(estimator, n_rows, tol, seed):
    X = normal(n_rows, 3)
    X[:5] *= 100
    model = estimator(8, kernel="poly", gamma="variance", random_state=seed)
    with taking_if(estimator, "landmarks"):
        Z = model.fit_transform(X)
    extended = np.column_stack([np.sqrt(model.gamma_) * X, np.ones(len(X))])
    features = np.einsum("ni,nj,nk->nijk", extended, extended, extended).reshape(len(X), -1)
    features -= features.mean(axis=0)
    vectors, roots, _ = np.linalg.svd(features, full_matrices=False)
    exact = roots[:8] ** 2
    exact[exact < 1e-12 * exact[0]] = 0
    assert_allclose(model.eigenvalues_, exact, rtol=5 * tol)
    Z = Z[:, exact > 0]
    if estimator is KernelPCA:
        assert_same_but_for_signs(model.eigenvectors_, vectors[:, :8], tol)
    residual = features @ (features.T @ Z) / (Z**2).sum(axis=0) - Z
    assert np.linalg.norm(residual) <= 1e-2 * np.linalg.norm(Z)


@pytest.mark.parametrize("seed", range(10))
@taking("landmarks")
def test_a_small_far_cluster_is_the_third_component(seed):
    X = normal(100_000, 2)
    X[::1000] += 300
    third = KCKPCA(3, random_state=seed).fit_transform(X)[:, 2]
    # The exact component's correlation is 0.983, and a column may be off by 5 tol.
    assert np.arccos(abs(np.corrcoef(third, X[:, 0] > 100)[0, 1])) < np.arccos(0.983) + 0.05


@pytest.mark.parametrize("n_landmarks", ["auto", 8])
@pytest.mark.parametrize("seed", range(3))
@taking("landmarks")
def test_the_estimate_sees_isolated_rows(seed, n_landmarks):
    X = normal(3000, 3)
    X[:6] = 300 * normal(6, 3, 1)
    model = KCKPCA(4, gamma=1e-3, n_landmarks=n_landmarks, random_state=seed)
    error = true_error(centred(dense_gram(X, X, gamma=1e-3)), model.fit_transform(X))
    assert error <= 2e-3 or 0.5 <= model.approximation_error_ / error <= 2
    assert error <= 1e-2 or n_landmarks != "auto"


@by_routes("exact", "fallback", "stored", "krylov")
def test_sigmoid_gives_the_positive_components(route):
    X, model = normal(route.n_rows, 5), route.make(8, kernel="sigmoid")
    Z = model.fit_transform(X)
    K = centred(dense_gram(X, X, "sigmoid", model.gamma_))
    assert true_error(K, Z) <= route.tol
    assert_allclose(model.eigenvalues_, eigenvalues(K, 8), rtol=5 * route.tol)


@by_routes("exact", "stored", "krylov")
def test_asking_for_negative_components_is_refused(route):
    with pytest.raises(ValueError, match="significant negative eigenvalues"):
        route.make(50, kernel="sigmoid").fit(normal(50, 5))


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@by_routes("exact", "fallback", "stored", "krylov")
def test_a_saturated_sigmoid_keeps_its_digits(convert, route):
    X = normal(route.n_rows, 4) / 10 + 3
    K = centred(-2 * expit(-2 * (X @ X.T / 2 + 1)))  # tanh itself is 1 to sixteen digits
    model = route.make(3, kernel="sigmoid", gamma=0.5).fit(convert(X))
    assert_allclose(model.eigenvalues_, eigenvalues(K, 3), rtol=5 * route.tol)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@taking("landmarks")
def test_a_saturated_sigmoid_on_fixed_landmarks(convert):
    X = normal(1000, 4) / 10 + 3
    K = centred(-2 * expit(-2 * (X @ X.T / 2 + 1)))
    model = KCKPCA(3, kernel="sigmoid", gamma=0.5, n_landmarks=200, random_state=0)
    error = true_error(K, model.fit_transform(convert(X)))
    assert 0.5 <= model.approximation_error_ / error <= 2  # a fixed count promises no more
    assert_allclose(model.eigenvalues_[0], eigenvalues(K, 1), rtol=5 * model.tol)


def test_sigmoid_with_its_defaults():
    X, model = normal(200, 5), KernelPCA(kernel="sigmoid", fit_inverse_transform=True)
    values = eigenvalues(centred(dense_gram(X, X, "sigmoid")), 200)
    back = model.inverse_transform(model.fit_transform(X))
    assert_allclose(model.eigenvalues_, values[values > 1e-12 * values[0]], atol=1e-12 * values[0])
    assert np.isfinite(back).all()


@by_routes("exact", "stored", "krylov")
def test_mirrored_rows_get_the_same_signs_on_every_run(route):
    half = normal(route.n_rows // 2 if route.tol < 1e-2 else 60, 3) * [3, 2, 1]
    X = np.vstack([half, -half])
    for kernel in "rbf", "linear":
        expected = KernelPCA(3, kernel=kernel, gamma="variance").fit_transform(X)
        for seed in range(4):
            model = route.make(3, kernel=kernel, random_state=seed, n_jobs=1 + seed % 2)
            assert_allclose(model.fit_transform(X), expected, atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_inverse_moves_with_the_rows(kernel, route):
    X, model = normal(route.n_rows, 3) * [3, 2, 1], route.make(2, kernel=kernel)
    if isinstance(model, KernelPCA):
        model.fit_inverse_transform = True
    near, far = (model.inverse_transform(model.fit_transform(rows)) for rows in (X, X + 50))
    assert_allclose(far, near + 50, atol=10 * route.tol)


@taking("landmarks")
def test_a_far_row_that_overflows_only_float32():
    model = KCKPCA(2, kernel="poly", random_state=0).fit(normal(3000, 3))
    near, far = model.transform([[1e8, 0, 0], [1e16, 0, 0]])
    assert_allclose(far, near * 1e24, rtol=1e-4)
    with pytest.raises(ValueError, match="overflows"):
        model.transform([[1e150, 0, 0]])


@pytest.mark.parametrize("seed", range(4))
@taking("exact")
def test_a_mostly_negative_kernel_still_gives_its_positive_components(seed, rng):
    X, model = rng.random((1000, 3)) + 0.3, KCKPCA(kernel="sigmoid", random_state=seed)
    K = centred(dense_gram(X, X, "sigmoid", model.fit(X).gamma_))
    assert_allclose(model.eigenvalues_, eigenvalues(K, 2), rtol=5e-2)
    assert np.isnan(model.explained_variance_ratio_).all()
    with pytest.raises(ValueError, match="n_components must be a count"):
        model.set_params(n_components=0.9).fit(X)


def test_a_tol_below_rounding_is_not_missed_silently(rng):
    X = rng.random((2000, 1))
    with taking("exact"), pytest.warns(ConvergenceWarning, match="not tol=1e-08"):
        KCKPCA(16, tol=1e-8, random_state=0).fit(X)
    with pytest.raises(ValueError, match="float32 rows, tol"):
        KCKPCA(tol=1e-8).fit(X.astype(np.float32))


@pytest.mark.parametrize(("n_components", "n_landmarks"), [(2, 1), (0.9, 50)])
@taking("landmarks")
def test_too_few_landmarks_for_the_components(n_components, n_landmarks, digits):
    with pytest.warns(ConvergenceWarning, match="Raise n_landmarks"):
        KCKPCA(n_components, n_landmarks=n_landmarks, random_state=0).fit(digits)
