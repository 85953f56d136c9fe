"""A short cut for sparse rows: K has a rank of three at most, but for pairs that share a column."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kcpca._engine import costs
from kcpca._engine.kernel import Kernel
from kcpca._engine.points import sparse_features
from kcpca._engine.sparse import SparseRows, product_beyond
from kcpca._typing import Array, Matrix, Sparse

if TYPE_CHECKING:
    from kcpca._engine.engine import Engine


class SharedColumns(NamedTuple):
    x: SparseRows
    y: SparseRows
    x_apart: Array  # [a, b] for each row: two that share no column have the value a a' + b + b'
    y_apart: Array
    cost: float  # of a product

    @classmethod
    def of(cls, engine: Engine, X: Matrix, Y: Matrix, width: int) -> SharedColumns | None:
        """Unless so many pairs share a column that it is quicker to make all the values."""
        kernel, n_pairs = engine.kernel, X.shape[0] * Y.shape[0]
        if not kernel.splits:
            return None
        x_rows = sparse_features(kernel, X)
        y_rows = x_rows if X is Y else sparse_features(kernel, Y)
        n_terms = shared_terms(x_rows, y_rows) / n_pairs
        if not costs.prefers_shared_columns(n_terms, width, X is Y):
            return None
        y = SparseRows(kernel, y_rows).indexed(costs.sparse_block_rows(n_terms, Y.shape[0]))
        x = y if X is Y else SparseRows(kernel, x_rows)
        cost = n_pairs * costs.shared_columns_cost(n_terms, width, X is Y)
        return cls(x, y, _apart(kernel, x), _apart(kernel, y), cost)

    def multiply(self, engine: Engine, V: Array) -> Array:
        x, y, x_apart, y_apart, _ = self
        skips, advance = engine.skips_diagonal, engine.progress.advance
        product = product_beyond(x, y, x_apart, y_apart, V, skips, engine.n_jobs, advance)
        (a, b), (y_a, y_b) = x_apart.T[:, :, None], y_apart.T[:, :, None]
        product += a * (_sums_of_others(y_a * V) if skips else y_a.T @ V)
        if b.any() or y_b.any():
            product += b * V.sum(axis=0, dtype=float) + y_b.T @ V - (2 * b * V if skips else 0)
        return product


def shared_terms(x: Sparse, y: Sparse) -> float:
    """About how many there are: one for each pair of rows and each column that both use."""
    length = min(x.shape[1], 2 * (x.nnz + y.nnz) + 50_000)
    counts = (np.bincount(rows.indices % length, minlength=length) for rows in (x, y))
    return float(np.dot(*(each.astype(float) for each in counts)))


def _apart(kernel: Kernel, rows: SparseRows) -> Array:
    apart = np.zeros((len(rows.sizes), 2))
    if kernel.sum == "tanimoto":
        apart[:, 0] = rows.sizes == 0
    elif kernel.decays:  # less 1, the value is (a + 1) (a' + 1) - 1
        apart[:, : 1 + kernel.drop_constant] = rows.mapped(-rows.sizes)[:, None]
    else:
        apart[:, 1] = rows.mapped(np.zeros(1)) / 2
    return apart


def _sums_of_others(terms: Array) -> Array:
    """For each row. To subtract its own term from the total could lose all the others."""
    before, after = np.zeros_like(terms), np.zeros_like(terms)
    np.cumsum(terms[:-1], axis=0, out=before[1:])
    np.cumsum(terms[:0:-1], axis=0, out=after[-2::-1])
    return before + after
