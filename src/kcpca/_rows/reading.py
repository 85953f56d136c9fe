"""Opens what a user passes, and does the one-pass jobs on it, whether it is in chunks or not."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kcpca import _checks
from kcpca._rows.block import add_fields, block_rows
from kcpca._rows.chunks import ArrayChunks, Chunk, Chunks
from kcpca._typing import Array, Matrix, Points


def open_rows(X: Any, n_jobs: int | None, kernel: Any = None) -> Matrix | Chunks:
    """Checked rows; or of Dask's rows, or an array of more than a block, its unchecked chunks."""
    X = X if type(X) is np.ndarray else _checks.unlabelled(X)
    if isinstance(X, np.ndarray) or _checks.is_stored(X):
        is_matrix = X.ndim == 2 and X.size and X.dtype.kind in "biuf"
        if is_matrix and X.shape[0] > block_rows(X.shape[1]):
            # A user's function need not be safe to call from several threads.
            return ArrayChunks(X, 1 if callable(kernel) else n_jobs)
    elif _checks.is_dask(X):
        from kcpca._rows.dask_chunks import DaskChunks

        return DaskChunks(X, n_jobs)
    return _checks.check_points(X)


def map_rows(
    points: Points | Chunks, function: Callable[[Any], Array], dtype: Any, *width: int
) -> Array:
    """A result for each row, which is lazy if they are."""
    return points.map(function, dtype, *width) if isinstance(points, Chunks) else function(points)


def sum_rows(
    points: Points | Chunks, function: Callable[[Any], Array], sample_weight: Any
) -> tuple[float, float]:
    """The weighted sum of a number for each row, and the sum of the weights."""

    def add_up(values: Points, weights: Array | None) -> tuple[float, float]:
        weights = np.ones(values.shape[0]) if weights is None else weights
        return float(weights @ function(values)), float(weights.sum())

    def add_up_chunk(chunk: Chunk, _: None) -> tuple[float, float]:
        return add_up(*chunk.checked()) if chunk.values.shape[0] else (0, 0)

    if not isinstance(points, Chunks):
        return add_up(points, _checks.check_weights(sample_weight, points.shape[0]))
    chunks = points.weighted(sample_weight)
    total, weight = chunks.fold(add_up_chunk, dict.fromkeys(range(chunks.n_chunks)), add_fields)
    _checks.check_any_weight(weight, sample_weight)
    return total, weight


def each_chunk(
    points: Matrix | Chunks, sample_weight: Any = None
) -> Iterator[tuple[Matrix, Array | None]]:
    """Checked rows and their weights, in order and in this process. Those may all be zero."""
    if not isinstance(points, Chunks):
        weights = _checks.check_weight_shape(sample_weight, points.shape[0])
        yield points, _checks.check_weight_values(weights)
        return
    chunks, n_rows = points.weighted(sample_weight), 0
    for chunk in map(chunks.fetch, range(chunks.n_chunks)):
        n_rows += chunk.values.shape[0]
        if chunk.values.shape[0]:
            yield chunk.checked()
    _checks.check_any_weight(n_rows, None)
