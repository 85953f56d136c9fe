"""The product between a row's image and a point in feature space, and its gradient."""

from collections.abc import Iterator

import numpy as np

from kcpca._checks import check_memory
from kcpca._engine import Engine, Kernel, as_dense, central_row, dot, row_blocks
from kcpca._typing import Array, Points

COEFFICIENT_VALUES = 1 << 21  # that are held at once


def has_gradient(kernel: Kernel) -> bool:
    """Whether `Overlap` takes it."""
    is_smooth_power = kernel.name == "poly" and kernel.degree >= 1 and kernel.coef0 >= 0
    return (kernel.name in ("rbf", "linear") or is_smooth_power) and kernel.column_gammas is None


class Overlap:
    """f(y) = sum_l g_l k(y, p_l), where each row y has its own coefficients g on the points p."""

    def __init__(self, engine: Engine, points: Points, directions: Array) -> None:
        """Each g will be a combination of the directions."""
        (count, n_features), kernel = points.shape, engine.kernel
        check_memory(
            16 * count * n_features, f"A dense copy of {count:,} rows", "Use fewer columns."
        )
        self.kernel = kernel = kernel._replace(drop_constant=False)
        self._directions = directions
        self.points = as_dense(points)

        self.origin = np.zeros(n_features) if kernel.origin is None else kernel.origin
        if kernel.name == "rbf":
            self.origin = central_row(self.points[:: 1 + count // 16])
        self._targets = np.ones((count, n_features + 1), order="F")
        self._targets[:, :-1] = self.points - self.origin
        if kernel.name == "poly":
            kernel = kernel._replace(degree=kernel.degree - 1)
        self._engine = engine._replace(kernel=kernel)

    def blocks(self, n_rows: int) -> Iterator[slice]:
        """Runs of rows whose coefficients may be held at once."""
        return row_blocks(n_rows, max(64, COEFFICIENT_VALUES // max(self.points.shape)))

    def coefficients(self, along: Array) -> Array:
        """g, as a column for each row, from its steps along the directions."""
        return dot(self._directions, along.T, self._engine.n_jobs)

    def at(self, rows: Array, coefficients: Array) -> tuple[Array, Array]:
        """f and its gradient."""
        kernel, shifted = self.kernel, rows - self.origin
        if kernel.name == "linear":
            gradients = dot(coefficients.T, self._targets[:, :-1], self._engine.n_jobs)
            return np.einsum("ij,ij->i", shifted, gradients), gradients
        sums = self._engine.matmul(rows, self.points, self._targets, factors=coefficients)
        pulls, totals = sums[:, :-1], sums[:, -1]
        if kernel.name == "rbf":
            return totals, 2 * kernel.gamma * (pulls - totals[:, None] * shifted)
        values = kernel.gamma * np.einsum("ij,ij->i", rows, pulls) + kernel.coef0 * totals
        return values, kernel.degree * kernel.gamma * pulls

    def own(self, rows: Array) -> tuple[Array, Array]:
        """k(y, y) and half its gradient."""
        kernel, shifted = self.kernel, rows - self.origin
        if kernel.name == "rbf":
            return np.ones(len(rows)), np.zeros((len(rows), 1))
        squares = np.einsum("ij,ij->i", shifted, shifted)
        if kernel.name == "linear":
            return squares, shifted
        lower = self._engine.diagonal(rows)
        slopes = kernel.degree * kernel.gamma * lower
        return lower * (kernel.gamma * squares + kernel.coef0), slopes[:, None] * rows
