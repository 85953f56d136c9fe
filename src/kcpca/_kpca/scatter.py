"""The leading axes of sparse rows that are too wide for their covariance to be held."""

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np
import scipy.sparse

from kcpca._checks import check_memory, largest_entry
from kcpca._eigen import (
    Eigenpairs,
    Operator,
    all_eigenpairs,
    block_krylov,
    block_lanczos,
    column_norms,
)
from kcpca._engine import Engine, costs, precision, sparse_view
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array, Sparse

N_BLOCKS, MOST_RESTARTS, MOST_DENSE_ORDER = 4, 30, 64


class SparseScatter:
    """The rows' weighted sums of products about their mean, on the columns that are used.

    That is A' A, where A is the centred rows times the roots of their weights, over a unit.
    """

    def __init__(self, rows: Sparse, weights: Array, engine: Engine) -> None:
        self.engine, self.n_columns = engine, rows.shape[1]
        self.used, self._rows = _without_empty_columns(rows)
        self.order = min(self._rows.shape)
        self._unit = largest_entry(rows.data) or 1.0  # keeps the squares in range
        self._roots, self._total_weight = np.sqrt(weights)[:, None], float(weights.sum())
        self._n_jobs = engine.n_jobs if rows.nnz > 80_000 else 1

        def squares(some: slice) -> float:
            block = sparse_view(rows, some)
            scaled = block.data / self._unit * np.repeat(self._roots[some], np.diff(block.indptr))
            return float(scaled @ scaled)

        self._magnitude = sum(over_blocks(squares, len(weights), rows.nnz >> 16, self._n_jobs))
        self.mean = (weights / self._total_weight) @ self._rows
        self._mean = self.mean / self._unit
        with np.errstate(over="ignore"):
            spread = self._magnitude - self._total_weight * float(self._mean @ self._mean)
            self.trace = float(spread * np.float64(self._unit) ** 2)
        if not np.isfinite(self.trace):
            raise engine.kernel.not_finite_error()

    def leading(self, count: int, tol: float) -> Eigenpairs:
        """From A' A or from A A', whichever is smaller."""
        if len(self.used) == self.order:
            values, axes = self._solve(self._on_columns, count, tol)
        else:
            values, vectors = self._solve(self._on_rows, count, tol)
            axes = self._transposed_times(vectors)
            axes /= np.maximum(column_norms(axes), 1e-300)
        return Eigenpairs(values * self._unit**2, axes)

    def widened(self, points: Array) -> Array | Sparse:
        """With all the columns, and sparse if most of them are unused."""
        if self.n_columns <= 2 * len(self.used):
            whole = np.zeros((len(points), self.n_columns), order="F")
            whole[:, self.used] = points
            return whole
        starts = np.arange(len(points) + 1) * len(self.used)
        parts = points.ravel(), np.tile(self.used, len(points)), starts
        return scipy.sparse.csr_array(parts, (len(points), self.n_columns))

    def _size(self, largest: float) -> float:
        return abs(largest) + self._total_weight * float(self._mean @ self._mean)

    def _solve(self, apply: Callable[[Array], Array], count: int, tol: float) -> Eigenpairs:
        """By Lanczos; or if that cannot be sure, by block Krylov."""
        order = self.order
        if order <= MOST_DENSE_ORDER:  # most rows had no weight, or most columns are constant
            return all_eigenpairs(apply(np.eye(order))).first(count)
        n_bytes, job = costs.krylov_bytes(order, count), f"Finding {count:,} components"
        check_memory(n_bytes, job, "Set n_components to a lower count.")
        operator = Operator(apply, lambda largest: precision.FLOAT64_NOISE * self._size(largest))
        rng = np.random.default_rng(0)
        start = rng.standard_normal((order, 4 if count < 40 else 8))
        ritz = block_lanczos(operator, start, count, tol, self.engine.n_jobs, MOST_RESTARTS)
        if not ritz.is_converged:
            start = apply(rng.standard_normal((order, min(order, count + 3 + count // 4))))
            start += 1e-6 * rng.standard_normal(start.shape) * np.abs(start).max(initial=1e-100)
            start = np.linalg.qr(start)[0]  # which keeps every column, however low the rank
            ritz = block_krylov(operator, start, count, lambda values: tol * np.abs(values))
        return Eigenpairs(ritz.values[:count], ritz.vectors[:, :count])

    def _on_columns(self, V: Array) -> Array:
        return self._transposed_times(self._times(V))

    def _on_rows(self, V: Array) -> Array:
        return self._times(self._transposed_times(V))

    def _times(self, V: Array) -> Array:
        """A V."""
        self.engine.progress.start("scatter products", 1)
        product, offset = np.empty((len(self._roots), V.shape[1])), self._mean @ V
        V = np.divide(V, self._unit, order="C")

        def fill(some: slice) -> None:
            np.subtract(sparse_view(self._rows, some) @ V, offset, product[some])
            product[some] *= self._roots[some]

        list(over_blocks(fill, len(product), N_BLOCKS, self._n_jobs))
        return product

    def _transposed_times(self, V: Array) -> Array:
        """A' V."""

        def share(some: slice) -> Array:
            scaled = np.multiply(V[some], self._roots[some] / self._unit, order="C")
            return sparse_view(self._rows, some, is_transposed=True) @ scaled

        shares = over_blocks(share, len(V), N_BLOCKS, self._n_jobs)
        return reduce(iadd, shares) - np.outer(self._mean, self._roots.T @ V)


def _without_empty_columns(rows: Sparse) -> tuple[Array, Sparse]:
    """With the indices of the others. If all are empty, one stays."""
    used: Array
    columns: Array
    if not rows.nnz:
        return np.zeros(1, np.intp), rows[:, :1]
    if rows.shape[1] > 4 * rows.nnz:  # no room for a table of the columns
        used, columns = np.unique(rows.indices, return_inverse=True)
    else:
        is_used = np.zeros(rows.shape[1], bool)
        is_used[rows.indices] = True
        if len(used := np.flatnonzero(is_used)) == rows.shape[1]:
            return used, rows
        columns = (np.cumsum(is_used, dtype=rows.indices.dtype) - 1)[rows.indices]
    parts = rows.data, columns.astype(rows.indptr.dtype, copy=False), rows.indptr
    return used, scipy.sparse.csr_array(parts, (rows.shape[0], len(used)))
