"""Training rows that a fit holds: all of them after an exact solve, or a sample in old pickles."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._kpca import Expansion
from kcpca._rows import Moments
from kcpca._stream.summary import Summary
from kcpca._stream.weighted import N_REPLICAS, Weighted
from kcpca._typing import Array, Matrix, Points, saved_as

ROWS_PER_CONSTRAINT = 12
MOMENT_RIDGE = 1e-3


@saved_as("score moments", "expansion products")
class ScoreMoments(NamedTuple):
    """The mean over the rows of [1, z] [1, z]', for their scores z on these directions."""

    expansion: Expansion
    products: Array  # the upper triangle, which has less rounding


def _constraints(engine: Engine, points: Points, known: ScoreMoments) -> tuple[Array, Array, Array]:
    """Products of two of [1, z] for each row, their true means, and a ridge for each."""
    variances = np.abs(known.products.diagonal()) + 1e-300
    sizes = np.sqrt(variances)
    scores = known.expansion.unrotated_scores(engine, points)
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
    ridges = MOMENT_RIDGE / np.maximum(stakes[chosen], 1e-3) + len(scores) * rounding**2
    return scores[:, first] * scores[:, second], targets, np.where(second, ridges, 1e-9)


def _tilted(shares: Array, is_free: Array, values: Array, targets: Array, ridge: Array) -> Array:
    """Positive shares near these, which bring the values' means near the targets (by Newton)."""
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


@saved_as("fit sample", "points weights chances moments scores")
class FitSample(NamedTuple):
    points: Matrix
    weights: Array  # over their chances, in the user's unit
    # Only a sample has the rest. Fits left one in state version 1.
    chances: Array = np.ones(0)
    moments: Moments | None = None
    scores: ScoreMoments | None = None

    def summary(self, engine: Engine, seed: int) -> Summary:
        """A sample is dealt out to the replicas, and each is weighted to have the exact sums."""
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
                shares = _tilted(shares, is_free, *_constraints(engine, points, self.scores))
            replicas.append(Weighted(points, shares * (self.moments.weight / shares.sum())))
        return Summary(replicas, [], self.moments, engine.kernel, seed)
