"""Rows drawn by their leverage, so that every component has some, however few rows carry it.

They supply the probes on which the error is measured. They also show that no larger component was
missed, which a small error does not: any eigenvector has none.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from kcpca._eigen import outside, vectors_above
from kcpca._engine import Engine
from kcpca._kpca.expansion import Directions
from kcpca._rows import Rows, Sample
from kcpca._typing import Array, Points

N_PROBES, PROBES_PER_COMPONENT = 216, 8
FEWEST_HITS, MOST_HITS = 24, 512  # how many witnesses are to fall on a component
HIT_DEVIATIONS = 4  # by which the hits on a missed component may fall short
MOST_WITNESS_PASSES = 24


def probe_count(n_components: int) -> int:
    return max(N_PROBES, PROBES_PER_COMPONENT * n_components)


def hits_needed(variance: float, next_largest: Array | float) -> Array:
    """To tell a component with this variance from others, which are known by witnesses alone."""
    gaps = np.maximum(1 - np.sqrt(np.abs(next_largest) / variance), 1e-3)
    return np.clip(((HIT_DEVIATIONS / 2 + 0.8) / gaps) ** 2, FEWEST_HITS, MOST_HITS)


class Witnesses(NamedTuple):
    engine: Engine
    directions: Directions
    sample: Sample
    points: Points
    scores: Array
    residuals: Array

    @classmethod
    def of(cls, rows: Rows, sample: Sample, engine: Engine, directions: Directions) -> "Witnesses":
        points = rows.take(sample.indices)
        scores, residuals = directions.expansion.scores_and_residuals(engine, points)
        return cls(engine, directions, sample, points, scores, np.abs(residuals))

    def probe_chances(self, n_components: int) -> Array:
        """A component errs on rows that both carry it and stick out of the directions' span."""
        weights, squares = self.sample.weights, np.square(self.scores[:, :n_components])
        residuals = self.residuals[:, None] / (self.residuals.max() or 1)

        def shares(sizes: Array) -> Array:
            """Each column gives out an equal part."""
            totals = weights @ sizes
            return sizes @ (1 / np.where(totals > 1e-300, totals, np.inf)) / max(1, len(totals))

        mixture = 1 / weights.sum() + shares(residuals) + shares(squares)
        mixture += 2 * shares(residuals * squares)
        own_weights = weights * np.minimum(self.sample.chances, 1)
        return own_weights * mixture * (probe_count(n_components) / 5)

    def rule_out(self, level: float, n_settled: int, rng: np.random.Generator) -> bool:
        """Whether all the rows' variance is below the level, away from the settled directions.

        The variance along the other directions is known. What lies outside them all is taken from
        these rows, each enlarged by as much as chance may have thinned its kind.
        """
        (_, weights, chances), variances = self.sample, self.directions.variances
        # A component of this level has one hit for each such grain of its variance.
        grains = (1 - np.minimum(chances, 1)) * weights * self.residuals / level
        shortfalls = HIT_DEVIATIONS / 2 * np.sqrt(grains)
        if shortfalls.max() >= 0.9:
            return False
        roots = np.sqrt(weights)[:, None]
        mean = weights * (self.directions.expansion.is_centred / weights.sum())
        enlarged = roots / (1 - shortfalls[:, None])
        scores = self.scores - mean @ self.scores
        axes = qr(scores * roots, mode="economic", check_finite=False)[0]
        settled, others = axes[:, :n_settled], axes[:, n_settled:]
        known = variances[n_settled : axes.shape[1], None]
        engine, points = self.engine.for_reuse(self.points)

        def apply(vectors: Array) -> Array:
            columns = outside(vectors, settled) * enlarged
            columns -= np.outer(mean, columns.sum(axis=0))
            images = engine.matmul(points, points, columns) - scores @ (scores.T @ columns)
            rest = outside((images - mean @ images) * enlarged, settled)
            return rest + others @ (known * (others.T @ vectors))

        engine.progress.start("looking for missed components", 3 * len(weights) ** 2)
        found = vectors_above(level, apply, len(weights), MOST_WITNESS_PASSES, rng)
        return found is not None and not found.size
