"""Memory maps, and other arrays that are read a part at a time."""

import pickle
import threading
import time
import tracemalloc
from functools import partial
from importlib import import_module

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import centred, dense_gram, normal, true_error
from routes import taking
from sklearn.base import clone

import kcpca
from kcpca import CCIPCA, KCKPCA, KernelKMeans, KernelPCA, KernelPCAMonitor
from kcpca._engine import Engine, Kernel, Progress
from kcpca._parallel.threads import over_chunks

pytestmark = pytest.mark.usefixtures("landmarks_for_few_rows")

MODELS = [
    KCKPCA(3, random_state=0),
    KCKPCA(3, kernel="laplacian", gamma="median", n_landmarks=50, random_state=0),
    KernelKMeans(3, n_landmarks=40, random_state=0),
    KernelKMeans(3, random_state=0),
    CCIPCA(2),
]
ONE_BLOCK = {"random_state": 0, "n_jobs": 1}  # each thread holds one
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


@pytest.fixture
def small_samples(monkeypatch):
    """Samples stop growing at a size that the smaller of these files would not reach."""
    monkeypatch.setattr("kcpca._engine.costs.prefers_one_pass", lambda *_: False)


def mapped(folder, values):
    np.save(folder / "rows.npy", values)
    return np.load(folder / "rows.npy", mmap_mode="r")


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_blocks(monkeypatch):
    return lambda: monkeypatch.setattr(import_module("kcpca._rows.block"), "BLOCK_ROWS", 300)


@each_model
@pytest.mark.parametrize(
    "form", ["float64", "float32", "int16", ">i4", ">f8", "float16", "fortran"]
)
def test_parts_of_a_file_give_what_the_whole_array_gives(model, form, tmp_path, small_blocks):
    X = np.round(normal(2500, 3) * [40, 20, 10])
    stored = np.asfortranarray(X) if form == "fortran" else X.astype(form)
    X = X.astype(np.float32) if form == "float32" else X
    whole = clone(model).fit(X)
    expected = whole.transform(X)
    small_blocks()
    rows = mapped(tmp_path, stored)
    assert_allclose(clone(model).fit_transform(rows), expected, atol=1e-4, strict=True)
    assert_allclose(whole.transform(rows), expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("n_landmarks", ["auto", 100])
@taking("landmarks")
def test_weights_with_whole_parts_of_zeros(n_landmarks, tmp_path, small_blocks):
    X, weights = normal(2000, 2), np.random.default_rng(1).integers(3, size=2000)
    weights[:700] = 0
    small_blocks()
    model = KCKPCA(3, n_landmarks=n_landmarks, random_state=0)
    scores = model.fit_transform(mapped(tmp_path, X), sample_weight=weights)
    repeated = X.repeat(weights, axis=0)
    assert model.gamma_ == pytest.approx(1 / repeated.var(axis=0).sum())
    K = centred(dense_gram(repeated, repeated, gamma=model.gamma_))
    assert true_error(K, scores.repeat(weights, axis=0)) <= model.tol
    assert_allclose(model.explained_variance_, scores.repeat(weights, 0).var(0, ddof=1), rtol=1e-4)
    assert model.score(X, sample_weight=weights) == pytest.approx(model.score(repeated))


@pytest.mark.parametrize("model", MODELS[:-1], ids=repr)
def test_parts_give_the_same_bits_on_any_threads(model, small_blocks):
    small_blocks()
    X = normal(3500, 3)
    one, two = (clone(model).set_params(n_jobs=n_jobs).fit_transform(X) for n_jobs in (1, 2))
    assert_array_equal(one, two)


def test_a_fault_in_a_late_part_is_named_and_leaves_no_thread(small_blocks):
    small_blocks()
    X, before = normal(3500, 3), threading.active_count()
    X[-400, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        KCKPCA().fit(X)
    assert threading.active_count() <= before


def test_a_fault_in_one_part_stops_the_work_on_the_others():
    started = threading.Event()

    def work(number):
        if number == 0:
            started.wait(2)
            raise KeyError("the fault")
        started.set()
        for _ in range(10_000):
            time.sleep(0.001)
            Progress().advance(1)
        finished.append(number)

    finished = []
    with pytest.raises(KeyError, match="the fault"):
        list(over_chunks(work, [0, 1], 2))
    assert not finished


def test_a_callable_is_called_from_the_callers_thread_alone(small_blocks):
    callers = set()

    def kernel(x, y):
        callers.add(threading.get_ident())
        return x @ y

    small_blocks()
    X = normal(1300, 2)
    model = KernelKMeans(2, kernel=kernel, n_landmarks=4, random_state=0).fit(X)
    model.score(X)
    KernelPCAMonitor(KernelPCA(1, kernel=kernel)).fit(X[:10]).predict(X)
    assert callers == {threading.get_ident()}


def test_labels_for_each_row_follow_the_parts(small_blocks):
    X, weights = normal(2000, 2), np.arange(2000) % 3
    model = KernelKMeans(2, init=X[:, 0] > 0, n_landmarks=30, random_state=0)
    expected = clone(model).fit(X, sample_weight=weights).labels_
    small_blocks()
    assert_array_equal(model.fit(X, sample_weight=weights).labels_, expected)


@pytest.mark.parametrize(
    ("model", "bytes_per_row"),
    [(KCKPCA(**ONE_BLOCK), 0), (KernelKMeans(3, **ONE_BLOCK), 8), (CCIPCA(), 0)],
    ids=repr,
)
def test_memory_does_not_grow_with_the_file(model, bytes_per_row, tmp_path, small_samples):
    rows = mapped(tmp_path, (normal(1 << 20, 3) * 30).astype(np.int8))
    small, large = (peak_bytes(lambda n=n: model.fit(rows[:n])) for n in (1 << 17, 1 << 20))
    assert large - small < (bytes_per_row + 0.5) * len(rows)
    assert peak_bytes(lambda: model.transform(rows)) < (8 * model._n_features_out + 8) * len(rows)


@taking("landmarks")
def test_neither_a_fit_nor_its_pickle_keeps_anything_for_each_row(tmp_path, small_samples):
    rows, weights = mapped(tmp_path, normal(1 << 21, 2)), np.arange(1 << 21) % 4
    model = KCKPCA(**ONE_BLOCK)
    small, large = (
        peak_bytes(lambda n=n: model.fit(rows[:n], sample_weight=weights[:n]))
        for n in (1 << 19, 1 << 21)  # from where the holdout has its full size
    )
    assert large - small < len(rows) / 4
    assert len(pickle.dumps(model)) < len(rows)


@each_model
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_value_in_the_last_part(model, value, cause, tmp_path, small_blocks):
    X = normal(1000, 3)
    model = clone(model).fit(X)
    small_blocks()
    before, X[-1, 1] = model.transform(X[:9]), value
    file = mapped(tmp_path, X)
    for call in model.fit, model.transform:
        with pytest.raises(ValueError, match=cause):
            call(file)
    assert_array_equal(model.transform(X[:9]), before)


def test_an_exact_model_projects_a_file(tmp_path, small_blocks):
    X = np.round(normal(1000, 3) * 9)
    model = KernelPCA(3, kernel="rbf", gamma="variance")
    expected = model.fit_transform(X)
    small_blocks()
    assert_allclose(model.transform(mapped(tmp_path, X.astype(int))), expected, atol=1e-7)


MAPPED_MODELS = [
    *(model for model in MODELS if "laplacian" not in repr(model)),
    KernelPCA(2, kernel="rbf", fit_inverse_transform=True),
    KernelPCA(2),
    KernelPCAMonitor(random_state=0),
    kcpca.Isomap(n_neighbors=10),
    kcpca.LocalDiscriminantEmbedding(),
    kcpca.LocalityPreservingProjection(),
    kcpca.LocallyLinearEmbedding(n_neighbors=10),
    kcpca.NeighborhoodPreservingEmbedding(),
    kcpca.SpectralClustering(2, random_state=0),
    kcpca.SpectralEmbedding(),
    kcpca.SpectralEmbedding(affinity="rbf", n_landmarks=40, random_state=0),
]


@pytest.fixture
def tiles_only(monkeypatch):
    """Fails the test if dense rows take the way of sparse ones."""
    blocks = import_module("kcpca._engine.strips")
    monkeypatch.setattr(blocks, "SparseRows", lambda _: pytest.fail("The tiles were not used."))


@pytest.mark.parametrize("model", MAPPED_MODELS, ids=lambda model: type(model).__name__)
def test_a_mapped_model_runs_on_the_tiles(model, tmp_path, tiles_only):
    X, new = normal(150, 3), normal(20, 3, seed=1)
    model = clone(model).fit(X, X[:, 0] > 0)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    methods = ("transform", "predict", "score", "denoise", "statistics", "contributions")
    for method in filter(partial(hasattr, model), methods):
        assert_allclose(getattr(loaded, method)(new), getattr(model, method)(new), atol=1e-12)
    if isinstance(model, KCKPCA | CCIPCA) or getattr(model, "fit_inverse_transform", False):
        scores = model.transform(new)
        assert_allclose(loaded.inverse_transform(scores), model.inverse_transform(scores))
    if hasattr(model, "partial_fit"):
        assert_allclose(*(m.partial_fit(new).explained_variance_ for m in (loaded, model)))


def test_the_engine_takes_a_memory_map_as_an_array(tmp_path, tiles_only):
    X = normal(50, 3)
    engine, rows, K = Engine(Kernel("poly")), mapped(tmp_path, X), dense_gram(X, X, "poly", 1)
    assert_allclose(engine.gram(X, rows), K)
    assert_allclose(engine.matmul(rows, rows, rows), K @ X)
    assert_allclose(engine.diagonal(rows), K.diagonal())
