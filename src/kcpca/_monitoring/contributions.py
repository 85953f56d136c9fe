"""Shares a statistic out among the variables (after Alcala and Qin's reconstruction, 2009)."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, row_blocks
from kcpca._kpca import Overlap, has_gradient
from kcpca._monitoring.gauge import SPE, Gauge
from kcpca._typing import Array, saved_as

CURVATURE_ROWS = 8
MEAN_PULL = 3  # the multiple of |x|^2, over a statistic's usual value for each variable


@saved_as("blame", "curvatures pulls")
class Contributions(NamedTuple):
    """Correcting variable i alone would lower a statistic by gradient_i^2 / (2 curvature_i).

    Of two sensors that always agree, that treats both alike. So a small multiple of |x|^2 is
    added to the statistic, which prefers the correction that ends nearer to the mean.
    """

    curvatures: Array  # for each statistic and variable
    pulls: Array  # for each statistic

    @classmethod
    def of(cls, gauge: Gauge, rows: Array, usual: Array, n_jobs: int | None) -> Contributions:
        n_features, sample = rows.shape[1], rows[:: 1 + len(rows) // CURVATURE_ROWS]
        curvatures = np.zeros((n_features, 3))
        for row, value in zip(sample, gauge.read(sample, n_jobs), strict=True):
            for block in row_blocks(n_features, 256):  # by central differences
                steps = np.eye(len(curvatures[block]), n_features, block.start)
                sides = gauge.read(row + steps, n_jobs) + gauge.read(row - steps, n_jobs)
                curvatures[block] += (sides - 2 * value) / len(sample)
        return cls(np.maximum(curvatures.T, 0), MEAN_PULL * usual / n_features)

    def shares(self, gauge: Gauge, rows: Array, column: int, n_jobs: int | None) -> Array:
        """Of the statistic in that column of the gauge's readings. A row's add up to its value."""
        result, overlap = np.empty(rows.shape), None
        if has_gradient(gauge.kernel):
            engine = Engine(gauge.kernel, n_jobs=n_jobs)
            overlap = Overlap(engine, gauge.points, gauge.expansion.coefficients)
        for block in overlap.blocks(len(rows)) if overlap else row_blocks(len(rows), 4096):
            near = _within_sight(gauge, rows[block])
            if overlap:
                gains = self._gains(gauge, column, n_jobs, overlap, near) + 1e-200
            else:
                gains = _gains_at_the_mean(gauge, column, n_jobs, near) + 1e-200
            gains /= gains.sum(axis=1, keepdims=True)
            # Where the statistic rounds to zero, the order of the shares still tells.
            result[block] = gains * (gauge.read(rows[block], n_jobs)[:, [column]] + 1e-100)
        return result

    def _gains(
        self, gauge: Gauge, column: int, n_jobs: int | None, overlap: Overlap, rows: Array
    ) -> Array:
        _, slopes = overlap.at(rows, overlap.coefficients(gauge.derivatives(rows, column, n_jobs)))
        if column == SPE:  # which also has the term k(x, x)
            slopes += 2 * overlap.own(rows)[1]
        pull = 2 * self.pulls[column]
        return (slopes / pull + rows) ** 2 / (self.curvatures[column] / pull + 1)


def _within_sight(gauge: Gauge, rows: Array) -> Array:
    """Far out, a bounded kernel is flat. Such rows are brought in along the line to the mean."""
    power, gamma = gauge.kernel.distance_power, gauge.kernel.gamma
    if not power or not gamma:
        return rows
    scales = 1 if gauge.kernel.column_gammas is None else gauge.kernel.column_scales
    lengths = np.linalg.norm(gauge.points[:: 1 + len(gauge.points) // 256] * scales, power, axis=1)
    reach = lengths.max() + gamma ** (-1 / power) / 2
    return rows * (
        reach / np.maximum(np.linalg.norm(rows * scales, power, axis=1, keepdims=True), reach)
    )


def _gains_at_the_mean(gauge: Gauge, column: int, n_jobs: int | None, rows: Array) -> Array:
    """For a kernel without a useful gradient: the fall when each variable is set to its mean."""
    here, masks = gauge.read(rows, n_jobs)[:, column], 1 - np.eye(rows.shape[1])
    falls = [here - gauge.read(rows * mask, n_jobs)[:, column] for mask in masks]
    return np.maximum(np.transpose(falls), 0)
