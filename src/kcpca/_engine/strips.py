"""Kernel values that have no tile: of sparse rows, precomputed matrices and callables.

They are made a strip of rows at a time, and the engine ends each strip as it would a tile.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from kcpca._checks import largest_entry
from kcpca._engine import costs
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
from kcpca._engine.sparse import SparseRows, sparse_gram
from kcpca._typing import Array, GramRows, Points, is_dense

STRIP_VALUES = 1 << 21
STRIP_WORK = 1 << 28  # multiplications in a sparse strip: Ctrl-C waits for these
STRIP_CALLS = 1 << 18
DIAGONAL_ROWS = 64  # in the squares from which a function of blocks gives its diagonal


def submatrices(
    kernel: Kernel, X: Points, Y: Points, n_jobs: int | None, out: Array
) -> Iterator[tuple[tuple[Any, Any], Array]]:
    """Parts of K(X, Y) and their places. A callable sees each pair of X's own rows once."""
    in_place = out if out.itemsize == 8 else None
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
    elif X is Y and not isinstance(X, GramRows) and costs.prefers_mirroring(X):
        for rows, columns, values in _sparse_strips(kernel, X, X, n_jobs, in_place, True):
            yield from (((rows, columns), values), ((columns, rows), values.T))
    else:
        for rows, values in strips(kernel, X, Y, n_jobs, in_place):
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
        for rows, _, values in _sparse_strips(kernel, X, Y, n_jobs, out, False):
            yield rows, values


def _sparse_strips(
    kernel: Kernel, X: Points, Y: Points, n_jobs: int | None, out: Array | None, is_upper: bool
) -> Iterator[tuple[slice, slice, Array]]:
    """If they are upper, X is Y, and they leave out the blocks to the left of the diagonal."""
    n_y, n_stored = Y.shape[0], stored_values_per_row(Y)
    indexed = SparseRows(kernel, sparse_features(kernel, Y)).indexed(512 if is_upper else 8192)
    n_terms = min(n_stored, 10 * n_stored * stored_values_per_row(X) / X.shape[1])
    height = min(STRIP_VALUES / n_y, STRIP_WORK / (1 + n_terms * n_y))
    for rows, block in each_block(X, min(height, STRIP_VALUES / (1 + stored_values_per_row(X)))):
        first = rows.start // indexed.block_rows * indexed.block_rows * is_upper
        values = np.empty((block.shape[0], n_y - first)) if out is None else out[rows, first:]
        own = SparseRows(kernel, sparse_features(kernel, block))
        yield rows, slice(first, None), sparse_gram(own, indexed, first, n_jobs, values)


def diagonal(kernel: Kernel, X: Points) -> Array:
    if isinstance(X, GramRows):
        return np.asarray(X.matrix.diagonal()[X.index], np.float64)
    if kernel.is_object:
        parts = [kernel.function.diag(x) for _, x in _blocks_to_call(kernel, X)]
        return _block_values(kernel, np.concatenate(parts), X.shape[:1])
    if kernel.takes_blocks:
        squares = (_call_on_blocks(kernel, x, x) for _, x in each_block(X, DIAGONAL_ROWS))
        return np.concatenate([square.diagonal() for square in squares])
    if kernel.name == "callable":
        return _call(kernel, ((x, x) for x in _each_row(kernel, X)))
    rows = SparseRows(kernel, sparse_features(kernel, X))
    return rows.mapped(rows.sizes * (not kernel.distance_power))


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
    X = _as_given(kernel, points)
    return list(X) if is_dense(X) else [X[i : i + 1] for i in range(X.shape[0])]


def _as_given(kernel: Kernel, points: Points) -> Any:
    """In the type and the container that the user gave."""
    X: Any = as_matrix(points)
    if kernel.row_type in ("int64", "uint64") and largest_entry(X) >= 2**53:
        raise ValueError("Integers in X must be below 2**53 for a callable kernel.")
    if kernel.row_type != "float64":
        with np.errstate(invalid="ignore"):
            whole = X.astype(kernel.row_type)
        X = X if (whole != X).sum() else whole
    return scipy.sparse.csr_matrix(X) if kernel.has_matrix_rows and not is_dense(X) else X


def _called(kernel: Kernel, X: Points, Y: Points) -> Array:
    """K(X, Y) for either kind of callable."""
    if X is not Y:
        return (_call_on_blocks if kernel.takes_blocks else _call_on_pairs)(kernel, X, Y)
    values = np.empty((X.shape[0], X.shape[0]))
    for place, part in submatrices(kernel, X, X, None, values):
        values[place] = part
    return values


def _blocks_to_call(kernel: Kernel, X: Points) -> Iterator[tuple[slice, Any]]:
    """Copies, which a function may spoil. A kernel object takes only dense float64."""
    width = X.shape[1] if kernel.is_object else 1 + stored_values_per_row(X)
    for rows in row_blocks(X.shape[0], STRIP_VALUES / width):
        block = X[rows]
        yield rows, features(kernel, block) if kernel.is_object else _as_given(kernel, block).copy()


def _call_on_blocks(kernel: Kernel, X: Points, Y: Points) -> Array:
    values = np.empty((X.shape[0], Y.shape[0]))
    for columns, y in _blocks_to_call(kernel, Y):
        for rows, x in _blocks_to_call(kernel, X):
            shape = x.shape[0], y.shape[0]
            values[rows, columns] = _block_values(kernel, kernel.function(x, y), shape)
    return values


def _block_values(kernel: Kernel, result: Any, shape: tuple[int, ...]) -> Array:
    values = np.asarray(result.toarray() if scipy.sparse.issparse(result) else result)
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
