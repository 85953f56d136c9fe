"""What the library owes to the program around it: its threads, its buffers, and its memory."""

import multiprocessing
import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from reference import dense_gram, normal
from test_process import python
from threadpoolctl import threadpool_info, threadpool_limits

import kcpca
from kcpca._parallel import openmp
from kcpca.pairwise import KernelOperator, gram, kernel_matmul, kneighbors

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
COUNT_THREADS = """if True:
    import os, numpy, threadpoolctl
    from kcpca import KCKPCA, SpectralEmbedding
    X, n_jobs = numpy.random.default_rng(0).random((30000, 4)), None
    {}
    before = len(os.listdir("/proc/self/task"))
    KCKPCA(n_jobs=n_jobs).fit(X).partial_fit(X).denoise(X)
    SpectralEmbedding(n_neighbors=9, n_jobs=n_jobs).fit(X[:5000])
    print(len(os.listdir("/proc/self/task")) - before)"""


@on_linux
@pytest.mark.skipif(openmp.allowed_threads() < 2, reason="It needs two threads.")
@pytest.mark.parametrize(
    ("limit", "environment"),
    [
        ("", {}),
        ("n_jobs = 1", {}),
        ("threadpoolctl.threadpool_limits(1)", {}),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}),
        ("", {"OMP_NUM_THREADS": "1"}),
        ("", {"LOKY_MAX_CPU_COUNT": "1"}),  # joblib reads it along with the cgroup's quota
    ],
)
def test_a_limit_of_one_starts_no_thread(limit, environment):
    started = int(python("-c", COUNT_THREADS.format(limit), **environment).stdout)
    assert (started == 0) == bool(limit or environment)


def test_overlapping_and_failing_calls_change_nothing():
    def call(number):
        model = kcpca.KCKPCA(kernel="poly", gamma=1e150 if number % 2 else 1)
        if number % 2:
            with pytest.raises(ValueError, match="overflows"):
                model.fit(normal(5000, 3))
        else:
            model.fit(normal(5000, 3))

    def state():
        return threadpool_info(), np.geterr(), dict(os.environ), openmp.allowed_threads()

    for limit in None, 1:
        with threadpool_limits(limit), ThreadPoolExecutor(4) as threads:
            before = state()
            list(threads.map(call, range(12)))
            assert state() == before


def test_a_spawned_process():
    X, model = normal(3000, 3), kcpca.KCKPCA(random_state=0)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_array_equal(pool.apply(model.fit, [X]).transform(X), model.fit(X).transform(X))


def test_the_import_loads_nothing_slow():
    loaded = python("-c", "import sys, kcpca; print(*sys.modules)").stdout.split()
    assert "kcpca" in loaded
    assert not {"numpy", "scipy", "sklearn", "joblib", "dask", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("form", ["dense", "sparse", "sparse linear", "precomputed", "callable"])
def test_out_takes_the_place_of_the_result(form, monkeypatch):
    for module in "strips", "products":
        monkeypatch.setattr(f"kcpca._engine.{module}.STRIP_VALUES", 20_000)
    n_rows = 400 if form == "callable" else 1000
    X = np.eye(n_rows) if form == "precomputed" else normal(n_rows, 3)
    X = scipy.sparse.csr_array(X) if "sparse" in form else X
    kernel = {"sparse linear": "linear", "precomputed": form, "callable": np.dot}.get(form, "rbf")
    out, V = np.empty((n_rows, n_rows)), normal(n_rows, n_rows)
    calls = [lambda: gram(X, kernel=kernel, out=out)]
    if form != "callable":
        calls.append(lambda: kernel_matmul(X, None, V, kernel=kernel, out=out))
    for call in calls:
        call()
        tracemalloc.start()
        result, peak = call(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert result is out
        assert peak < out.nbytes / 4


def spoiled(format, damage):
    matrix = scipy.sparse.csr_array(np.ones((12, 12))).asformat(format)
    damage(matrix)
    return matrix


MALFORMED = {
    "csr high": spoiled("csr", lambda m: m.indices.put(5, 10**6)),
    "csr negative": spoiled("csr", lambda m: m.indices.put(5, -1)),
    "csr pointers": spoiled("csr", lambda m: m.indptr.put(3, 10**6)),
    "csr ends at zero": spoiled("csr", lambda m: m.indptr.put([1, -1], [10**8, 0])),
    "csc ends below zero": spoiled("csc", lambda m: m.indptr.put(-1, -1)),
    "csr short": spoiled("csr", lambda m: setattr(m, "data", m.data[:3])),
    "csc": spoiled("csc", lambda m: m.indices.put(5, 12)),
    "bsr": spoiled("bsr", lambda m: m.indices.put(0, 99)),
    "coo high": spoiled("coo", lambda m: m.row.put(5, 10**9)),
    "coo negative": spoiled("coo", lambda m: m.col.put(5, -3)),
    "coo short": spoiled("coo", lambda m: setattr(m, "data", m.data[:3])),
    "lil high": spoiled("lil", lambda m: m.rows[2].__setitem__(0, 99)),
    "lil short": spoiled("lil", lambda m: m.data[2].pop()),
    "dia": spoiled("dia", lambda m: setattr(m, "offsets", m.offsets[:2])),
}
TAKERS = {
    "gram": gram,
    "Y": lambda S: gram(np.eye(12), S),
    "V": lambda S: kernel_matmul(np.eye(12), None, S),
    "operator": KernelOperator,
    "kneighbors": lambda S: kneighbors(S, n_neighbors=2),
    "KCKPCA": kcpca.KCKPCA().fit,
    "precomputed": kcpca.KernelPCA(kernel="precomputed").fit,
    "transform": kcpca.CCIPCA().fit(np.eye(12)).transform,
    "spectral_embedding": kcpca.manifold.spectral_embedding,
    "spectral_clustering": kcpca.cluster.spectral_clustering,
    "Isomap": kcpca.Isomap(metric="precomputed").fit,
    "lle": lambda S: kcpca.manifold.locally_linear_embedding(S, n_neighbors=3, n_components=1),
    "dimension": kcpca.manifold.intrinsic_dimension,
}


@pytest.mark.parametrize("taker", TAKERS)
def test_malformed_sparse_matrices_are_refused(taker):
    for matrix in MALFORMED.values():
        with pytest.raises(ValueError, match="malformed sparse"):
            TAKERS[taker](matrix)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear"])
def test_unsorted_and_repeated_indices_whatever_the_flags_say(kernel):
    matrix = scipy.sparse.csr_array(([1.0, 2, 3, 4, 5], [0, 1, 2, 0, 1], [0, 3, 5]))
    assert matrix.has_canonical_format
    matrix.indices[:] = [2, 0, 2, 1, 1]
    dense = np.array([[2, 0, 4], [0, 9, 0]])
    assert_allclose(gram(matrix, kernel=kernel), dense_gram(dense, dense, kernel))
    assert_array_equal(matrix.indices, [2, 0, 2, 1, 1])
