"""Jobs and measures that the asv benchmarks and the races share."""

import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from sklearn.neighbors import NearestNeighbors

from kcpca import KCKPCA
from kcpca.pairwise import KernelOperator, kneighbors

from .data import Matrix

WORKERS_ARE_PROCESSES = True  # threads start sooner, for a small run


def streamed(X: np.ndarray, **kernel) -> KCKPCA:
    """In batches of 10,000 rows, and then solved."""
    model = KCKPCA(10, random_state=0, **kernel)
    for first in range(0, len(X), 10_000):
        model.partial_fit(X[first : first + 10_000])
    model.transform(X[:1])
    return model


def n_chunks(X: np.ndarray) -> int:
    """For Dask. A small run takes fewer, since each costs the scheduler the same."""
    return 20 if len(X) > 10_000 else 2


@contextmanager
def cluster(X: np.ndarray) -> Iterator:
    """The rows as a Dask array, held by two worker processes of one thread each."""
    import dask.array as da
    from distributed import Client, wait

    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(
        n_workers=2, threads_per_worker=1, processes=WORKERS_ARE_PROCESSES, **loopback
    ) as client:
        parts = np.array_split(X, n_chunks(X))
        held = zip(client.scatter(parts, hash=False), parts, strict=True)
        rows = da.vstack([da.from_delayed(there, p.shape, p.dtype) for there, p in held]).persist()
        wait(rows)
        yield rows


def peak_bytes(call: Callable[[], object]) -> int:
    """NumPy's peak. The engine adds a few megabytes a thread."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def true_error(X: Matrix, Z: np.ndarray, most_rows: int = 20_000, **kernel) -> float:
    """|Kc Z / diag(Z'Z) - Z| / |Z|: in full, or above `most_rows`, on a fifth as many fixed rows.

    The kernel's values have the precision of X.
    """
    Z = Z[:, Z.any(axis=0)].astype(X.dtype, copy=False)
    if X.shape[0] <= most_rows:
        images, own = KernelOperator(X, center=True, **kernel) @ Z, Z
    else:
        some = np.random.default_rng(0).choice(len(Z), most_rows // 5, replace=False)
        images = KernelOperator(X[some], X, center=True, **kernel) @ Z
        own = Z[some] - Z[some].mean(axis=0)
    squares = (Z**2).sum(axis=0, dtype=float)
    return float(np.sqrt(((images / squares - own) ** 2).sum() / len(own) * len(Z) / squares.sum()))


def lost_neighbours(X: np.ndarray, Z: np.ndarray, n_kept: int = 100) -> float:
    """The share of some rows' 10 nearest in X that are not among their `n_kept` nearest in Z."""
    before = kneighbors(X[:500], X, n_neighbors=10)[1]
    after = kneighbors(Z[:500], Z, n_neighbors=n_kept)[1]
    return 1 - float((before[:, :, None] == after[:, None]).any(axis=2).mean())


def recall_meter(X: np.ndarray, count: int, n_judged: int = 1000) -> Callable[[np.ndarray], float]:
    """Gives the share of the true neighbours in a search of X, by scikit-learn's brute force.

    Any that tie will do, and a row's own index does not count.
    """
    rows = np.random.default_rng(7).permutation(len(X))[:n_judged]
    search = NearestNeighbors(n_neighbors=count + 1, algorithm="brute").fit(X)

    def distances(indices: np.ndarray) -> np.ndarray:
        return np.linalg.norm(X[indices].astype(float) - X[rows, None], axis=2)

    farthest = distances(search.kneighbors(X[rows], return_distance=False)).max(axis=1)

    def recall(indices: np.ndarray) -> float:
        is_near = distances(indices[rows]) <= (1 + 1e-9) * farthest[:, None]
        is_near &= indices[rows] != rows[:, None]
        return np.minimum(is_near.sum(axis=1), count).mean() / count

    return recall
