"""Kernel values that have no tile: of sparse rows, precomputed matrices and callables.

They are made a strip of rows at a time, and the engine ends each strip as it would a tile.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from kcpca._checks import largest_entry
from kcpca._engine.kernel import Kernel
from kcpca._engine.points import (
    as_dense,
    as_matrix,
    each_block,
    features,
    row_blocks,
    sparse_features,
    stored_values_per_row,
)
from kcpca._engine.sparse import SparseRows, sparse_diagonal, sparse_gram
from kcpca._typing import Array, GramRows, Points, is_dense

STRIP_VALUES = 1 << 21
STRIP_WORK = 1 << 28  # multiplications in a sparse strip: Ctrl-C waits for these
STRIP_CALLS = 1 << 18


def submatrices(
    kernel: Kernel, X: Points, Y: Points, n_jobs: int | None, out: Array
) -> Iterator[tuple[tuple[Any, Any], Array]]:
    """Parts of K(X, Y) and their places. A callable sees each pair of X's own rows once."""
    if X is Y and kernel.takes_blocks:
        for rows in row_blocks(X.shape[0], STRIP_CALLS // X.shape[0]):
            rest = slice(rows.start, None)
            values = _call_on_blocks(kernel, X[rows], X[rest])
            yield from (((rows, rest), values), ((rest, rows), values.T))
    elif X is Y and kernel.name == "callable":
        xs = _each_row(kernel, X)
        for i, x in enumerate(xs):
            values = _call(kernel, ((x, y) for y in xs[i:]))
            yield from (((i, slice(i, None)), values), ((slice(i, None), i), values))
    else:
        for rows, values in strips(kernel, X, Y, n_jobs, out if out.itemsize == 8 else None):
            yield (rows, slice(None)), values


def strips(
    kernel: Kernel, X: Points, Y: Points, n_jobs: int | None, out: Array | None = None
) -> Iterator[tuple[slice, Array]]:
    """K(X, Y), from top to bottom. For a precomputed kernel, Y may be bare column indices.

    Given room for all of K in float64, it may make the strips there.
    """
    height = STRIP_VALUES // Y.shape[0]
    if isinstance(X, GramRows):
        columns = _as_slice(Y.index if isinstance(Y, GramRows) else as_dense(Y))
        is_view = isinstance(columns, slice) and isinstance(_as_slice(X.index), slice)
        for rows in row_blocks(
            X.shape[0], X.shape[0] if is_view and is_dense(X.matrix) else height
        ):
            yield rows, _gather(X.matrix, _as_slice(X.index[rows]), columns)
    elif kernel.name == "callable":
        is_whole = X is Y and height >= X.shape[0]  # and so half the calls
        for rows, block in each_block(X, X.shape[0] if is_whole else STRIP_CALLS // Y.shape[0]):
            yield rows, _called(kernel, block, Y)
    else:
        indexed = SparseRows(sparse_features(kernel, Y))
        height = min(height, int(STRIP_WORK / (1 + stored_values_per_row(Y) * Y.shape[0])))
        for rows, block in each_block(
            X, min(height, STRIP_VALUES / (1 + stored_values_per_row(X)))
        ):
            sparse_rows = SparseRows(sparse_features(kernel, block))
            values = np.empty((block.shape[0], Y.shape[0])) if out is None else out[rows]
            yield rows, sparse_gram(kernel, sparse_rows, indexed, n_jobs, values)


def diagonal(kernel: Kernel, X: Points) -> Array:
    if isinstance(X, GramRows):
        return np.asarray(X.matrix.diagonal()[X.index], np.float64)
    if kernel.takes_blocks:
        parts = [kernel.function.diag(x) for _, x in _dense_blocks(kernel, X)]
        return _block_values(kernel, np.concatenate(parts), X.shape[:1])
    if kernel.name == "callable":
        return _call(kernel, ((x, x) for x in _each_row(kernel, X)))
    return sparse_diagonal(kernel, SparseRows(sparse_features(kernel, X)))


def _as_slice(index: Array) -> slice | Array:
    is_run = index[-1] - index[0] == len(index) - 1 and (index[1:] > index[:-1]).all()
    return slice(index[0], index[-1] + 1) if is_run else index


def _gather(matrix: Any, rows: slice | Array, columns: slice | Array) -> Array:
    if not is_dense(matrix):
        return matrix[rows][:, columns].toarray()
    if isinstance(rows, slice) or isinstance(columns, slice):
        return matrix[rows, columns]
    return matrix[np.ix_(rows, columns)]


def _each_row(kernel: Kernel, points: Points) -> list[Any]:
    """In the type and the container that the user gave."""
    X: Any = as_matrix(points)
    if kernel.row_type in ("int64", "uint64") and largest_entry(X) >= 2**53:
        raise ValueError("Integers in X must be below 2**53 for a callable kernel.")
    if kernel.row_type != "float64":
        with np.errstate(invalid="ignore"):
            whole = X.astype(kernel.row_type)
        X = X if (whole != X).sum() else whole
    if is_dense(X):
        return list(X)
    X = scipy.sparse.csr_matrix(X) if kernel.has_matrix_rows else X
    return [X[i : i + 1] for i in range(X.shape[0])]


def _called(kernel: Kernel, X: Points, Y: Points) -> Array:
    """K(X, Y) for either kind of callable."""
    if X is not Y:
        return (_call_on_blocks if kernel.takes_blocks else _call_on_pairs)(kernel, X, Y)
    values = np.empty((X.shape[0], X.shape[0]))
    for place, part in submatrices(kernel, X, X, None, values):
        values[place] = part
    return values


def _dense_blocks(kernel: Kernel, X: Points) -> Iterator[tuple[slice, Array]]:
    for rows in row_blocks(X.shape[0], STRIP_VALUES // X.shape[1]):
        yield rows, features(kernel, X[rows])


def _call_on_blocks(kernel: Kernel, X: Points, Y: Points) -> Array:
    values = np.empty((X.shape[0], Y.shape[0]))
    for rows, x in _dense_blocks(kernel, X):
        for columns, y in _dense_blocks(kernel, Y):
            values[rows, columns] = _block_values(kernel, kernel.function(x, y), (len(x), len(y)))
    return values


def _block_values(kernel: Kernel, result: Any, shape: tuple[int, ...]) -> Array:
    values = np.asarray(result)
    if values.shape != shape or values.dtype.kind not in "biuf":
        raise TypeError(
            f"kernel={kernel.function!r} must give real numbers of shape {shape} here, not "
            f"{values.dtype} of shape {values.shape}."
        )
    return _finite(kernel, values)


def _call_on_pairs(kernel: Kernel, X: Points, Y: Points) -> Array:
    xs, ys = _each_row(kernel, X), _each_row(kernel, Y)
    return _call(kernel, ((x, y) for x in xs for y in ys)).reshape(len(xs), len(ys))


def _call(kernel: Kernel, pairs: Iterator[tuple[Any, Any]]) -> Array:
    results = [kernel.function(x, y) for x, y in pairs]
    values = np.asarray(results)
    if values.size != len(results) or values.dtype.kind not in "biuf":
        raise TypeError(
            "The function given as kernel must take two rows and return one real number, "
            f"not {results[0]!r}."
        )
    return _finite(kernel, values).reshape(-1)


def _finite(kernel: Kernel, values: Array) -> Array:
    if not np.isfinite(values).all():
        raise kernel.not_finite_error()
    return values.astype(np.float64, copy=False)
