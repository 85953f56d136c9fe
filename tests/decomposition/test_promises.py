"""KCKPCA's error and eigenvalues, where a few rows carry a component or many are nearly equal."""

from functools import cache
from importlib import import_module

import numpy as np
import pytest
from awkward import CASES_PER_DATA_SET, Data, case, data_set, fit, outcome
from numpy.testing import assert_allclose
from reference import centred, dense_gram, eigenvalues, normal
from routes import forced_to, taking

from kcpca import KCKPCA
from kcpca._eigen import leading_eigenpairs, vectors_above
from kcpca._kpca import growth


@cache
def mostly_zeros(n_equal, n_rows=20_000, n_scattered=2000):
    """The second component is the few equal rows, above a plateau of scattered ones."""
    distinct = np.vstack([normal(n_scattered, 30), np.zeros(30)])
    index = np.minimum(np.arange(n_rows), n_scattered)
    index[:n_equal] = 0
    used, index = np.unique(index, return_inverse=True)
    return Data.of(distinct[used], index)


def assert_kept(result, route):
    assert (result.route, result.message) == (route, "")
    assert result.is_kept


@pytest.mark.parametrize(
    ("n_equal", "second", "feed", "seed"),
    [
        *((10, 9.955, "array", seed) for seed in range(4)),
        (10, 9.955, "dask", 2),
        (10, 9.955, "stream", 2),
        *((2, 1.999, "array", seed) for seed in range(2)),
    ],
)
@forced_to("exact")
def test_a_small_group_among_scattered_rows(n_equal, second, feed, seed):
    data = mostly_zeros(n_equal)
    assert data.eigenvalues[1] == pytest.approx(second, abs=1e-3)
    result = outcome(data, feed, has_copies=True, random_state=seed)
    assert_kept(result, "exact, on fewer rows" if feed == "array" else feed)


@pytest.mark.parametrize("seed", range(4))
def test_landmarks_find_the_small_group(seed, monkeypatch):
    monkeypatch.setattr(growth, "MOST_EXACT_WORK", 0)
    assert_kept(outcome(mostly_zeros(10, 8000, 800), "array", random_state=seed), "landmarks")


@pytest.mark.parametrize("seed", range(6))
def test_the_exact_solver_skips_no_component(seed):
    result = outcome(mostly_zeros(2, 3000, 800), "all landmarks", random_state=seed)
    assert_kept(result, "exact")


CASES = {
    "landmarks": [42, 438, 439, 474, 480, 768, 798, 996, 1062, 1122, 1188, 1501],
    "exact": [944, 956],
    "exact, on fewer rows": [720],
    "dask": [147, 357, 669, 981],
    "stream": [622, 688],
    "fit and stream": [23],
}


@pytest.mark.parametrize(
    ("route", "number"), [(route, number) for route in CASES for number in CASES[route]]
)
def test_awkward_rows(route, number):
    with forced_to("exact" if "exact" in route else "landmarks"):
        assert_kept(case(number), route)


@pytest.mark.parametrize("seed", range(551, 563))
def test_a_stream_knows_when_a_fit_has_left_a_group_without_a_landmark(seed, monkeypatch):
    monkeypatch.setattr(import_module("kcpca._engine.costs"), "first_landmarks", lambda *_: 32)
    data = data_set(551 // CASES_PER_DATA_SET)
    with forced_to("exact"):
        result = outcome(data, "fit and stream", n_components=3, random_state=seed)
    assert result.is_kept or "use partial_fit from the first batch" in result.message


@taking("landmarks")
def test_a_component_that_cannot_be_ruled_out_is_reported(monkeypatch):
    monkeypatch.setattr(growth, "MOST_LANDMARKS", 160)
    monkeypatch.setattr(growth, "MOST_EXACT_WORK", 0)
    result = outcome(mostly_zeros(2, 8000, 800), "array", tol=0.05, random_state=0)
    assert not result.is_kept
    assert "too many to solve exactly" in result.message


def test_a_group_that_a_summary_has_thinned_is_reported(monkeypatch):
    monkeypatch.setattr(import_module("kcpca._stream.summary"), "USUAL_ROWS", 1024)
    result = outcome(mostly_zeros(6, 8000, 800), "stream", has_copies=True, random_state=0)
    assert "summary of the rows" in result.message


@taking("exact")
def test_few_distinct_rows_are_solved_exactly_at_any_size():
    distinct, counts = normal(60, 8), np.arange(1, 61) ** 2 * 6
    data = Data.of(distinct, np.arange(60).repeat(counts), gamma_scale=10)
    model = KCKPCA(55, random_state=0, **data.kernel)
    Z = model.fit_transform(distinct[data.index])
    assert_allclose(model.eigenvalues_, data.eigenvalues[:55], rtol=1e-4)
    assert_allclose(Z, model.transform(distinct).repeat(counts, axis=0), atol=1e-6)
    assert model.n_landmarks_ == 60


@pytest.mark.parametrize("seed", range(5))
def test_an_eigenvalue_above_a_level_is_found_or_ruled_out(seed):
    rng, values = np.random.default_rng(seed), np.linspace(-0.5, 0.97, 3000)[:, None]
    assert vectors_above(1, values.__mul__, 3000, 99, rng).shape == (3000, 0)
    assert vectors_above(1, values.__mul__, 3000, 2, rng) is None
    values[seed] = 1.01
    found = vectors_above(1, values.__mul__, 3000, 99, rng)
    assert found.size
    assert ((values * found**2).sum(axis=0) > (found**2).sum(axis=0)).all()


def test_lapack_may_fail_on_a_subset_of_equal_eigenvalues(monkeypatch):
    def fail(*_, **__):
        raise np.linalg.LinAlgError("Internal Error.")

    monkeypatch.setattr(import_module("kcpca._eigen.dense"), "eigh", fail)
    K = centred(dense_gram(normal(60, 3), normal(60, 3)))
    assert_allclose(leading_eigenpairs(K, 5).values, eigenvalues(K, 5))


def test_a_fraction_that_needs_too_many_components_is_refused_early(monkeypatch):
    monkeypatch.delattr(import_module("kcpca._kpca.exact_route"), "exact")
    with pytest.raises(ValueError, match=r"calls for about \d+,\d00 components.*n_landmarks"):
        KCKPCA(0.95, random_state=0).fit(normal(60_000, 30))


@pytest.mark.parametrize(("fraction", "has_copies"), [(0.6, True), (0.9, True), (0.8, False)])
def test_a_fraction_of_mostly_zeros_is_not_refused(fraction, has_copies, monkeypatch):
    monkeypatch.setattr(import_module("kcpca._kpca.growth"), "UNLIMITED_ROWS", 1000)
    monkeypatch.setattr(import_module("kcpca._kpca.growth"), "MOST_COMPONENTS", 300)
    data = mostly_zeros(1, 4000, 250)
    with forced_to("exact" if has_copies else "landmarks"):
        model = fit(KCKPCA(fraction, random_state=0, **data.kernel), data, "array", has_copies)
    fewest = np.searchsorted(data.eigenvalues.cumsum(), fraction * data.eigenvalues.sum()) + 1
    assert fewest <= model.n_components_ <= fewest + 1


@taking("exact")
def test_a_forecast_leaves_the_fewest_components():
    distinct = normal(700, 6)
    model = KCKPCA(0.95, random_state=0).fit(np.tile(distinct, (16, 1)))
    values = eigenvalues(centred(dense_gram(distinct, distinct, gamma=model.gamma_)), 700)
    fewest = np.searchsorted(values.cumsum(), 0.95 * values.sum()) + 1
    assert 64 < fewest <= model.n_components_ <= fewest + 1
