"""Rows drawn by their leverage, so that every component has some, however few rows carry it.

They supply the probes on which the error is measured. They also show that no larger component was
missed, which a small error does not: any eigenvector has none.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from kcpca._eigen import outside, vectors_above
from kcpca._engine import Engine, costs
from kcpca._kpca.expansion import Directions
from kcpca._rows import Rows, Sample
from kcpca._subsets import Span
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


class Probes(NamedTuple):
    """Some witnesses, at which a product with K is taken."""

    places: Array  # among the witnesses
    sample: Sample
    witness_weights: Array  # for that product, in which a probe stands only for itself


class Witnesses(NamedTuple):
    engine: Engine
    directions: Directions
    sample: Sample  # no chance is above 1
    points: Points
    scores: Array
    residuals: Array

    @classmethod
    def of(cls, rows: Rows, sample: Sample, engine: Engine, directions: Directions) -> Witnesses:
        points = rows.take(sample.indices)
        scores, residuals = directions.expansion.scores_and_residuals(engine, points)
        return cls(engine, directions, sample, points, scores, np.abs(residuals))

    def probes(
        self, count: int, n_components: int, rng: np.random.Generator, misfits: Array | None = None
    ) -> Probes:
        """A component errs on rows that both carry it and stick out of the directions' span.

        If the witnesses' misfits are known, they get a fifth as many probes besides.
        """
        (indices, weights, chances), squares = self.sample, np.square(self.scores[:, :n_components])
        residuals = self.residuals[:, None] / (self.residuals.max() or 1)

        def shares(sizes: Array) -> Array:
            """Each column gives out an equal part."""
            totals = weights @ sizes
            return sizes @ (1 / np.where(totals > 1e-300, totals, np.inf)) / max(1, len(totals))

        mixture = 1 / weights.sum() + shares(residuals) + shares(squares)
        mixture += 2 * shares(np.multiply(squares, residuals, out=squares))
        if misfits is not None:
            mixture += shares(misfits[:, None])
        # Witnesses that stand for other rows must not all become probes.
        odds = weights * mixture * (count / 5) + (2 * count >= len(weights))
        odds = np.minimum(odds, np.where(chances < 1, 0.5, 1))
        places = np.flatnonzero(rng.random(len(odds)) < odds)
        others = weights * np.where(
            chances < 1, (1 - chances * odds) / np.maximum(1 - odds, 0.5), 1
        )
        others[places] = (weights * chances)[places]
        sample = Sample(indices[places], weights[places] / odds[places], (chances * odds)[places])
        return Probes(places, sample, others)

    def beyond(
        self,
        span: Span,
        scores: Array,
        squares: Array | float,
        noisy: Array,
        probes: Probes,
        rng: np.random.Generator,
    ) -> Array:
        """E times the scores at the probes, for the part E of K that lies beyond the span.

        The scores' sums of squares on all the rows show how far chance has thinned each column's
        witnesses. For each of the `noisy` columns, one more follows that is like the noise in it.
        """
        weights, landmarks = probes.witness_weights, span.blocks.landmarks.points
        scores = scores / np.clip(weights @ np.square(scores) / squares, 0.5, 2)
        flips = rng.choice([-1, 1], (len(weights), len(noisy)))
        flips = flips * np.sqrt(1 - self.sample.chances)[:, None]
        columns = np.column_stack([scores, scores[:, noisy] * flips])
        columns -= weights @ columns * (span.blocks.center / weights.sum())
        columns *= weights[:, None]
        engine, points = self.engine, self.points[probes.places]
        engine.progress.start(
            "witnesses", (len(span.blocks.mean) + len(probes.places)) * len(weights)
        )
        within = span.projected(engine.matmul(landmarks, self.points, columns))
        return engine.matmul(points, self.points, columns) - engine.matmul(
            points, landmarks, within
        )

    def rule_out(self, level: float, n_settled: int, rng: np.random.Generator) -> bool:
        """Whether all the rows' variance is below the level, away from the settled directions.

        The variance along the other directions is known. What lies outside them all is taken from
        these rows, each enlarged by as much as chance may have thinned its kind.
        """
        (_, weights, chances), variances = self.sample, self.directions.variances
        # A component of this level has one hit for each such grain of its variance.
        grains = (1 - chances) * weights * self.residuals / level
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
        n_starts = costs.ceiling_starts(costs.value_cost(engine.kernel, points))
        found = vectors_above(
            level, apply, len(weights), MOST_WITNESS_PASSES, rng, n_starts=n_starts
        )
        return found is not None and not found.size
