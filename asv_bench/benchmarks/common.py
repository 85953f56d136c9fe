"""Data and measures that the benchmarks, the races and the accuracy sweep share."""

from contextlib import contextmanager
from functools import cache

import numpy as np
import scipy.sparse
from sklearn.datasets import load_sample_images, make_swiss_roll

from kcpca import KCKPCA
from kcpca.pairwise import KernelOperator

MOST_ROWS = 10**9  # the tests lower this, to run each benchmark once
PATCH_SHAPES = {2: (1, 2), 16: (4, 4), 36: (6, 6), 64: (8, 8), 256: (16, 16), 800: (25, 32)}


@cache
def _photographs() -> np.ndarray:
    return np.mean(load_sample_images().images, axis=3) / 255


def patches(n_rows: int, n_columns: int, dtype: str = "float64", seed: int = 0) -> np.ndarray:
    """Real rows of any count: grey patches of scikit-learn's two photographs, shuffled."""
    n_rows, photographs = min(n_rows, MOST_ROWS), _photographs()
    windows = np.lib.stride_tricks.sliding_window_view(
        photographs.astype(dtype), PATCH_SHAPES[n_columns], axis=(1, 2)
    )
    corners = np.random.default_rng(seed).integers(windows.shape[:3], size=(n_rows, 3))
    return windows[tuple(corners.T)].reshape(n_rows, n_columns)


def write_patches(path, n_rows: int, dtype: str) -> np.memmap:
    """A file of 16 columns, with grey levels from 0 to 255."""
    rows = np.lib.format.open_memmap(path, "w+", dtype, (min(n_rows, MOST_ROWS), 16))
    for seed, part in enumerate(np.array_split(rows, 1 + len(rows) // 2_000_000)):
        part[:] = 255 * patches(len(part), 16, "float32", seed)
    rows.flush()
    return np.load(path, mmap_mode="r")


def streamed(X: np.ndarray, kernel: str = "rbf") -> KCKPCA:
    """In batches of 10,000 rows, and then solved."""
    model = KCKPCA(10, kernel=kernel, random_state=0)
    for first in range(0, len(X), 10_000):
        model.partial_fit(X[first : first + 10_000])
    model.transform(X[:1])
    return model


@contextmanager
def cluster(X: np.ndarray):
    """The rows as a Dask array, held by two worker processes of one thread each."""
    import dask.array as da
    from distributed import Client, wait

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        parts = np.array_split(X, 20)
        held = zip(client.scatter(parts), parts, strict=True)
        rows = da.vstack([da.from_delayed(there, p.shape, p.dtype) for there, p in held]).persist()
        wait(rows)
        yield rows


def roll(n_rows: int, seed: int = 0) -> np.ndarray:
    return make_swiss_roll(min(n_rows, MOST_ROWS), noise=0.05, random_state=seed)[0]


def load_rows(path: str):
    """A .npy array, a .npz file with the rows under "X", or one with the parts of a CSR matrix."""
    stored = np.load(path)
    if isinstance(stored, np.ndarray):
        return stored.astype(float)
    if "X" in stored:
        return stored["X"].astype(float)
    parts = stored["data"].astype(float), stored["indices"], stored["indptr"]
    return scipy.sparse.csr_array(parts, shape=tuple(stored["shape"]))


def true_error(X, Z: np.ndarray, most_rows: int = 20_000, **kernel) -> float:
    """|Kc Z / diag(Z'Z) - Z| / |Z| in float64: in full, or above `most_rows`, on a fixed sample."""
    X, Z = X.astype(float), Z[:, Z.any(axis=0)].astype(float)
    if X.shape[0] <= most_rows:
        images, own = KernelOperator(X, center=True, **kernel) @ Z, Z
    else:
        some = np.random.default_rng(0).choice(len(Z), most_rows // 5, replace=False)
        images = KernelOperator(X[some], X, center=True, **kernel) @ Z
        own = Z[some] - Z[some].mean(axis=0)
    squares = (Z**2).sum(axis=0)
    return float(np.sqrt(((images / squares - own) ** 2).sum() / len(own) * len(Z) / squares.sum()))
