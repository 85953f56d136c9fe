"""Memory maps, streams and Dask: each against our own fit in memory."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.common import cluster, n_chunks, peak_bytes, streamed, true_error
from benchmarks.data import Rows, write_patches
from sklearn.base import BaseEstimator, clone

from kcpca import KCKPCA, KernelKMeans
from peers.harness import Contest, Peer, races
from peers.judges import TOL, close, on

MOST_READS = 3  # the target for how often a fit computes a chunk
PCA, MEANS = KCKPCA(10, random_state=0), KernelKMeans(10, random_state=0)


def against_memory(
    ours: Any, X: np.ndarray, model: BaseEstimator, remark: Callable[[], str] = str
) -> Contest:
    """The two fits must describe some of the rows equally well."""
    some = X[:: 1 + len(X) // 10_000]
    judge = on(lambda fitted: fitted.score(some), close(5 * TOL))
    return Contest(ours, [Peer("in memory", partial(clone(model).fit, X))], judge, remark)


@contextmanager
def on_disk(rows: Rows) -> Iterator[Contest]:
    # Windows cannot remove a file while the caller still has it mapped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        X, model = write_patches(Path(folder, "rows.npy"), rows.n_rows, rows.dtype), clone(PCA)
        held = X.astype(np.float32, subok=False)

        def remark() -> str:
            megabytes = peak_bytes(partial(model.fit, X)) / 1e6
            error = true_error(held, model.transform(held), 2000, gamma=model.gamma_)
            return f"{megabytes:.0f} MB allocated; error {error:.1e}"

        yield against_memory(partial(model.fit, X), held, model, remark)


def stream(rows: Rows, order: str, kernel: str) -> Contest:
    X = rows.load()
    X = X[np.argsort(X.sum(axis=1))] if order == "sorted" else X

    def remark() -> str:
        model = streamed(X, kernel=kernel)
        error = true_error(X, model.transform(X), 5000, kernel=kernel, gamma=model.gamma_)
        megabytes = len(pickle.dumps(model)) / 1e6
        errors = f"error {error:.1e}, reported {model.approximation_error_:.1e}"
        return f"{errors}; pickle {megabytes:.0f} MB"

    whole = clone(PCA).set_params(kernel=kernel)
    return against_memory(partial(streamed, X, kernel=kernel), X, whole, remark)


@contextmanager
def on_workers(model: BaseEstimator, rows: Rows) -> Iterator[Contest]:
    X = rows.load()
    with cluster(X) as held:
        yield against_memory(partial(clone(model).fit, held), X, model)


def counting_reads(source: Any, X: np.ndarray, reads: list[int]) -> Contest:
    """The source appends to `reads` the number of rows in each read."""
    ours = partial(clone(PCA).fit, source)

    def remark() -> str:
        reads.clear()
        ours()
        each = sum(reads) / len(X)
        missed = " **missed**" * (each > MOST_READS)
        return f"a row is read {each:.2g} times, against a target of {MOST_READS}{missed}"

    return against_memory(ours, X, PCA, remark)


def lazy(rows: Rows) -> Contest:
    """Chunks that are computed whenever they are read."""
    import dask.array as da

    X, reads = rows.load(), []
    chunks = da.from_array(X, (len(X) // n_chunks(X), -1), name=False)
    chunks = chunks.map_blocks(lambda chunk: reads.append(len(chunk)) or chunk, meta=X[:0])
    return counting_reads(chunks, X, reads)


@contextmanager
def in_hdf5(rows: Rows) -> Iterator[Contest]:
    import h5py

    X, reads = rows.load(), []

    class Counted(h5py.Dataset):
        def __getitem__(self, key: Any) -> np.ndarray:
            values = super().__getitem__(key)
            reads.append(values.size // X.shape[1])
            return values

    with tempfile.TemporaryDirectory() as folder, h5py.File(Path(folder, "rows.h5"), "w") as file:
        yield counting_reads(Counted(file.create_dataset("X", data=X).id), X, reads)


FILES = {Rows("patches", 50_000_000, 16, dtype): 0.9 for dtype in ("float32", "uint8")}
STREAM = {Rows("patches", 2_000_000, 16, seed=3): 0.33}
HELD = {Rows("patches", 10_000_000, 16, "float32", seed=3): 0.5}
COUNTED = {Rows("patches", 2_000_000, 16, "float32"): None}

GROUPS = {
    "disk": races("KCKPCA.fit, a file", on_disk, FILES),
    "stream": races(
        "KCKPCA.partial_fit", stream, STREAM, order=["shuffled", "sorted"], kernel=["rbf", "poly"]
    ),
    "dask": [
        *races("KCKPCA.fit, Dask", partial(on_workers, PCA), HELD),
        *races("KernelKMeans.fit, Dask", partial(on_workers, MEANS), HELD),
    ],
    "kckpca-reads": [
        *races("KCKPCA.fit, lazy Dask", lazy, COUNTED),
        *races("KCKPCA.fit, HDF5", in_hdf5, COUNTED),
    ],
}
