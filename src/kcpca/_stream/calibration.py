"""Turns what `fit` leaves into the start of a stream."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, stored_values_per_row
from kcpca._kpca import Approximation, ScoreMoments
from kcpca._rows import Moments, Rows
from kcpca._stream.summary import Summary
from kcpca._stream.weighted import N_REPLICAS, Weighted
from kcpca._typing import Array, Points

MOST_KEPT, FEWEST_KEPT, KEPT_VALUES = 15_000, 4096, 1 << 20  # a fit has drawn that many
ROWS_PER_CONSTRAINT = 12
RIDGE = 1e-3


class FitSample(NamedTuple):
    """A few thousand of the rows, and exact sums over them all, which the fit made anyway."""

    points: Points
    weights: Array  # over their chances, in the user's unit
    chances: Array
    moments: Moments | None  # None if the sample is all the rows
    scores: ScoreMoments | None

    @classmethod
    def of(cls, rows: Rows, result: Approximation) -> "FitSample":
        values_per_row = max(1, stored_values_per_row(rows.example))
        size = int(min(MOST_KEPT, max(FEWEST_KEPT, KEPT_VALUES / values_per_row)))
        points = result.fit.expansion.points
        if result.is_exact or 1.5 * size >= rows.n_rows:
            points = points if result.is_exact else rows.whole().points
            points = points.copy() if points is rows.points else points
            return cls(points, rows.weights() * rows.unit_weight, np.ones(0), None, None)
        numbers, weights, chances = result.pool.sample(size)
        if len(numbers) < 0.9 * size:  # a few huge rows took the chances of the merely large
            numbers, weights, chances = result.pool.flattened().sample(size)
        weights = weights * rows.unit_weight
        return cls(rows.take(numbers), weights, chances, rows.moments(), result.score_moments)

    def summary(self, engine: Engine, seed: int) -> Summary:
        """Deals the rows out to the replicas, and weights each so that it has the exact sums."""
        if self.moments is None:
            whole = Weighted(self.points, self.weights)
            return Summary([], [whole], whole.rows().moments(), engine.kernel, seed)
        is_sure = self.chances >= 1
        owners = np.random.default_rng(seed).permutation(len(is_sure)) % N_REPLICAS
        replicas = []
        for owner in range(N_REPLICAS):
            own = np.flatnonzero(is_sure | (owners == owner))
            points, is_free = self.points[own], ~is_sure[own]
            shares = self.weights[own] * np.where(is_free, N_REPLICAS, 1) / self.moments.weight
            if self.scores is not None and is_free.any():
                shares = _calibrated(shares, is_free, *_constraints(engine, points, self.scores))
            replicas.append(Weighted(points, shares * (self.moments.weight / shares.sum())))
        return Summary(replicas, [], self.moments, engine.kernel, seed)


def _constraints(engine: Engine, points: Points, known: ScoreMoments) -> tuple[Array, Array, Array]:
    """Products of two of [1, z] for each row, their true means, and a ridge for each."""
    variances = np.abs(known.products.diagonal()) + 1e-300
    sizes = np.sqrt(variances)
    scores = engine.matmul(points, *known.expansion[:3])
    scores = np.column_stack([np.ones(len(scores)), scores]) / sizes
    # A large component that leaks into a small one is what makes the error.
    variances[0] = variances[1:].max(initial=1e-300)
    first, second = np.triu_indices(len(sizes))
    stakes = variances[first] / variances[second] * (variances[first] / variances[0])
    stakes[first == second] = 1  # and each eigenvalue matters, however small
    chosen = np.argsort(-stakes, kind="stable")[: min(len(scores) // ROWS_PER_CONSTRAINT, 200)]
    first, second = first[chosen], second[chosen]
    targets = (known.products / sizes / sizes[:, None])[first, second]
    rounding = 1e-7 * np.minimum(variances[0] / variances[second], 1e9)  # of the targets
    ridges = RIDGE / np.maximum(stakes[chosen], 1e-3) + len(scores) * rounding**2
    return scores[:, first] * scores[:, second], targets, np.where(second, ridges, 1e-9)


def _calibrated(
    shares: Array, is_free: Array, values: Array, targets: Array, ridge: Array
) -> Array:
    """Positive shares near these, with which the values' means are near the targets, by Newton."""
    leeway = is_free * shares / shares[is_free].mean()
    multipliers, current = np.zeros(len(targets)), shares
    for _ in range(30):
        hessian = (values.T * (current * leeway)) @ values + np.diag(ridge)
        step = np.linalg.solve(hessian, targets - current @ values - ridge * multipliers)
        growth = leeway * (values @ step)
        multipliers += step / max(1, growth.max())
        current = shares * np.exp(np.maximum(leeway * (values @ multipliers), -20))
        if current @ np.abs(growth) < 1e-4:
            break
    return current
