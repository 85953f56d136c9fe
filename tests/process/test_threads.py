"""Threads beside other libraries, limits and programs. .ci/conda runs these too.

Most depend on the order of imports, and so each needs a process of its own.
"""

import os
import subprocess
import sys
from importlib.util import find_spec
from textwrap import dedent

import pytest
from test_process import python

from kcpca._loops import sweep
from kcpca._parallel import openmp

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc."),
    pytest.mark.skipif(openmp.allowed_threads() < 2, reason="It needs two threads."),
]
ALL = openmp.allowed_threads()
START = """
import os, numpy
from threadpoolctl import threadpool_info, threadpool_limits
X = numpy.random.default_rng(0).random((3000, 4))
def new_threads(job):
    before = set(os.listdir("/proc/self/task"))
    job()
    return [int(thread) for thread in set(os.listdir("/proc/self/task")) - before]
def limits(api):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == api}
"""


def run(*parts, **environment):
    result = python("-c", "\n".join(map(dedent, [START, *parts])), **environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def slow(case):
    is_wanted = "KCPCA_SLOW_TESTS" in os.environ
    return pytest.param(case, marks=pytest.mark.skipif(not is_wanted, reason=".ci/conda runs it."))


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"It needs {module}.")


# Any library on the runtime that kcpca links to will do. This one runs free(NULL) on two threads.
A_TEAM = f"""
    import ctypes
    path = {sweep.__file__!r}
    ctypes.CDLL(path).GOMP_parallel(ctypes.CDLL(None).free, None, 2, 0)"""
OTHER_LIBRARIES = """
    import lightgbm, sklearn.cluster
    lightgbm.train({"num_threads": 2, "verbose": -1}, lightgbm.Dataset(X, X[:, 0]), 2)
    sklearn.cluster.KMeans(2).fit(X)"""


@pytest.mark.parametrize(
    "others",
    [
        pytest.param(A_TEAM, id="a team"),
        pytest.param(OTHER_LIBRARIES, id="libraries", marks=needs("lightgbm")),
    ],
)
def test_a_fork_after_another_library_used_openmp(others):
    children = """
        import multiprocessing, signal, scipy.spatial, sklearn.base
        K = numpy.exp(-scipy.spatial.distance.cdist(X[:500], X[:500], "sqeuclidean"))
        def fit():
            signal.alarm(30)
            import kcpca
            values = kcpca.KernelPCA(kernel="rbf", gamma=1).fit(X[:500]).eigenvalues_
            is_right = numpy.isclose(values.sum(), 500 * (1 - K.mean()))
            os._exit(0 if is_right and kcpca._parallel.openmp.allowed_threads(2) == 1 else 1)
        for _ in "before the parent's import", "after it":
            if not os.fork():
                fit()
            print(os.wait()[1])
            child = multiprocessing.get_context("fork").Process(target=fit)
            child.start()
            child.join()
            print(child.exitcode)
            import kcpca"""
    assert run(others, children) == ["0"] * 4


@pytest.mark.parametrize("other", ["os", pytest.param("faiss", marks=needs("faiss"))])
def test_overlapping_fits_keep_their_threads_and_restore_each_limit(other):
    """The first fit to begin is the first to end. Some BLAS libraries have a limit per thread."""
    fits = """
        import threading, kcpca
        from concurrent.futures import ThreadPoolExecutor
        from kcpca._parallel.threads import interruptibly, over_blocks
        steps, seen = [threading.Event() for _ in range(3)], []
        def fit(began, may_end):
            def kernel(x, y):
                if not began.is_set():
                    allowed = kcpca._parallel.openmp.allowed_threads
                    seen.append((allowed(), interruptibly(allowed)))
                    began.set()
                    assert may_end.wait(60)
                    assert limits("blas") == interruptibly(limits, "blas") == {1}
                    assert list(over_blocks(lambda _: limits("blas"), 2, 2, 2)) == [{1}, {1}]
                return x @ y
            before = limits("openmp")
            kcpca.KernelPCA(1, kernel=kernel).fit(X[:5])
            assert limits("openmp") == before
        def second():
            assert steps[0].wait(60)
            fit(*steps[1:])
        kcpca.KernelPCA
        before = threadpool_info()
        with ThreadPoolExecutor(1) as thread:
            other = thread.submit(second)
            try:
                fit(*steps[:2])
            finally:
                steps[2].set()
            other.result()
        assert threadpool_info() == before
        print(*seen[0], *seen[1])"""
    assert run(f"import {other}", fits) == [str(ALL)] * 4


@pytest.mark.parametrize("imports", [slow("kcpca, sklearn"), "sklearn, kcpca"])
def test_bound_threads_take_all_the_cores(imports):
    work = """
        from kcpca._parallel.threads import over_blocks
        team = new_threads(lambda: kcpca.pairwise.gram(X))
        print(len(set.union(*map(os.sched_getaffinity, [0, *team]))) > 1)
        print(min(over_blocks(lambda _: len(os.sched_getaffinity(0)), 2, 2, None)) > 1)"""
    settings = {"OMP_PROC_BIND": "true", "OMP_NUM_THREADS": "2"}
    assert run(f"import {imports}", work, **settings) == ["True", "True"]


@pytest.mark.parametrize("first", ["kcpca", slow("sklearn")])
def test_a_local_cluster_takes_no_threads_away(first):
    """It puts OMP_NUM_THREADS=1 in our environment, for its workers to inherit."""
    work = """
        import distributed
        with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None):
            from kcpca._parallel.openmp import allowed_threads
            print(os.environ["OMP_NUM_THREADS"], allowed_threads())"""
    # LLVM's runtime reads the environment when it is first asked.
    assert run(f"import {first}; threadpool_info()", work) == ["1", str(ALL)]


@pytest.mark.parametrize("first", [slow("kcpca"), "sklearn"])
def test_a_limit_around_the_first_use(first):
    work = """
        with threadpool_limits(1):
            from kcpca import KernelPCA, Isomap, pairwise
            from kcpca._parallel import openmp
            from kcpca._parallel.blas import one_blas_thread
            from kcpca._parallel.threads import interruptibly
            print(len(new_threads(lambda: KernelPCA(2, kernel="rbf").fit(X[:900]))))
            with one_blas_thread, one_blas_thread.lifted_for(1e12, None):
                print(*limits("blas") | interruptibly(limits, "blas"))

            from kcpca._graph import geodesics
            paths, teams = geodesics.shortest_paths, []
            geodesics.LONG_EDGES = 0  # as for a large graph, whose paths are found on a new thread
            geodesics.shortest_paths = lambda *a: teams.append(new_threads(lambda: paths(*a)))
            Isomap(n_neighbors=9).fit(X[:400])
            print(max(map(len, teams)))
        print(openmp.allowed_threads())"""
    assert run(f"import {first}", work) == ["0", "1", "0", str(ALL)]


@pytest.mark.skipif(not os.path.exists("/proc/thread-self/schedstat"), reason="Linux must count.")
def test_a_crowded_team_gives_way():
    cores = sorted(os.sched_getaffinity(0))[:2]
    confine = f"import os; os.sched_setaffinity(0, {cores})"
    work = """
        from pathlib import Path
        from kcpca import pairwise
        from kcpca._parallel import crowding
        def ran(thread):
            return int(Path(f"/proc/self/task/{thread}/schedstat").read_text().split()[0])
        product = lambda: pairwise.kernel_matmul(X, None, X)
        (worker,), expected = new_threads(product), product()
        start = ran(os.getpid())
        while ran(os.getpid()) < start + 4e8:
            assert numpy.array_equal(product(), expected)
        print(ran(worker) / (ran(os.getpid()) - start), crowding.uncrowded(2, True))"""
    spin = [sys.executable, "-c", f"{confine}\nwhile True: pass"]
    rivals = [subprocess.Popen(spin) for _ in cores]
    try:
        workers_share, for_lapack = run(confine, work)
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert float(workers_share) < 0.6
    assert for_lapack == "1"
