"""The library inside a process: instruction sets, imports, threads and forks."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import normal
from threadpoolctl import threadpool_info

from kcpca import KCKPCA, KernelPCA
from kcpca._loops import tiles

TESTS = Path(__file__).parents[1]
OTHER_SETS = [name for name in tiles.supported_instruction_sets() if name != tiles.INSTRUCTION_SET]


def python(*arguments, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)


def embed(seed):
    exact = KernelPCA(3, kernel="rbf").fit_transform(normal(900, 4, seed))
    return np.vstack([KCKPCA(3, random_state=seed).fit_transform(normal(30_000, 4)), exact])


@pytest.mark.parametrize("name", OTHER_SETS)
def test_other_instruction_sets(name):
    assert (
        f"set: {name}" in python("-c", "import kcpca; kcpca.show_config()", KCPCA_SIMD=name).stdout
    )
    run = python(
        "-m",
        "pytest",
        "-q",
        *[str(TESTS / folder) for folder in ("loops", "eigen", "neighbours/test_neighbours.py")],
        f"{TESTS / 'base' / 'test_saved_models.py'}::test_a_saved_model_opens_whole",
        KCPCA_SIMD=name,
    )
    assert run.returncode == 0, run.stdout


def test_an_unknown_instruction_set_is_named():
    assert "KCPCA_SIMD='mmx'" in python("-c", "import kcpca.pairwise", KCPCA_SIMD="mmx").stderr


def test_pairwise_loads_no_slow_module():
    code = "import sys, numpy, kcpca; kcpca.pairwise.gram(numpy.eye(2)); print(*sys.modules)"
    loaded = python("-c", code).stdout.split()
    assert "kcpca._kernels" in loaded
    unavoidable = python("-c", "import sys, scipy.sparse; print(*sys.modules)").stdout.split()
    assert not {"sklearn", "scipy.sparse.linalg"} & set(loaded) - set(unavoidable)


@pytest.mark.parametrize(
    ("statement", "wanted", "unwanted"),
    [
        (
            "from kcpca import CCIPCA",
            "kcpca.decomposition",
            {"kcpca._graph", "kcpca._kpca", "kcpca._stream"},
        ),
        ("import kcpca.cython_api", "kcpca.cython_api", {"scipy", "sklearn"}),
    ],
)
def test_an_import_loads_only_what_it_needs(statement, wanted, unwanted):
    loaded = python("-c", f"import sys; {statement}; print(*sys.modules)").stdout.split()
    assert wanted in loaded
    assert not unwanted & set(loaded)


@pytest.mark.skipif(sys.platform == "win32", reason="It forks.")
def test_a_fit_in_a_forked_child():
    code = """if True:
        import os, signal, numpy, kcpca
        X = numpy.random.default_rng(0).random((30000, 4))
        exact = kcpca.KernelPCA(2, kernel="rbf")
        embed = lambda: exact.fit_transform(kcpca.KCKPCA(random_state=0).fit_transform(X)[:900])
        graph = kcpca.SpectralClustering(3, affinity="nearest_neighbors", random_state=0)
        kernel_pca, embed = embed, lambda: numpy.append(kernel_pca(), graph.fit_predict(X[:5000]))
        first = embed()
        if not os.fork():
            signal.alarm(60)
            os._exit(0 if numpy.array_equal(embed(), first) else 1)
        print(os.wait()[1])"""
    assert python("-c", code).stdout == "0\n"


def test_fits_in_threads_and_workers():
    expected, pools = [embed(seed) for seed in range(4)], threadpool_info()
    with ThreadPoolExecutor(4) as threads:
        assert_array_equal(list(threads.map(embed, range(4))), expected)
    assert threadpool_info() == pools
    fit = joblib.delayed(KCKPCA(3, random_state=0).fit_transform)
    assert_array_equal(joblib.Parallel(2)([fit(normal(30_000, 4))])[0], expected[0][:30_000])
