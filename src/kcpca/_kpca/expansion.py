"""Directions in feature space, written on a set of points."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._typing import Array, Points


class Expansion(NamedTuple):
    """A row x projects to k(x, points) coefficients - offset."""

    points: Points
    coefficients: Array  # orthonormal in feature space, or zero
    offset: Array
    mean: Array  # the coefficients of the mean in feature space; zero without centring
    mean_norm: float  # squared

    def project(self, engine: Engine, X: Points) -> Array:
        scores = np.empty((X.shape[0], len(self.offset)), X.dtype)
        return engine.matmul(X, self.points, self.coefficients, self.offset, scores)

    def with_mean(self) -> tuple[Array, Array]:
        """Coefficients and offsets for [z, m], such that the residual is k(x, x) - |z|^2 - 2 m."""
        columns = np.column_stack([self.coefficients, self.mean])
        return columns, np.append(self.offset, self.mean_norm / 2)

    def residuals(self, engine: Engine, X: Points) -> Array:
        """Each row's squared distance in feature space from its projection."""
        both = engine.matmul(X, self.points, *self.with_mean())
        scores = both[:, :-1]
        return engine.diagonal(X) - np.einsum("ij,ij->i", scores, scores) - 2 * both[:, -1]

    def first(self, count: int) -> "Expansion":
        """Exactly `count` directions: zeros stand for those that do not exist."""
        missing = max(0, count - len(self.offset))
        coefficients = np.zeros((len(self.mean), count))
        coefficients[:, : count - missing] = self.coefficients[:, :count]
        offset = np.append(self.offset[:count], np.zeros(missing))
        return self._replace(coefficients=coefficients, offset=offset)
