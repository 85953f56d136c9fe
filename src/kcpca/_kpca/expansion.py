"""Directions in feature space, written on a set of points."""

from typing import NamedTuple

import numpy as np

from kcpca._checks import check_memory
from kcpca._engine import Engine, rotate
from kcpca._typing import Array, Points, saved_as


@saved_as("expansion", "points coefficients offset mean mean_norm rotation")
class Expansion(NamedTuple):
    """A row x projects to (k(x, points) coefficients - offset) rotation.

    The rotation is the one that made the training rows' scores orthogonal. Work in float32 keeps
    it apart, since rounding the rotated coefficients would mix large components into small ones.
    """

    points: Points
    coefficients: Array
    offset: Array
    mean: Array = np.zeros(0)  # the coefficients of the mean in feature space, if it is taken off
    mean_norm: float = 0  # squared
    rotation: Array | None = None

    @property
    def width(self) -> int:
        return len(self.offset) if self.rotation is None else self.rotation.shape[1]

    @property
    def is_centred(self) -> bool:
        return bool(self.mean.any())

    def project(self, engine: Engine, X: Points) -> Array:
        n_bytes = X.shape[0] * self.width * X.dtype.itemsize
        check_memory(n_bytes, "The result", "Pass fewer rows at a time, or lower n_components.")
        scores = np.empty((X.shape[0], len(self.offset)), X.dtype)
        engine.matmul(X, self.points, self.coefficients, self.offset, scores)
        return scores if self.rotation is None else rotate(scores, self.rotation, engine.n_jobs)

    def folded(self) -> Expansion:
        """The same directions, without a rotation."""
        if self.rotation is None:
            return self
        coefficients, offset = self.coefficients @ self.rotation, self.offset @ self.rotation
        return self._replace(coefficients=coefficients, offset=offset, rotation=None)

    def mixed(self, mixing: Array) -> Expansion:
        """These combinations of the directions."""
        return self.folded()._replace(rotation=mixing).folded()

    def with_mean(self) -> Expansion:
        """With one more column m, such that a row's residual is k(x, x) - |z|^2 - 2 m."""
        points, coefficients, offset, mean, mean_norm, _ = self.folded()
        columns = np.column_stack([coefficients, mean])
        return Expansion(points, columns, np.append(offset, mean_norm / 2))

    def unrotated_scores(self, engine: Engine, X: Points) -> Array:
        """In float64."""
        return engine.matmul(X, self.points, self.coefficients, self.offset)

    def residuals(self, engine: Engine, X: Points, diagonal: Array | None = None) -> Array:
        return self.scores_and_residuals(engine, X, diagonal)[1]

    def scores_and_residuals(
        self, engine: Engine, X: Points, diagonal: Array | None = None
    ) -> tuple[Array, Array]:
        both = self.with_mean().unrotated_scores(engine, X)
        return both[:, :-1], residuals_of(
            both, engine.diagonal(X) if diagonal is None else diagonal
        )

    def first(self, count: int) -> Expansion:
        """Exactly `count` directions: zeros stand for those that do not exist."""
        if self.rotation is not None:
            return self._replace(rotation=first_columns(self.rotation, count))
        return self._replace(
            coefficients=first_columns(self.coefficients, count),
            offset=first_columns(self.offset, count),
        )


@saved_as("directions", "expansion variances")
class Directions(NamedTuple):
    """Orthonormal directions that are nearly components, largest first."""

    expansion: Expansion
    variances: Array  # the weighted sums of squares of the rows' scores

    def first(self, count: int) -> Directions:
        count = min(count, len(self.variances))
        return Directions(self.expansion.first(count), self.variances[:count])


def residuals_of(scores_with_mean: Array, diagonal: Array) -> Array:
    """Each row's squared distance in feature space from its projection: a monitor's SPE."""
    scores = scores_with_mean[:, :-1]
    return diagonal - np.einsum("ij,ij->i", scores, scores) - 2 * scores_with_mean[:, -1]


def first_columns(values: Array, count: int) -> Array:
    """Cut to `count` along the last axis, or filled up with zeros."""
    if values.shape[-1] == count:
        return values
    result = np.zeros((*values.shape[:-1], count), values.dtype)
    result[..., : values.shape[-1]] = values[..., :count]
    return result
