"""T² and SPE."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, Kernel
from kcpca._kpca import Expansion
from kcpca._typing import Array, Points

STATISTICS = ("t2", "spe")


class Gauge(NamedTuple):
    """A model's components, laid out so that one product gives both statistics."""

    kernel: Kernel
    points: Points
    columns: Array  # for [z, m], as `Expansion.with_mean` gives them
    offsets: Array
    weights: Array  # by which [z, m]^2 give T², and minus |z|^2

    @classmethod
    def of(cls, kernel: Kernel, expansion: Expansion, variances: Array) -> "Gauge":
        columns, offsets = expansion.with_mean()
        weights = np.zeros((len(offsets), 2))
        weights[:-1, 0], weights[:-1, 1] = 1 / np.where(variances > 0, variances, np.inf), -1
        return cls(kernel, expansion.points, np.asfortranarray(columns), offsets, weights)

    def scores(self, rows: Array, n_jobs: int | None) -> Array:
        """In float64, since SPE is a small difference."""
        engine = Engine(self.kernel, False, n_jobs)
        return engine.matmul(rows, self.points, self.columns, self.offsets)

    def read(self, rows: Array, n_jobs: int | None) -> Array:
        """[T², SPE] for each row."""
        scores = self.scores(rows, n_jobs)
        values = np.square(scores) @ self.weights
        values[:, 1] += Engine(self.kernel, False, n_jobs).diagonal(rows) - 2 * scores[:, -1]
        return np.maximum(values, 0, out=values)
