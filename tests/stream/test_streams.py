"""KCKPCA.partial_fit."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from threading import Thread

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import centred, dense_gram, normal, sampled_error, true_error
from routes import forced_to, taking
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from kcpca import CCIPCA, KCKPCA

pytestmark = pytest.mark.usefixtures("landmarks_for_few_rows")


def fed(model, X, size):
    for first in range(0, X.shape[0], size):
        model.partial_fit(X[first : first + size])
    return model


def error_of(model, X, dense=None):
    dense = X if dense is None else dense
    return sampled_error(dense, model.transform(X), kernel=model.kernel, gamma=model.gamma_)


def classes(n_rows, n_columns=8):
    """Sorted by class, and the first is a hundred times tighter than the whole."""
    centres, label = 3 * normal(6, n_columns, seed=1), np.arange(n_rows) * 6 // n_rows
    spread = np.where(label == 0, 0.03, 1)[:, None] * 0.8 ** np.arange(n_columns)
    return centres[label] + normal(n_rows, n_columns) * spread


@pytest.fixture
def small_summary(monkeypatch):
    monkeypatch.setattr(import_module("kcpca._stream.summary"), "USUAL_ROWS", 8192)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("is_sorted", [False, True])
@taking("landmarks")
def test_a_long_stream(is_sorted, kernel, rng):
    X = classes(330_000) if is_sorted else rng.permutation(classes(330_000))
    model = fed(KCKPCA(8, kernel=kernel, random_state=0), X, 10_000)
    assert model.gamma_ == pytest.approx(1 / X.var(axis=0).sum(), rel=1e-9)
    assert model.n_samples_seen_ == len(X)
    error = error_of(model, X)
    assert error <= 2 * model.tol
    assert error / 3 <= model.approximation_error_ <= 3 * error
    assert_allclose(model.explained_variance_, model.transform(X).var(axis=0), rtol=0.02)


def test_the_state_does_not_grow(small_summary):
    model, sizes = KCKPCA(random_state=0), []
    for seed in range(60):
        sizes.append(len(pickle.dumps(model.partial_fit(normal(4096, 4, seed)))))
    assert max(sizes[10:]) <= 1.02 * max(sizes[:10])


@pytest.mark.parametrize("form", ["wide", "cosine", "laplacian", "float32", "timestamps", "sparse"])
@taking("landmarks")
def test_other_rows_and_kernels(form, small_summary):
    X = classes(40_000, 40 if form == "wide" else 4)
    X = {"float32": X.astype(np.float32), "timestamps": X + 1.7e9, "sparse": X * (X > 0)}.get(
        form, X
    )
    rows = scipy.sparse.csr_array(X) if form == "sparse" else X
    model = KCKPCA(3, kernel=form if form in ("cosine", "laplacian") else "rbf", random_state=0)
    assert error_of(fed(model, rows, 3000), rows, X) <= 2 * model.tol


@taking("landmarks")
def test_a_small_far_cluster_survives(small_summary):
    X = normal(100_000, 2)
    X[::1000] += 300
    third = fed(KCKPCA(3, random_state=0), X, 5000).transform(X)[:, 2]
    assert abs(np.corrcoef(third, X[:, 0] > 100)[0, 1]) > 0.95


@taking("landmarks")
def test_a_narrow_kernel_on_far_groups_is_not_blurred(small_summary):
    X = normal(60_000, 2) * 0.05 + 1e3 * normal(40, 2)[np.arange(60_000) ** 2 % 97 % 40]
    model = fed(KCKPCA(3, gamma=1, tol=0.05, random_state=0), X, 5000)
    assert error_of(model, X) <= 2 * model.tol


@taking("landmarks")
def test_a_summary_that_is_too_rough_says_so(small_summary):
    X = normal(60_000, 6) * (normal(60_000, 6, seed=1) > 0)
    rows = scipy.sparse.csr_array(X)
    model = fed(KCKPCA(10, random_state=0), rows, 6000)
    with pytest.warns(ConvergenceWarning, match="summary"):
        reported = model.approximation_error_
    assert reported == pytest.approx(error_of(model, rows, X), rel=0.6)


@forced_to("exact")
def test_single_rows_from_the_very_first():
    X, model = normal(300, 3), KCKPCA(5, random_state=0)
    assert_array_equal(model.partial_fit(X[:1]).transform(X[:2]), np.zeros((2, 5)))
    assert model.partial_fit(X[1:3]).transform(X).shape == (300, 5)
    scores = fed(model, X[3:], 1).transform(X)
    assert true_error(centred(dense_gram(X, X, gamma=model.gamma_)), scores) <= model.tol
    assert_allclose(scores, KCKPCA(5, random_state=0).fit_transform(X), atol=1e-5)


def test_cuts_results_and_pickles_in_between_change_nothing(small_summary):
    X = classes(30_000, 3)
    expected, model = (
        KCKPCA(3, random_state=0).partial_fit(X).transform(X),
        KCKPCA(3, random_state=0),
    )
    for batch in np.split(X, [1, 8192, 9000, 20_001]):
        model = pickle.loads(pickle.dumps(model.partial_fit(batch)))
        model.transform(batch)
    assert_allclose(model.transform(X), expected, atol=1e-4)


@pytest.mark.parametrize("n_fitted", [50, 3000, 60_000, 119_999])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_it_goes_on_from_fit(n_fitted, is_sorted, rng):
    X = classes(120_000, 4) if is_sorted else rng.permutation(classes(120_000, 4))
    with taking("exact" if n_fitted == 50 else "landmarks"):
        model = pickle.loads(pickle.dumps(KCKPCA(4, random_state=0).fit(X[:n_fitted])))
    fed(model, X[n_fitted:], 10_000)
    assert model.n_samples_seen_ == len(X)
    assert model.gamma_ == pytest.approx(1 / X.var(axis=0).sum(), rel=1e-9)
    error = error_of(model, X)
    assert error <= 2 * model.tol
    assert error / 3 <= model.approximation_error_ <= 3 * error


@pytest.mark.parametrize("form", ["dense", "sparse", "uncentred"])
def test_what_the_landmarks_of_a_fit_cost_is_reported(form):
    X = normal(2500, 8)
    rows = scipy.sparse.csr_array(X) if form == "sparse" else X
    model = KCKPCA(8, gamma_scale=0.5, center=form != "uncentred", random_state=0)
    with taking("landmarks"):
        model.fit(rows[:-1])
    assert model.n_landmarks_ < 1000
    model.set_params(n_components=20).partial_fit(rows[-1:])
    with pytest.warns(ConvergenceWarning, match="use partial_fit from the first batch"):
        Z = model.transform(rows)
    K = dense_gram(X, X, gamma=model.gamma_)
    error = true_error(K if form == "uncentred" else centred(K), Z)
    assert 2 * model.tol < error
    assert error / 3 <= model.approximation_error_ <= 3 * error


def test_fit_starts_again():
    X, model = normal(500, 2), KCKPCA(random_state=0).partial_fit(normal(99, 5))
    assert_array_equal(model.fit_transform(X), KCKPCA(random_state=0).fit_transform(X))
    assert model.n_samples_seen_ == 500


@taking("landmarks")
def test_weights_count_as_repeats(small_summary, rng):
    X, weights, model = classes(30_000, 3), rng.integers(4, size=30_000), KCKPCA(3, random_state=0)
    for part in np.split(np.arange(30_000), 10):
        model.partial_fit(X[part], sample_weight=weights[part])
    repeated = X.repeat(weights, axis=0)
    assert error_of(model, repeated) <= 2 * model.tol
    assert_allclose(model.eigenvalues_, (model.transform(repeated) ** 2).sum(axis=0), rtol=0.01)


def test_the_median_follows_all_the_rows(small_summary):
    X = classes(40_000, 3)
    model = fed(KCKPCA(gamma="median", random_state=0), X, 1000)
    squares = ((X[::40, None] - X[::40]) ** 2).sum(axis=2)
    assert model.gamma_ == pytest.approx(1 / np.median(squares), rel=0.1)


def test_a_batch_may_be_overwritten_afterwards():
    X = normal(200, 2)
    model = KCKPCA(random_state=0).partial_fit(buffer := X.copy())
    buffer[:] = 0
    assert_allclose(model.transform(X), KCKPCA(random_state=0).fit_transform(X), atol=1e-5)


GOOD = np.abs(normal(200, 2))


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("settings", "batch", "weights", "cause"),
    [
        ({}, [[np.nan, 1]], None, "NaN"),
        ({}, np.vstack([normal(70_000, 2), [1, np.inf]]), None, "infinity"),
        ({}, [[1, 2, 3]], None, "features"),
        ({}, np.empty((0, 2)), None, "0 sample"),
        ({}, [["a", "b"]], None, "string"),
        ({}, [[1e200, 0]], None, "Rescale"),
        ({}, GOOD, -1, "negative"),
        ({}, np.float32(GOOD), 1e36, "sample_weight"),
        ({"kernel": "poly", "gamma": 1}, np.float32(normal(3000, 2) * 5e5), None, "overflows"),
        ({"kernel": "poly", "degree": 2.5}, [[0, -1e-3]], None, "fractional"),
        ({"kernel": "poly", "gamma": 1}, [[1e60, 0]], None, "overflows"),
        ({"kernel": "poly", "gamma": 1}, np.float32([[1e9, 0]]), None, "overflows"),
        ({"kernel": "poly", "degree": 1.5, "gamma": 1}, [[-90, -90]], None, "fractional"),
    ],
)
def test_a_bad_batch_leaves_no_trace(start, settings, batch, weights, cause, small_summary):
    model = getattr(KCKPCA(random_state=0, **settings), start)(GOOD)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(batch, sample_weight=weights)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "settings",
    [{"kernel": "precomputed"}, {"partition": [0, 1]}, {"n_components": 0}, {"n_landmarks": "few"}],
)
def test_a_refused_first_batch_leaves_it_unfitted(settings):
    model = KCKPCA(**settings)
    with pytest.raises(ValueError, match=next(iter(settings))):
        model.partial_fit(np.eye(2))
    with pytest.raises(NotFittedError):
        model.transform(np.eye(2))


def test_a_batch_without_weight_changes_nothing():
    model = KCKPCA(random_state=0)
    with pytest.raises(ValueError, match="zero"):
        model.partial_fit(GOOD, sample_weight=0)
    before = model.partial_fit(GOOD).transform(GOOD)
    assert_array_equal(model.partial_fit(GOOD + 9, sample_weight=0).transform(GOOD), before)


def test_displaying_the_model_solves_nothing():
    model = KCKPCA().partial_fit(GOOD)
    assert "KCKPCA" in model._repr_html_()
    assert "eigenvalues_" not in vars(model)


@taking("landmarks")
def test_ties_at_the_cusp_of_the_laplacian_kernel_stay(small_summary):
    X = (normal(150_000, 6) > np.linspace(0, 1, 6)).astype(float)
    model = fed(KCKPCA(3, kernel="laplacian", tol=0.03, random_state=0), X, 10_000)
    assert_allclose(model.explained_variance_, model.transform(X).var(axis=0), rtol=0.03)


@pytest.mark.parametrize(("seed", "n_fitted"), [(0, 0), (1, 0), (2, 0), (1, 199_999)])
def test_eigenvalues_that_a_few_rows_carry(seed, n_fitted):
    X = np.random.default_rng(seed).standard_t(2 + bool(n_fitted), (200_000, 4))
    model = KCKPCA(2 if n_fitted else 5, kernel="poly", random_state=0)
    fed(model.fit(X[:n_fitted]) if n_fitted else model, X[n_fitted:], 10_000)
    assert_allclose(model.explained_variance_, model.transform(X).var(axis=0), rtol=0.01)


def test_results_follow_the_parameters():
    model = KCKPCA(random_state=0).partial_fit(GOOD)
    gamma = model.gamma_
    assert model.set_params(n_components=4, gamma_scale=2).transform(GOOD).shape == (200, 4)
    assert model.gamma_ == 2 * gamma
    with pytest.raises(ValueError, match="kernel was 'rbf'"):
        model.set_params(kernel="poly").partial_fit(GOOD)


def test_a_bad_parameter_hides_the_results_and_names_itself():
    model = KCKPCA(random_state=0).partial_fit(GOOD).set_params(n_components=-1)
    for name in "eigenvalues_", "landmarks_", "coef_", "intercept_":
        assert not hasattr(model, name)
    with pytest.raises(AttributeError, match="n_components must be"):
        _ = model.eigenvalues_
    with pytest.raises(ValueError, match="n_components must be"):
        model.transform(GOOD)
    assert model.set_params(n_components=3).eigenvalues_.shape == (3,)


def test_a_batch_that_comes_during_a_solve_is_not_lost(monkeypatch):
    streaming = import_module("kcpca._stream.stream")
    model, measure = KCKPCA(random_state=0).partial_fit(GOOD), streaming.summary_error
    writer = Thread(target=model.partial_fit, args=(GOOD + 9,))

    def let_the_writer_try(*arguments):
        monkeypatch.setattr(streaming, "summary_error", measure)
        writer.start()
        writer.join(0.2)
        return measure(*arguments)

    monkeypatch.setattr(streaming, "summary_error", let_the_writer_try)
    assert_array_equal(
        model.transform(GOOD), KCKPCA(random_state=0).partial_fit(GOOD).transform(GOOD)
    )
    writer.join()
    in_turn = KCKPCA(random_state=0).partial_fit(GOOD).partial_fit(GOOD + 9)
    assert_array_equal(model.transform(GOOD), in_turn.transform(GOOD))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("estimator", [partial(KCKPCA, random_state=0), CCIPCA])
def test_lazy_rows_may_call_the_model_that_they_are_for(estimator, method):
    X = normal(900, 3)
    model, twin = (estimator(2).partial_fit(X) for _ in range(2))

    def smoothed(rows):
        return model.inverse_transform(copy.copy(model).transform(rows))

    lazy = da.from_array(X, (300, 3)).map_blocks(smoothed, meta=np.empty((0, 3)))
    writer = Thread(target=getattr(model, method), args=(lazy,), daemon=True)
    writer.start()
    writer.join(60)
    assert not writer.is_alive()
    getattr(twin, method)(twin.inverse_transform(twin.transform(X)))
    assert_allclose(model.transform(X), twin.transform(X), atol=1e-4)


@taking("landmarks")
def test_float32_stays_after_a_fit():
    X = normal(5000, 2).astype(np.float32)
    model = KCKPCA(random_state=0).fit(X)
    assert model.n_landmarks_ < 500
    assert model.partial_fit(X).eigenvalues_.dtype == np.float32


@pytest.mark.parametrize("estimator", [KCKPCA, CCIPCA])
def test_threads_lose_no_rows(estimator):
    X, model = normal(24_000, 3), estimator(2)

    def add_and_read(batch):
        return np.isfinite(model.partial_fit(batch).transform(batch)).all()

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(add_and_read, np.split(X, 24)))
    assert model.n_samples_seen_ == len(X)
    assert_allclose(model.transform(X).mean(axis=0), 0, atol=1e-5)


def test_frames_keep_their_names():
    frame = pd.DataFrame(GOOD, columns=["a", "b"])
    model = KCKPCA(random_state=0).set_output(transform="pandas").partial_fit(frame)
    assert list(model.transform(frame).columns) == ["kckpca0", "kckpca1"]
    with pytest.raises(ValueError, match="feature names"):
        model.partial_fit(frame[["b", "a"]])
