"""Weights with which a sample has the known means and covariances of many rows."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._kpca import Expansion
from kcpca._typing import Array, Points, saved_as

ROWS_PER_CONSTRAINT = 12
MOMENT_RIDGE = 1e-3


@saved_as("score moments", "expansion products")
class ScoreMoments(NamedTuple):
    """The mean over the rows of [1, z] [1, z]', for their scores z on these directions."""

    expansion: Expansion
    products: Array  # the upper triangle, which has less rounding


def calibrated(
    shares: Array, is_free: Array, engine: Engine, points: Points, known: ScoreMoments
) -> Array:
    """Positive shares near these, which meet the moments that matter most."""
    return _tilted(shares, is_free, *_constraints(engine, points, known))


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
    """Brings the values' means near the targets, by Newton's method."""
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
