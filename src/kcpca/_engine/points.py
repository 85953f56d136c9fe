"""What differs between the kinds of rows: dense, sparse, and those of a precomputed matrix."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from kcpca._engine.kernel import Kernel
from kcpca._typing import Array, GramRows, Matrix, Points, Sparse, is_dense


def row_blocks(n_rows: int, height: float) -> Iterator[slice]:
    step = max(int(height), 1)
    return (slice(first, first + step) for first in range(0, n_rows, step))


def each_block(points: Points, height: float) -> Iterator[tuple[slice, Points]]:
    """With its place. A block that is all the rows is the same object, and no copy."""
    for rows in row_blocks(points.shape[0], height):
        yield rows, points if height >= points.shape[0] else points[rows]


def sparse_view(rows: Sparse, some: slice, is_transposed: bool = False) -> Any:
    """Consecutive rows. SciPy would copy them, in a slice, a transpose or a constructor."""
    first, stop, step = some.indices(rows.shape[0])
    assert step == 1
    shape, starts = (stop - first, rows.shape[1]), rows.indptr[first : stop + 1]
    view = scipy.sparse.csc_array(shape[::-1]) if is_transposed else scipy.sparse.csr_array(shape)
    stored = slice(starts[0], starts[-1])
    view.data, view.indices = rows.data[stored], rows.indices[stored]
    view.indptr = starts - starts[0]
    return view


def stored_values_per_row(points: Points) -> float:
    if isinstance(points, GramRows):
        return 1
    return points.shape[1] if is_dense(points) else points.nnz / points.shape[0]


def as_matrix(points: Points) -> Matrix:
    """For work on the rows' own values, from which the estimators keep precomputed kernels."""
    assert not isinstance(points, GramRows)
    return points


def as_dense(points: Points) -> Array:
    """Not a copy, if they are dense already."""
    matrix = as_matrix(points)
    return matrix if is_dense(matrix) else matrix.toarray()


def dense_copy(points: Points) -> Array:
    """In float64, and in C order."""
    return np.array(as_dense(points), np.float64, order="C")


def own_copy(points: Points) -> Matrix:
    """Points for a model to keep: for a precomputed kernel, the indices of their columns."""
    if isinstance(points, GramRows):
        return points.index.copy()
    return np.array(points, order="C") if is_dense(points) else points.copy()


def stack[P: Points](blocks: Sequence[P]) -> P:
    """Sparse, if any of them is. Rows of a precomputed kernel must be of one matrix."""
    if isinstance(first := blocks[0], GramRows):
        index = np.concatenate([block.index for block in blocks])  # type: ignore[union-attr]
        return GramRows(first.matrix, index, first.dtype)  # type: ignore[return-value]
    matrices: list[Any] = list(map(as_matrix, blocks))
    if all(map(is_dense, matrices)):
        return np.concatenate(matrices)  # type: ignore[return-value]
    return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, matrices)), "csr")  # type: ignore[return-value]


def central_row(points: Points) -> Array:
    if is_dense(matrix := as_matrix(points)):
        return np.median(matrix, axis=0).astype(np.float64)
    # Only columns that are never zero can be far from it, and shifting those fills in nothing.
    columns, counts = np.unique(matrix.indices, return_counts=True)
    full, origin = columns[counts == matrix.shape[0]], np.zeros(matrix.shape[1])
    if len(full):
        origin[full] = np.median(matrix[:, full].toarray(), axis=0)
    return origin


def shifted(points: Points, origin: Array | None = None) -> Sparse:
    """Sparse and in float64, less an origin of which few entries are not zero."""
    rows: Any = as_matrix(points)
    if not (isinstance(rows, scipy.sparse.csr_array) and rows.dtype == np.float64):
        rows = scipy.sparse.csr_array(rows, dtype=np.float64)
    if origin is None or not origin.any():
        return rows
    ones = scipy.sparse.csr_array(np.ones((points.shape[0], 1)))
    return rows - ones @ scipy.sparse.csr_array(origin[None])


def features(kernel: Kernel, points: Points) -> Array:
    """Dense rows as the kernel sees them: shifted to its origin, or of unit length."""
    rows = dense_copy(points)
    if kernel.origin is not None:
        rows -= kernel.origin
    if kernel.name == "cosine":
        rows /= np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-308)  # against overflow
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        rows /= np.where(lengths, lengths, 1)[:, None]
    return rows


def sparse_features(kernel: Kernel, points: Points) -> Sparse:
    """As `features`, but sparse."""
    kernel.check_domain(points)
    rows = shifted(points, kernel.origin)
    if (scales := kernel.column_scales) is not None:
        values = rows.data * scales[rows.indices]
        return scipy.sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)
    if kernel.name != "cosine":
        return rows
    # hypot neither overflows nor underflows
    lengths = np.abs(np.hypot.reduceat(np.append(rows.data, 0), rows.indptr[:-1]))
    unit = rows.data / np.repeat(np.where(lengths, lengths, 1), np.diff(rows.indptr))
    return scipy.sparse.csr_array((unit, rows.indices, rows.indptr), rows.shape)


def cell_means(points: Array, labels: Array, weights: Array | None = None) -> Array:
    """For the labels that are used. Without weights, in the rows' precision."""
    sizes = np.bincount(labels, weights)
    shares = (
        (1 / sizes[labels]).astype(points.dtype) if weights is None else weights / sizes[labels]
    )
    memberships = shares, labels, np.arange(len(labels) + 1)
    return (scipy.sparse.csc_array(memberships, (len(sizes), len(labels))) @ points)[sizes > 0]
