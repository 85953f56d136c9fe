"""The types that pass through the library: the kinds of rows, and the records that are saved."""

from collections.abc import Callable
from typing import Any, TypeIs

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

type Seed = int | np.random.Generator | np.random.RandomState | None
type Gamma = float | ArrayLike | None  # an array has one for each column
type Array = NDArray[Any]
type Sparse = csr_array[Any, tuple[int, int]]  # in canonical form
type Matrix = Array | Sparse  # rows that hold their own values


class GramRows:
    """Some rows of a precomputed matrix. As Y, they stand for the columns of the same indices."""

    def __init__(self, matrix: Matrix, index: Array | None = None, dtype: Any = None) -> None:
        self.matrix, self.index = matrix, np.arange(matrix.shape[0]) if index is None else index
        self.shape = len(self.index), matrix.shape[1]
        self.dtype: np.dtype[Any] = matrix.dtype if dtype is None else dtype  # of the user's data

    def __getitem__(self, key: slice | Array) -> GramRows:
        return GramRows(self.matrix, self.index[key], self.dtype)


class StoredGram(GramRows):
    """All of a matrix that we made: it is exactly symmetric, so half of it need be read."""

    matrix: Array


type Points = Matrix | GramRows  # what a kernel takes


def is_dense(points: object) -> TypeIs[Array]:
    return isinstance(points, np.ndarray)


SAVED_FORMS: dict[type, tuple[str, list[str]]] = {}


def saved_as[T](kind: str, names: str) -> Callable[[type[T]], type[T]]:
    """Gives a NamedTuple its name in a pickle, and one for each of its fields, in order.

    These belong to the stored format, so they stay as they are when the code's names change.
    """

    def register(record: type[T]) -> type[T]:
        SAVED_FORMS[record] = kind, names.split()
        return record

    return register
