"""Hotelling's T², and the squared prediction error (SPE, or Q)."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, Kernel, as_dense
from kcpca._kpca import Expansion, residuals_of
from kcpca._monitoring.standardiser import FARTHEST
from kcpca._typing import Array, saved_as

STATISTICS = ("t2", "spe")
T2, SPE, DISTANCE = range(3)  # the columns of a reading


@saved_as("gauge", "kernel expansion weights")
class Gauge(NamedTuple):
    """A model's components, laid out so that one product gives both statistics."""

    kernel: Kernel
    expansion: Expansion  # `with_mean`
    weights: Array  # the factor of each squared score in T², and in SPE

    @classmethod
    def of(cls, kernel: Kernel, expansion: Expansion, variances: Array) -> Gauge:
        points, columns, offset, *_ = expansion.with_mean()
        weights = np.zeros((len(offset), len(STATISTICS)))
        weights[:-1, T2], weights[:-1, SPE] = 1 / np.where(variances > 0, variances, np.inf), -1
        return cls(kernel, Expansion(points, np.asfortranarray(columns), offset), weights)

    @property
    def points(self) -> Array:
        return as_dense(self.expansion.points)

    def far_spe(self) -> float:
        """Where a bounded kernel's SPE levels off, far from every row. Infinite for the others."""
        if not self.kernel.distance_power:
            return np.inf
        return float(self.read(np.full((1, self.points.shape[1]), FARTHEST), 1)[0, SPE])

    def sees_far_rows(self, spe_limit: float) -> bool:
        if not self.kernel.distance_power:
            return self.kernel.is_unbounded
        return self.far_spe() > 1.5 * spe_limit

    def read(self, rows: Array, n_jobs: int | None) -> Array:
        """For each row, T², SPE, and its squared distance from the mean."""
        engine = Engine(self.kernel, n_jobs=n_jobs)  # in float64, since SPE is a small difference
        scores, values = self.expansion.unrotated_scores(engine, rows), np.empty((len(rows), 3))
        values[:, T2] = np.einsum("ij,j->i", np.square(scores), self.weights[:, T2])
        values[:, SPE] = residuals_of(scores, engine.diagonal(rows))
        values[:, DISTANCE] = np.einsum("ij,ij->i", rows, rows)
        return np.maximum(values, 0, out=values)

    def derivatives(self, rows: Array, column: int, n_jobs: int | None) -> Array:
        """Of T² or SPE, by each score. The last score is m, in SPE = k(x, x) - |z|^2 - 2 m."""
        scores = self.expansion.unrotated_scores(Engine(self.kernel, n_jobs=n_jobs), rows)
        derivatives = 2 * scores * self.weights[:, column]
        derivatives[:, -1] = -2 if column == SPE else 0
        return derivatives
