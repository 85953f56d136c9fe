"""Shares a statistic out among the variables (after Alcala and Qin's reconstruction, 2009)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._kpca import Overlap, has_gradient
from kcpca._monitoring.gauge import SPE, Gauge
from kcpca._typing import Array, saved_as

CURVATURE_ROWS = 8
MEAN_PULL = 3  # the multiple of |x|^2, over a statistic's usual value for each variable


@saved_as("blame", "curvatures pulls")
class Contributions(NamedTuple):
    """Correcting variable i alone would lower a statistic by gradient_i^2 / (2 curvature_i).

    Of two sensors that always agree, that blames both alike. So a small multiple of |x|^2 is
    added to the statistic, which prefers the correction that ends nearer to the mean.
    """

    curvatures: Array  # for each statistic and variable
    pulls: Array  # for each statistic

    @classmethod
    def of(cls, gauge: Gauge, rows: Array, usual: Array, n_jobs: int | None) -> "Contributions":
        depth, curvatures = rows.shape[1], np.zeros((rows.shape[1], 3))
        few = rows[:: 1 + len(rows) // CURVATURE_ROWS]
        for row, value in zip(few, gauge.read(few, n_jobs), strict=True):
            for first in range(0, depth, 256):
                steps = np.eye(min(256, depth - first), depth, first)
                sides = gauge.read(row + steps, n_jobs) + gauge.read(row - steps, n_jobs)
                curvatures[first : first + 256] += (sides - 2 * value) / len(few)
        return cls(np.maximum(curvatures.T, 0), MEAN_PULL * usual / depth)

    def shares(self, gauge: Gauge, rows: Array, column: int, n_jobs: int | None) -> Array:
        """Of the statistic in that column of the gauge's readings. A row's add up to its value."""
        gains_of: Callable[[Array], Array] = partial(_gains_at_the_mean, gauge, column, n_jobs)
        blocks = [slice(first, first + 4096) for first in range(0, len(rows), 4096)]
        if has_gradient(gauge.kernel):
            overlap = Overlap(
                Engine(gauge.kernel, False, n_jobs), gauge.points, gauge.expansion.coefficients
            )
            gains_of = partial(self._gains, gauge, column, n_jobs, overlap)
            blocks = list(overlap.blocks(len(rows)))

        result = np.empty(rows.shape)
        for block in blocks:
            gains = gains_of(_within_sight(gauge, rows[block])) + 1e-200
            gains /= gains.sum(axis=1, keepdims=True)
            # Where the statistic rounds to zero, the order of the shares still tells.
            result[block] = gains * (gauge.read(rows[block], n_jobs)[:, [column]] + 1e-100)
        return result

    def _gains(
        self, gauge: Gauge, column: int, n_jobs: int | None, overlap: Overlap, rows: Array
    ) -> Array:
        along = 2 * gauge.scores(rows, n_jobs) * gauge.weights[:, column]
        along[:, -1] = -2 if column == SPE else 0  # SPE also has the terms k(x, x) - 2 m
        slopes = overlap.at(rows, overlap.coefficients(along))[1]
        if column == SPE:
            slopes += 2 * overlap.own(rows)[1]
        pull = 2 * self.pulls[column]
        return (slopes / pull + rows) ** 2 / (self.curvatures[column] / pull + 1)


def _within_sight(gauge: Gauge, rows: Array) -> Array:
    """Far out, a bounded kernel is flat. Such rows are brought in along the line to the mean."""
    power, gamma = gauge.kernel.distance_power, gauge.kernel.gamma
    if not power or not gamma:
        return rows
    lengths = np.linalg.norm(gauge.points[:: 1 + len(gauge.points) // 256], power, axis=1)
    reach = lengths.max() + gamma ** (-1 / power) / 2
    return rows * (reach / np.maximum(np.linalg.norm(rows, power, axis=1, keepdims=True), reach))


def _gains_at_the_mean(gauge: Gauge, column: int, n_jobs: int | None, rows: Array) -> Array:
    """For a kernel without a useful gradient: the fall when each variable is set to its mean."""
    here, masks = gauge.read(rows, n_jobs)[:, column], 1 - np.eye(rows.shape[1])
    falls = [here - gauge.read(rows * mask, n_jobs)[:, column] for mask in masks]
    return np.maximum(np.transpose(falls), 0)
