"""Checks that need much memory or many calls. Run by .ci/limits."""

import subprocess
import sys

import numpy as np
import psutil
import scipy.sparse

import kcpca
from kcpca.pairwise import gram, kernel_matmul, kneighbors

rng = np.random.default_rng(0)


def check_import() -> None:
    code = (
        "import numpy, time; t = time.perf_counter(); import kcpca; print(time.perf_counter() - t)"
    )
    seconds = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))
    print(f"import kcpca: {1e3 * seconds:.1f} ms beyond NumPy")


def check_flat_memory() -> None:
    X, process = rng.random((40, 5)), psutil.Process()
    model, monitor = kcpca.KCKPCA().fit(X), kcpca.KernelPCAMonitor().fit(X)
    clusters, sparse, long = (
        kcpca.KernelKMeans(2).fit(X),
        scipy.sparse.csr_array(X),
        rng.random((3000, 5)),
    )

    def overflow() -> None:
        try:
            gram(X * 1e200, kernel="poly")
        except ValueError:
            return
        raise AssertionError

    calls = {
        "gram": lambda: gram(X),
        "gram, failing": overflow,
        "gram, sparse": lambda: gram(sparse),
        "kernel_matmul": lambda: kernel_matmul(X[:2], long, long),
        "kneighbors": lambda: kneighbors(X, n_neighbors=3),
        "transform": lambda: model.transform(X),
        "predict": lambda: (clusters.predict(X), monitor.predict(X)),
    }
    for name, call in calls.items():
        sizes = []
        for count in 5000, 100_000:
            for _ in range(count):
                call()
            sizes.append(process.memory_info().rss)
        print(f"{name}: {(sizes[1] - sizes[0]) / 1e3:.0f} kB more after 100,000 calls", flush=True)
        assert sizes[1] - sizes[0] < 800_000  # 8 bytes a call


def check_long_results() -> None:
    """Each has more than 2^31 entries, and takes 9 GB."""
    X = rng.random((47_000, 20), np.float32)
    some = np.r_[0, rng.integers(len(X), size=50), -1]
    exact = np.exp(-((X[some, None].astype(float) - X) ** 2).mean(axis=2))
    for Y in None, X.copy():
        np.testing.assert_allclose(gram(X, Y)[some], exact, atol=1e-5)
    V = rng.random((3, 47_000), np.float32)
    np.testing.assert_allclose(kernel_matmul(X, X[:3], V)[some], exact[:, :3] @ V, atol=1e-5)
    print(f"gram and kernel_matmul are right with {len(X) ** 2:,} entries")


if __name__ == "__main__":
    check_import()
    check_flat_memory()
    check_long_results()
