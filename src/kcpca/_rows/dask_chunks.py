"""The chunks of a Dask array or frame. This is the only module that imports Dask."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cached_property, partial, reduce
from typing import Any, Self

import cloudpickle
import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed

from kcpca import _checks
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.threads import one_engine_thread
from kcpca._rows.chunks import Chunk, Chunks
from kcpca._typing import Array, Matrix

MERGED_AT_ONCE = 16


class DaskChunks(Chunks):
    """A task takes one thread, since its scheduler already has one for each core, or `n_jobs`."""

    is_remote = is_read_whole = True

    def __init__(self, matrix: Any, n_jobs: int | None, weights: Any = None) -> None:
        matrix = _as_array(matrix, "X")
        if not isinstance(matrix, da.Array):
            raise TypeError(f"X is a Dask {type(matrix).__name__}, not a Dask array or frame.")
        if matrix.ndim != 2 or 0 in matrix.shape:
            raise ValueError(f"X must have rows and columns, but its shape is {matrix.shape}.")
        if matrix.dtype.kind not in "biufmMO":
            raise ValueError(f"X must hold real numbers, not {matrix.dtype}.")
        if math.isnan(matrix.shape[1]):
            matrix = matrix.copy().compute_chunk_sizes()
        super().__init__(matrix.rechunk({1: -1}), n_jobs)
        self.n_chunks, self._weights = matrix.numblocks[0], weights

    def weighted(self, sample_weight: Any) -> Self:
        if sample_weight is None:
            return self
        matrix, weights = self.matrix, _as_array(sample_weight, "sample_weight")
        is_lazy = isinstance(weights, da.Array) and weights.ndim == 1
        if is_lazy and math.isnan(weights.size):
            if weights.npartitions == self.n_chunks and math.isnan(self.shape[0]):
                return type(self)(matrix, self._n_jobs, weights)  # each task compares the lengths
            weights = weights.copy().compute_chunk_sizes()
        if math.isnan(self.shape[0]):
            matrix = matrix.copy().compute_chunk_sizes()
        if is_lazy:
            _checks.check_weight_shape(np.broadcast_to(0, weights.shape), len(matrix))
        else:
            weights = _checks.check_weight_shape(weights, len(matrix))
            weights = da.from_array(weights, matrix.chunks[:1], name=False)
        return type(self)(matrix, self._n_jobs, weights.rechunk(matrix.chunks[:1]))

    def firsts(self) -> Array:
        return np.cumsum([0, *self.matrix.chunks[0][:-1]])

    def fetch(self, number: int) -> Chunk:
        return _as_chunk(*compute(*self._pairs[number]))

    def fold[T](
        self,
        function: Callable[[Chunk, Any], T],
        arguments: Mapping[int, Any],
        merge: Callable[[T, T], T],
    ) -> T:
        work, merging = (delayed(_Work(each, self._n_jobs)) for each in (function, merge))
        results = [delayed(_on_chunk)(work, *self._pairs[i], arguments[i]) for i in arguments]
        while len(results) > 1:  # a fixed tree, so that no order of arrival changes the sums
            results = [
                delayed(_merge_all)(merging, results[first : first + MERGED_AT_ONCE])
                for first in range(0, len(results), MERGED_AT_ONCE)
            ]
        return results[0].compute()

    def map(self, function: Callable[[Matrix], Array], dtype: Any, *width: int) -> Array:
        work, none = delayed(_Work(function, self._n_jobs)), np.empty((0, *width), dtype)
        return da.map_blocks(
            partial(_map_chunk, none),
            self.matrix,
            work,
            chunks=(self.matrix.chunks[0], *width),
            drop_axis=[] if width else 1,
            meta=none,
        )

    @cached_property
    def _pairs(self) -> list[tuple[Any, Any]]:
        weights = [None] * self.n_chunks if self._weights is None else self._weights.to_delayed()
        return list(zip(self.matrix.to_delayed()[:, 0], weights, strict=True))


class _Work:
    """A function as a node of the graph, so that all it holds travels once to each worker."""

    def __init__(self, function: Callable[..., Any], n_jobs: int | None) -> None:
        self._function, self._n_jobs = function, n_jobs

    def run(self, *arguments: Any) -> Any:
        with one_blas_thread, one_engine_thread() if self._n_jobs is None else nullcontext():
            return self._function(*arguments)

    # In one piece: arrays that Dask sends by themselves may arrive unaligned.
    def __getstate__(self) -> bytes:
        return cloudpickle.dumps((self._function, self._n_jobs))

    def __setstate__(self, state: bytes) -> None:
        self._function, self._n_jobs = cloudpickle.loads(state)


def _as_array(values: Any, name: str) -> Any:
    """The array under an xarray, or that of a Dask frame or series. Nothing is computed."""
    if _checks.is_a(values, "dask.dataframe", "Series"):
        return _as_array(values.to_frame(), name)[:, 0]
    if not _checks.is_a(values, "dask.dataframe", "DataFrame"):
        return _checks.unlabelled(values)
    none = np.empty((0, len(values.columns)), _checks.float_type(_checks.given_type(values)))
    return values.map_partitions(partial(_partition_values, none, name), meta=none)


def _partition_values(none: Array, name: str, frame: Any) -> Matrix:
    return _checks.as_points(frame, name) if len(frame) else none


def _merge_all[T](work: _Work, results: list[T]) -> T:
    return reduce(work.run, results)


def _as_chunk(values: Any, weights: Any) -> Chunk:
    return Chunk(values, _checks.check_weight_shape(weights, values.shape[0]))


def _on_chunk(work: _Work, values: Any, weights: Any, argument: Any) -> Any:
    return work.run(_as_chunk(values, weights), argument)


def _map_chunk(none: Array, values: Any, work: _Work) -> Array:
    return work.run(_checks.check_points(values)) if values.shape[0] else none
