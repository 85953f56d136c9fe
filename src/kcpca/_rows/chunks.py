"""Rows that are never checked, converted or copied whole."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from kcpca import _checks
from kcpca._engine import sparse_view
from kcpca._parallel.threads import over_chunks
from kcpca._rows.block import block_rows
from kcpca._typing import Array, Matrix, Sparse


class Chunk(NamedTuple):
    """Some rows and their weights, as the user holds them."""

    values: Any
    weights: Any

    def checked(self) -> tuple[Matrix, Array | None]:
        return _checks.check_points(self.values), _checks.check_weight_values(self.weights)


class Chunks(ABC):
    """A matrix in `n_chunks` runs of rows, of which some may be empty."""

    is_remote: bool
    is_read_whole: bool  # whether a few rows cost as much as all of their chunk
    n_chunks: int

    def __init__(self, matrix: Any, n_jobs: int | None) -> None:
        self.matrix, self._n_jobs = matrix, n_jobs
        self.shape: tuple[Any, int] = matrix.shape  # the count of rows may be NaN
        self.dtype = _checks.float_type(matrix.dtype)

    @abstractmethod
    def weighted(self, sample_weight: Any) -> Self: ...

    @abstractmethod
    def firsts(self) -> Array:
        """The index of each chunk's first row, if the count of rows is known."""

    @abstractmethod
    def fetch(self, number: int) -> Chunk: ...

    @abstractmethod
    def fold[T](
        self,
        function: Callable[[Chunk, Any], T],
        arguments: Mapping[int, Any],
        merge: Callable[[T, T], T],
    ) -> T:
        """Calls the function on each chunk that has an argument, and merges the results in turn."""

    @abstractmethod
    def map(self, function: Callable[[Matrix], Array], dtype: Any, *width: int) -> Array:
        """The function's results for all the rows. It is given checked ones."""


class ArrayChunks(Chunks):
    """The chunks of an array in memory or on disk."""

    is_remote = False

    def __init__(self, matrix: Any, n_jobs: int | None) -> None:
        super().__init__(matrix, n_jobs)
        self._weights: Array | None = None
        self.n_chunks = -(-matrix.shape[0] // block_rows(matrix.shape[1]))
        self.is_read_whole = not isinstance(matrix, np.ndarray | DenseView)

    def weighted(self, sample_weight: Any) -> Self:
        chunks = copy.copy(self)
        chunks._weights = _checks.check_weight_shape(sample_weight, self.shape[0])
        return chunks

    def firsts(self) -> Array:
        return np.array([self._slice(number).start for number in range(self.n_chunks)])

    def fetch(self, number: int) -> Chunk:
        place = self._slice(number)
        return Chunk(self.matrix[place], None if self._weights is None else self._weights[place])

    def fold[T](
        self,
        function: Callable[[Chunk, Any], T],
        arguments: Mapping[int, Any],
        merge: Callable[[T, T], T],
    ) -> T:
        def work(number: int) -> T:
            return function(self.fetch(number), arguments[number])

        return reduce(merge, over_chunks(work, list(arguments), self._n_jobs))

    def map(self, function: Callable[[Matrix], Array], dtype: Any, *width: int) -> Array:
        n_bytes = self.shape[0] * np.prod(width) * np.dtype(dtype).itemsize
        _checks.check_memory(n_bytes, "The result", "Pass fewer rows at a time.")
        result = np.empty((self.shape[0], *width), dtype)

        def fill(chunk: Chunk, place: slice) -> None:
            result[place] = function(_checks.check_points(chunk.values))

        self.fold(fill, {i: self._slice(i) for i in range(self.n_chunks)}, lambda *_: None)
        return result

    def _slice(self, number: int) -> slice:
        n_rows = self.shape[0]
        return slice(n_rows * number // self.n_chunks, n_rows * (number + 1) // self.n_chunks)


class DenseView:
    """Sparse rows that are dense once they are taken."""

    def __init__(self, rows: Sparse) -> None:
        self.rows, self.shape, self.dtype = rows, rows.shape, rows.dtype

    def __getitem__(self, key: Any) -> Array:
        return (sparse_view(self.rows, key) if isinstance(key, slice) else self.rows[key]).toarray()
