"""The races of memory maps, streams and Dask: each against a fit in memory."""

import pickle
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.common import cluster, patches, streamed, true_error, write_patches
from timing import Result, peak_megabytes, race

from kcpca import KCKPCA, KernelKMeans


def disk_races(_: dict) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        for dtype in "float32", "uint8":
            X = write_patches(Path(folder, "rows.npy"), 50_000_000, dtype)
            model, held = KCKPCA(10, random_state=0), X.astype(np.float32, subok=False)
            times = race(partial(model.fit, X), partial(model.fit, held), turns=1)
            megabytes = peak_megabytes(partial(model.fit, X))
            error = true_error(held, model.transform(held), 2000, gamma=model.gamma_)
            remark = f"{megabytes:.0f} MB allocated; error {error:.1e}"
            yield Result("KCKPCA.fit", f"file, 50,000,000 x 16, {dtype}", *times, 0.9, remark)


def stream_races(data: dict) -> Iterator[Result]:
    rng, sets = np.random.default_rng(0), {"patches": patches(2_000_000, 16, seed=3)}
    for name, rows in data.items():  # a longer stream of the same kind
        if isinstance(rows, np.ndarray) and rows.shape[1] <= 16:
            noise = 0.1 * rows.std() * rng.standard_normal((2_000_000, rows.shape[1]))
            sets[f"{name} with noise"] = rows[rng.integers(len(rows), size=len(noise))] + noise
    for name, shuffled in sets.items():
        for order, X in ("shuffled", shuffled), ("sorted", shuffled[np.argsort(shuffled.sum(1))]):
            for kernel in "rbf", "poly":
                whole, model = KCKPCA(10, kernel=kernel, random_state=0), streamed(X, kernel)
                times = race(partial(streamed, X, kernel), partial(whole.fit, X), turns=2)
                error = true_error(X, model.transform(X), 5000, kernel=kernel, gamma=model.gamma_)
                remark = (
                    f"error {error:.1e}, reported {model.approximation_error_:.1e}; "
                    f"pickle {len(pickle.dumps(model)) / 1e6:.0f} MB"
                )
                work = f"{name}, {order}, {kernel}, 2,000,000 x {X.shape[1]}"
                yield Result("KCKPCA.partial_fit", work, *times, 1 / 3, remark)


def dask_races(_: dict) -> Iterator[Result]:
    X = patches(10_000_000, 16, "float32", seed=3)
    with cluster(X) as rows:
        for model in KCKPCA(10, random_state=0), KernelKMeans(10, random_state=0):
            times = race(partial(model.fit, rows), partial(model.fit, X))
            yield Result(f"{type(model).__name__}.fit", "Dask, 10,000,000 x 16", *times, 0.5)
