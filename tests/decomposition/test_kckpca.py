from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import (
    KERNELS,
    assert_same_but_for_signs,
    centred,
    dense_gram,
    eigenvalues,
    leading_eigenvalues,
    normal,
    paper_kpca,
    sampled_error,
    true_error,
)
from routes import forced_to, taking
from sklearn.datasets import make_swiss_roll
from sklearn.exceptions import ConvergenceWarning, EfficiencyWarning

from kcpca import KCKPCA
from kcpca._kpca import growth
from kcpca._kpca.steps import Steps

pytestmark = pytest.mark.usefixtures("landmarks_for_few_rows")

ROLL = make_swiss_roll(2000, noise=0.3, random_state=0)[0] / 10


def assert_keeps_its_promises(route, model, X, K=None):
    with taking(route):
        Z = model.fit_transform(X)
    K = centred(dense_gram(X, X, model.kernel, model.gamma_)) if K is None else K
    error = true_error(K, Z)
    assert error <= model.tol
    assert model.approximation_error_ <= model.tol
    assert error <= model.tol / 5 or 0.5 <= model.approximation_error_ / error <= 2
    assert_allclose(model.eigenvalues_, leading_eigenvalues(K, Z.shape[1]), rtol=5 * model.tol)
    rounding = 1e-5 if Z.dtype == np.float32 else 1e-9
    assert_allclose(model.transform(X), Z, atol=rounding * np.abs(Z).max(), rtol=0)
    return Z, K


@pytest.mark.parametrize(
    ("kernel", "gamma_scale", "tol", "on_roll", "on_digits"),
    [
        ("rbf", 0.1, 1e-2, "landmarks", "landmarks"),
        ("rbf", 0.1, 1e-4, "landmarks", "exact"),
        ("rbf", 1, 1e-2, "landmarks", "landmarks"),
        ("rbf", 1, 1e-4, "landmarks", "exact"),
        ("rbf", 10, 1e-2, "exact", "exact"),
        ("rbf", 10, 1e-4, "exact", "exact"),
        ("poly", 0.1, 1e-2, "landmarks", "landmarks"),
        ("poly", 0.1, 1e-4, "landmarks", "exact"),
        ("poly", 1, 1e-2, "landmarks", "landmarks"),
        ("poly", 1, 1e-4, "landmarks", "exact"),
        ("poly", 10, 1e-2, "landmarks", "landmarks"),
        ("poly", 10, 1e-4, "landmarks", "exact"),
    ],
)
def test_meets_tol(kernel, gamma_scale, tol, on_roll, on_digits, digits):
    for X, route in (ROLL, on_roll), (digits, on_digits):
        model = KCKPCA(8, kernel=kernel, gamma_scale=gamma_scale, tol=tol, random_state=0)
        assert_keeps_its_promises(route, model, X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("kernel", "route"), [*((kernel, "landmarks") for kernel in KERNELS), ("laplacian", "exact")]
)
def test_each_kernel(kernel, route, dtype, digits):
    X, count = digits, 6
    if (kernel, route) == ("laplacian", "landmarks"):  # the digits would need too many
        X, count = ROLL, 3
    model = KCKPCA(count, kernel=kernel, gamma=None, random_state=0)
    Z, K = assert_keeps_its_promises(route, model, X.astype(dtype))
    assert Z.dtype == model.eigenvalues_.dtype == dtype
    Z = Z.astype(float)
    assert_allclose(Z.mean(axis=0), 0, atol=1e-6)
    assert_allclose(Z.T @ Z, np.diag(model.eigenvalues_), atol=1e-6 * model.eigenvalues_[0])
    assert_allclose(model.explained_variance_, Z.var(axis=0, ddof=1), rtol=1e-5)
    assert_allclose(model.explained_variance_ratio_, model.eigenvalues_ / K.trace(), rtol=1e-2)


@pytest.mark.parametrize(
    ("gamma_scale", "routes"),
    [(0.1, ["landmarks"] * 2), (1, ["landmarks", "exact"]), (10, ["exact"] * 2)],
)
def test_sparse_and_precomputed_are_as_accurate(gamma_scale, routes, digits):
    gamma = gamma_scale / digits.var(axis=0).sum()
    K = dense_gram(digits, digits, gamma=gamma)
    K.flags.writeable = False
    forms = {"rbf": scipy.sparse.csr_array(digits), "precomputed": K}
    for (kernel, X), route in zip(forms.items(), routes, strict=True):
        model = KCKPCA(5, kernel=kernel, gamma=gamma, random_state=0)
        assert_keeps_its_promises(route, model, X, centred(K))


def test_precomputed_on_fewer_landmarks_than_rows():
    K, model = dense_gram(ROLL, ROLL), KCKPCA(5, kernel="precomputed", random_state=0)
    Z, _ = assert_keeps_its_promises("landmarks", model, K, centred(K))
    assert model.n_landmarks_ < 500
    assert_allclose(model.transform(K[7:9]), Z[7:9], atol=1e-9)


@pytest.mark.parametrize(("n_rows", "route"), [(350, "exact"), (400, "landmarks")])
def test_callable(n_rows, route):
    X = ROLL[:n_rows]
    model = KCKPCA(3, kernel=lambda x, y: (x @ y + 1) ** 2, random_state=0)
    with forced_to(route):
        assert_keeps_its_promises(route, model, X, centred((X @ X.T + 1) ** 2))


def test_without_centring():
    model = KCKPCA(5, gamma=1, center=False, random_state=0)
    assert_keeps_its_promises("landmarks", model, ROLL, dense_gram(ROLL, ROLL, gamma=1))


@taking("landmarks")
def test_many_rows_in_several_blocks(rng):
    """Each row 80 times over has the same components, with 80 times the eigenvalues."""
    order = rng.permutation(160_000)
    for dtype in np.float64, np.float32:
        X, model = np.tile(ROLL, (80, 1))[order].astype(dtype), KCKPCA(10, random_state=0)
        Z = model.fit_transform(X)
        K = centred(dense_gram(ROLL, ROLL, gamma=model.gamma_))
        assert model.n_landmarks_ < 500
        assert true_error(K, Z[np.argsort(order)[:2000]]) <= 1e-2
        assert_allclose(model.eigenvalues_, 80 * leading_eigenvalues(K, 10), rtol=5e-2)
        assert_allclose(
            model.transform(X[5:6]), Z[5:6], atol=1e-12 if dtype == np.float64 else 1e-6
        )


@pytest.mark.parametrize("partition", ["kernel-kmeans", "equal", "random", np.arange(900) % 7 * 3])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@taking("landmarks")
def test_the_papers_formulas(kernel, partition, digits):
    X, new = digits[:900], digits[900:950]
    paper = {"n_landmarks": "all", "n_subsets": 10, "subset_variance": 0.95, "center": False}
    model = KCKPCA(8, kernel=kernel, partition=partition, tol=None, random_state=0, **paper).fit(X)
    K = dense_gram(X, X, kernel, model.gamma_)
    ranks, values, directions = paper_kpca(K, model.subset_labels_, 0.95)

    assert_array_equal(model.subset_ranks_, ranks)
    assert_allclose(model.eigenvalues_, values[:8], rtol=1e-10)
    expected = dense_gram(new, X, kernel, model.gamma_) @ directions[:, :8] / np.sqrt(values[:8])
    assert_same_but_for_signs(model.transform(new), expected, 1e-8)
    assert 0.5 <= model.approximation_error_ / true_error(K, model.transform(X)) <= 2
    if isinstance(partition, str):
        sizes = np.bincount(model.subset_labels_)
        assert len(sizes) == 10
        assert (np.ptp(sizes) == 0) == (partition == "equal")
    else:
        assert_array_equal(model.subset_labels_, partition)


@pytest.mark.parametrize("partition", ["equal", "random", np.where(ROLL[:, 0] > 0, "east", "west")])
def test_any_partition_of_landmarks_meets_tol(partition):
    model = KCKPCA(5, partition=partition, random_state=0)
    assert_keeps_its_promises("landmarks", model, ROLL)
    assert len(model.subset_labels_) == len(model.landmarks_) == model.n_landmarks_ < 500
    if not isinstance(partition, str):
        assert_array_equal(model.subset_labels_ == "east", model.landmarks_[:, 0] > 0)


@pytest.mark.parametrize("fraction", [0.3, 0.9, 0.99])
def test_a_fraction_takes_the_fewest_components(fraction):
    model = KCKPCA(fraction, gamma_scale=2, random_state=0)
    Z, K = assert_keeps_its_promises("landmarks", model, ROLL)
    fewest = np.searchsorted(np.cumsum(eigenvalues(K, 2000)), fraction * K.trace()) + 1
    assert fewest <= Z.shape[1] == model.n_components_ <= fewest + 1
    assert (
        model.explained_variance_ratio_[:-1].sum()
        < fraction
        <= model.explained_variance_ratio_.sum()
    )


@pytest.mark.parametrize("unit", [1, 1e-40, 1e40])
@pytest.mark.parametrize(("gamma_scale", "route"), [(1, "landmarks"), (30, "exact")])
def test_weights_are_repeats(gamma_scale, route, unit, rng):
    X, counts = ROLL[:1200], rng.integers(4, size=1200)
    repeated = np.repeat(X, counts, axis=0)
    model = KCKPCA(5, gamma_scale=gamma_scale, random_state=0)
    with taking(route):
        Z = np.repeat(model.fit_transform(X, sample_weight=counts * unit), counts, axis=0)
    K = centred(dense_gram(repeated, repeated, gamma=gamma_scale / repeated.var(axis=0).sum()))
    assert true_error(K, Z) <= 1e-2
    assert_allclose(model.eigenvalues_, unit * (Z**2).sum(axis=0), rtol=1e-5)
    assert_allclose(
        model.explained_variance_, Z.var(axis=0, ddof=1), rtol=1e-5 if unit <= 1 else 1e-3
    )


@taking("landmarks")
def test_a_fixed_count_only_reports_its_error(digits):
    model = KCKPCA(5, gamma_scale=3, n_landmarks=40, random_state=0)
    Z = model.fit_transform(digits)
    error = true_error(centred(dense_gram(digits, digits, gamma=model.gamma_)), Z)
    assert model.n_landmarks_ <= 40
    assert error > 0.05
    assert 0.5 <= model.approximation_error_ / error <= 2


@taking("landmarks")
def test_past_the_limit_it_warns_or_refuses(monkeypatch):
    monkeypatch.setattr(growth, "MOST_LANDMARKS", 200)
    monkeypatch.setattr(growth, "MOST_EXACT_WORK", 0)
    X = normal(3000, 12)
    with pytest.warns(ConvergenceWarning, match=r"error of about 0\.0.*smaller gamma"):
        model = KCKPCA(3, random_state=0).fit(X)
    assert 1e-2 < model.approximation_error_ <= 0.1
    with pytest.raises(ValueError, match=r"error of about.*larger tol.*n_landmarks"):
        KCKPCA(3, gamma_scale=8, random_state=0).fit(X)


def test_a_subset_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match=r"GB.*n_landmarks"):
        KCKPCA(n_landmarks="all", n_subsets=2, tol=None).fit(normal(1_000_000, 1))


@pytest.mark.parametrize("n_landmarks", ["auto", "all", 100])
def test_a_fit_of_minutes_says_so_before_it_starts(n_landmarks, monkeypatch):
    monkeypatch.setattr("kcpca._engine.costs.seconds", lambda *_: 600)
    model = KCKPCA(n_landmarks=n_landmarks, random_state=0)
    with pytest.warns(EfficiencyWarning, match="10 minutes.*raise tol") as caught:
        model.fit(ROLL)
    assert len(caught) == 1
    for name in "steps.power_step", "exact_route.exact":
        monkeypatch.delattr(f"kcpca._kpca.{name}")
    with pytest.raises(EfficiencyWarning):  # the tests make errors of warnings
        model.fit(ROLL)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@forced_to("landmarks")
def test_wide_rows_keep_their_promises_after_one_pass_or_two(dtype, monkeypatch):
    X = (normal(25_000, 4) @ normal(4, 200, 1)).astype(dtype)
    for prefers_one in False, True:
        monkeypatch.setattr("kcpca._engine.costs.prefers_one_pass", lambda *_, a=prefers_one: a)
        model = KCKPCA(3, tol=0.1 if prefers_one else 0.01, random_state=0)
        with mock.patch.object(
            Steps, "power_step", autospec=True, side_effect=Steps.power_step
        ) as spy:
            Z = model.fit_transform(X)
        assert sum(len(call.args) == 2 for call in spy.call_args_list) == 2 - prefers_one
        assert sampled_error(X, Z, gamma=model.gamma_) <= model.tol
        assert_allclose(model.transform(X), Z, atol=1e-5 * np.abs(Z).max())
