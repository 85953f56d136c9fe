"""Dask arrays, on the local scheduler and on a cluster of processes."""

import itertools
import os
import pickle
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import sklearn
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from reference import normal, sampled_error
from routes import forced_to, taking
from sklearn.base import clone

from kcpca import CCIPCA, KCKPCA, KernelKMeans
from kcpca._parallel import openmp

pytestmark = pytest.mark.usefixtures("landmarks_for_few_rows")

X = normal(40_000, 4) * [3, 2, 1, 0.5] + 5 * (np.arange(40_000) % 3)[:, None]
MODELS = [KCKPCA(4, random_state=0), KernelKMeans(3, random_state=0)]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def filtered(values):
    """With chunks of unknown sizes, of which one is empty."""
    padded = np.concatenate([values[:5000], values[:7000], values[5000:]])
    is_wanted = ~np.isin(np.arange(len(padded)), np.arange(5000, 12_000))
    return da.from_array(padded, (5000, *values.shape[1:]))[da.from_array(is_wanted, 5000)]


FORMS = {
    "uneven": lambda X: da.from_array(X, ((1, 25_000, 0, 14_999), 4)),
    "cut columns": lambda X: da.from_array(X, (2000, 3)),
    "unknown rows": filtered,
    "unknown columns": lambda X: da.from_array(X, 9000)[:, da.ones(4, dtype=bool)],
}


def refuse_to_compute():
    return dask.config.set(scheduler=lambda *_, **__: pytest.fail("It was computed."))


@each_model
@pytest.mark.parametrize("form", FORMS)
def test_any_chunks_give_the_result_of_the_array(model, form):
    expected = clone(model).fit(X)
    rows, model = FORMS[form](X), clone(model)
    assert_allclose(model.fit_transform(rows).compute(), expected.transform(X), atol=1e-4)
    assert model.score(rows) == pytest.approx(expected.score(X), rel=1e-5)


@each_model
@pytest.mark.parametrize("lazy_rows", ["uneven", "unknown rows"])
@pytest.mark.parametrize("lazy_weights", [np.asarray, lambda w: da.from_array(w, 7000), filtered])
def test_weights(model, lazy_rows, lazy_weights):
    weights = np.arange(len(X)) % 4 * (np.arange(len(X)) > 9000)
    expected = clone(model).fit(X, sample_weight=weights).transform(X)
    model = clone(model).fit(FORMS[lazy_rows](X), sample_weight=lazy_weights(weights))
    assert_allclose(model.transform(X), expected, atol=1e-4)


@pytest.mark.parametrize("form", ["int16", "float32", "sparse", "few"])
@forced_to("landmarks")
def test_other_chunks(form):
    values = np.round(X * (X > 0))[: 300 if form == "few" else None]
    values = values.astype(form) if form in ("int16", "float32") else values
    rows = da.from_array(values, (len(values) // 3, 4))
    rows = rows.map_blocks(scipy.sparse.csr_array) if form == "sparse" else rows
    model = KCKPCA(3, random_state=0)
    scores = model.fit_transform(rows)
    assert scores.dtype == (np.float32 if form == "float32" else np.float64)
    assert sampled_error(values, scores.compute(), gamma=model.gamma_) <= model.tol


@taking("landmarks")
def test_results_for_each_row_are_lazy():
    rows = filtered(X)
    components, clusters = (clone(model).fit(rows) for model in MODELS)
    with refuse_to_compute():
        scores = components.transform(rows)
        results = [scores, components.score_samples(rows), components.inverse_transform(scores)]
        results += [clusters.labels_, clusters.predict(rows), clusters.transform(rows)]
    expected = [scores := components.transform(X), components.score_samples(X)]
    expected += [components.inverse_transform(scores), *[clusters.predict(X)] * 2]
    for result, plain in zip(results, [*expected, clusters.transform(X)], strict=True):
        assert isinstance(result, da.Array)
        assert result.shape[1:] == plain.shape[1:]
        assert_allclose(result.compute(), plain, atol=1e-4, strict=True)


@each_model
def test_a_fit_gathers_nothing_for_each_row(model):
    def gathered_bytes(n_rows):
        results = []

        def scheduler(*arguments, **settings):
            results.append(dask.get(*arguments, **settings))
            return results[-1]

        with dask.config.set(scheduler=scheduler):
            clone(model).fit(da.random.default_rng(0).random((n_rows, 2), chunks=(100_000, 2)))
        return len(pickle.dumps(results))

    assert gathered_bytes(800_000) - gathered_bytes(200_000) < 60_000


def test_a_pickle_holds_no_lazy_labels():
    model = KernelKMeans(3, random_state=0).fit(filtered(X))
    with refuse_to_compute():
        stored = pickle.dumps(model)
    assert b"dask" not in stored
    assert_array_equal(pickle.loads(stored).predict(X), model.labels_.compute())


@each_model
@pytest.mark.parametrize("method", ["transform", "fit_transform"])
def test_frame_output_is_refused_at_once(model, method):
    fitted, rows = clone(model).fit(X[:99]), da.from_array(X)
    with refuse_to_compute():
        with (
            sklearn.config_context(transform_output="polars"),
            pytest.raises(ValueError, match="gather"),
        ):
            getattr(fitted, method)(rows)
        with pytest.raises(ValueError, match="gather"):
            getattr(fitted.set_output(transform="pandas"), method)(rows)


@each_model
@pytest.mark.parametrize(
    ("rows", "settings", "weights", "cause"),
    [
        (da.from_array(np.vstack([X[:99], [[np.nan] * 4]]), 10), {}, None, "NaN"),
        (da.ones(9), {}, None, "shape"),
        (da.ones((9, 2), dtype=complex), {}, None, "complex"),
        (da.ones((9, 2))[da.zeros(9, dtype=bool)], {}, None, "no rows"),
        (da.eye(9), {"kernel": "precomputed"}, None, "precomputed"),
        (da.eye(9), {}, da.ones(8), "sample_weight"),
        (da.eye(9), {}, da.zeros(9), "zero"),
        (da.eye(9), {}, -da.ones(9), "negative"),
    ],
)
def test_bad_input_is_named(model, rows, settings, weights, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        clone(model).set_params(**settings).fit(rows, sample_weight=weights)


def test_chunks_that_change_between_passes():
    lengths = itertools.count(9000)
    rows = da.from_array(X, (20_000, 4)).map_blocks(lambda c: c[: next(lengths)], meta=X[:0])
    with pytest.raises(ValueError, match="changed between"):
        KCKPCA().fit(rows)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_task_takes_one_thread_unless_told(n_jobs):
    seen, allowed = set(), openmp.allowed_threads(n_jobs)

    def kernel(x, y):
        seen.add(openmp.allowed_threads(n_jobs))
        return x @ y

    model = KCKPCA(kernel=kernel, n_jobs=n_jobs).fit(X[:9])
    seen.clear()
    model.transform(da.from_array(X[:9], 3)).compute(scheduler="synchronous")
    assert seen == {1 if n_jobs is None else allowed}
    assert openmp.allowed_threads(n_jobs) == allowed


@pytest.mark.parametrize("model", [KCKPCA(random_state=0), CCIPCA()], ids=repr)
def test_a_stream_takes_the_chunks_in_turn(model):
    result = clone(model).partial_fit(filtered(X)).transform(filtered(X)).compute()
    assert_allclose(result, clone(model).partial_fit(X).transform(X), atol=1e-4)


@pytest.fixture(scope="module")
def client():
    with (
        mock.patch.dict(os.environ),  # a cluster leaves OMP_NUM_THREADS=1 there
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with client.as_current(), dask.config.set(scheduler="distributed"):
        yield client


@taking("landmarks")
def test_a_cluster_meets_tol(on_cluster):
    rows = filtered(X).persist()
    model = KCKPCA(4, random_state=0, verbose=True)
    assert sampled_error(X, model.fit_transform(rows).compute(), gamma=model.gamma_) <= model.tol
    labels = KernelKMeans(3, random_state=0).fit(rows).labels_.compute()
    assert_array_equal(labels, KernelKMeans(3, random_state=0).fit(X).labels_)


@taking("landmarks")
def test_a_killed_worker_changes_nothing(on_cluster, tmp_path):
    log, driver = tmp_path / "reads", os.getpid()

    def load(chunk, is_fatal):
        with log.open("ab", buffering=0) as reads:
            reads.write(b".")
            if is_fatal and reads.tell() == 12 and os.getpid() != driver:  # in the second pass
                os._exit(1)
        return chunk

    def fit(is_fatal):
        log.write_bytes(b"")
        rows = da.from_array(X, (5000, 4)).map_blocks(load, is_fatal, meta=X[:0])
        return KCKPCA(4, random_state=0).fit(rows).transform(X)

    expected, workers = fit(False), set(on_cluster.run(os.getpid).values())
    assert_array_equal(fit(True), expected)
    assert not workers <= set(on_cluster.run(os.getpid).values())


@pytest.mark.parametrize(
    ("model", "most"), [(MODELS[0], 3), (KCKPCA(2, kernel="poly"), 4)], ids=repr
)
@taking("landmarks")
def test_a_fit_computes_each_chunk_few_times(model, most):
    reads = itertools.count()

    def load(chunk):
        next(reads)
        return chunk

    rows = da.from_array(np.tile(X, (5, 1)), (20_000, 4)).map_blocks(load, meta=X[:0])
    clone(model).set_params(random_state=0).fit(rows)
    assert next(reads) <= most * rows.numblocks[0]


@pytest.mark.parametrize("form", ["uneven", "unknown rows"])
def test_exemplars_are_found_among_the_chunks(form):
    weights = np.arange(len(X)) % 4 * (np.arange(len(X)) > 9000)
    expected = clone(MODELS[1]).fit(X, sample_weight=weights)
    model = clone(MODELS[1]).fit(FORMS[form](X), sample_weight=weights)
    assert_array_equal(model.exemplar_indices_, expected.exemplar_indices_)
    assert_array_equal(model.exemplars_, X[model.exemplar_indices_])
