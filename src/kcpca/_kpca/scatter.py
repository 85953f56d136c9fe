"""The leading axes of sparse rows that are too wide for their covariance to be held."""

import numpy as np
import scipy.sparse

from kcpca._checks import check_memory
from kcpca._eigen import Eigenpairs, Operator, block_krylov, block_lanczos
from kcpca._engine import Engine, costs, precision
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array, Sparse


class SparseScatter:
    """The rows' weighted sums of products about their mean, on the columns that are used."""

    def __init__(self, rows: Sparse, weights: Array, engine: Engine) -> None:
        self.engine, self.n_columns = engine, rows.shape[1]
        self.used, columns = _renumbered(rows.indices, self.n_columns)
        roots = np.repeat(np.sqrt(weights), np.diff(rows.indptr))
        self._unit = np.abs(rows.data).max(initial=0) or 1.0  # keeps the squares in range
        parts = rows.data / self._unit * roots, columns.astype(rows.indptr.dtype), rows.indptr
        scaled = scipy.sparse.csr_array(parts, (len(weights), len(self.used)))
        self._total_weight = float(weights.sum())
        self._mean = np.sqrt(weights) @ scaled / self._total_weight
        self._magnitude = float(scaled.data @ scaled.data)
        self._blocks = list(over_blocks(scaled.__getitem__, len(weights), 4, 1))
        self.mean = self._mean * self._unit
        with np.errstate(over="ignore"):
            self.trace = (
                self._magnitude - self._total_weight * self._mean @ self._mean
            ) * self._unit**2
        if not np.isfinite(self.trace):
            raise engine.kernel.not_finite_error()

    def leading(self, count: int, tol: float) -> Eigenpairs:
        """By Lanczos; or if that cannot be sure, by block Krylov."""
        order, rng = len(self.used), np.random.default_rng(0)
        n_bytes, job = costs.krylov_bytes(order, count), f"Finding {count:,} components"
        check_memory(n_bytes, job, "Set n_components to a lower count.")
        operator = Operator(
            self._apply, lambda largest: precision.FLOAT64_NOISE * self._size(largest)
        )
        start = rng.standard_normal((order, 4 if count < 40 else 8))
        ritz = block_lanczos(operator, start, count, tol, self.engine.n_jobs, patience=2)
        if not ritz.is_converged:
            start = self._apply(rng.standard_normal((order, min(order, count + 3 + count // 4))))
            start += 1e-6 * rng.standard_normal(start.shape) * np.abs(start).max(initial=1e-100)
            ritz = block_krylov(operator, start, count, lambda values: tol * np.abs(values))
        return Eigenpairs(ritz.values[:count] * self._unit**2, ritz.vectors[:, :count])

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

    def _apply(self, columns: Array) -> Array:
        self.engine.progress.start("scatter products", 1)
        columns, blocks = np.ascontiguousarray(columns), self._blocks

        def share(some: slice) -> Array:
            return (block := blocks[some.start]).T @ (block @ columns)

        n_jobs = self.engine.n_jobs if blocks[0].nnz > 20_000 else 1
        images = sum(over_blocks(share, len(blocks), len(blocks), n_jobs))
        return images - np.outer(self._total_weight * self._mean, self._mean @ columns)


def _renumbered(indices: Array, n_columns: int) -> tuple[Array, Array]:
    """As np.unique gives them with their inverse, but without a sort where there is room."""
    if n_columns > 4 * len(indices):
        return np.unique(indices, return_inverse=True)
    is_used = np.bincount(indices, minlength=n_columns) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[indices]
