"""A model, and how far it is from exact kernel PCA."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._kpca.contenders import Contenders
from kcpca._kpca.expansion import Directions, Expansion
from kcpca._rows import Sample
from kcpca._typing import Array, Points


def residual(
    images: Array, eigenvalues: Array, scores: Array | float, probes: Sample | None = None
) -> Array:
    """R = Kc Z / eigenvalues - Z, from K Z and Z at some rows.

    Probes also centre it, by their estimate of a mean that would take all N^2 kernel values.
    """
    values = images / eigenvalues - scores
    return values if probes is None else values - probes.weights @ values / probes.weights.sum()


class Fit(NamedTuple):
    """A model and its measure, by the `residual` R of its scores Z."""

    engine: Engine
    expansion: Expansion
    eigenvalues: Array  # those that are not zero
    total_variance: float  # in the same units: a weighted sum of squares
    floor: float  # at which an eigenvalue is zero
    squared_residuals: Array  # R on the probes, squared and weighted
    chances: Array  # that the probes had
    scores: Array | None  # Z, if it was asked for
    contenders: Contenders | None = None  # of a fit on landmarks
    noise: float = 0  # in the sum of the squared residuals
    nystrom_errors: Array = np.zeros(0)  # of each column, were its directions not corrected

    @property
    def unexplained(self) -> float:
        return float(self.total_variance - self.eigenvalues.sum())

    @property
    def is_indefinite(self) -> bool:
        """Whether negative eigenvalues show in the total, so that it has no shares."""
        return self.unexplained < -1e-3 * abs(self.total_variance) - 10 * self.floor

    @property
    def directions(self) -> Directions:
        return Directions(self.expansion, self.eigenvalues)

    def importance(self) -> Callable[[Points], Array]:
        """Of a row as a landmark: it is unexplained, or a component would be lost without it."""
        engine, expansion, values = self.engine, self.expansion, self.eigenvalues
        gains = max(values[-1:].sum(), self.unexplained / (4 * len(values) or 1)) / values

        def of(points: Points) -> Array:
            scores, residuals = expansion.scores_and_residuals(engine, points)
            return np.abs(residuals) + np.square(scores) @ gains

        return of

    def first(self, count: int) -> Fit:
        return self._replace(
            expansion=self.expansion.first(min(count, len(self.eigenvalues))),
            eigenvalues=self.eigenvalues[:count],
            noise=self.noise
            * self.squared_residuals[:, :count].sum()
            / (self.squared_residuals.sum() or 1),
            squared_residuals=self.squared_residuals[:, :count],
            nystrom_errors=self.nystrom_errors[:count],
        )

    def in_order(self) -> Fit:
        order, expansion = np.argsort(-self.eigenvalues, kind="stable"), self.expansion
        rotation = np.eye(len(order)) if expansion.rotation is None else expansion.rotation
        expansion = expansion._replace(rotation=rotation[:, order])
        return self._replace(
            expansion=expansion if self.engine.float32 else expansion.folded(),
            eigenvalues=self.eigenvalues[order],
            squared_residuals=self.squared_residuals[:, order],
            scores=None if self.scores is None else self.scores.take(order, axis=1),
        )

    def error(self, deviations: float = 0) -> float:
        """|R| / |Z|; or with its noise, and raised by some standard deviations of its estimate."""
        if not len(self.eigenvalues):
            return 0.0
        terms = self.squared_residuals.sum(axis=1) / self.eigenvalues.sum()
        raw = math.sqrt(terms.sum() + deviations * math.sqrt((1 - self.chances) @ terms**2))
        noise = 0 if deviations else self.noise / self.eigenvalues.sum()
        return math.sqrt(max(raw**2 - noise, raw**2 / 2))

    def column_errors(self) -> Array:
        return np.sqrt(self.squared_residuals.sum(axis=0) / self.eigenvalues)
