"""K-means++ in feature space."""

import numpy as np

from kcpca._engine import Engine
from kcpca._typing import Array, Points

SEEDING_SHARES = np.array([0.25, 0.5, 0.75, 0.9, 1])  # of many seeds, by the end of each round


def kmeans_plus_plus(
    engine: Engine,
    points: Points,
    weights: Array,
    count: int,
    rng: np.random.Generator,
    is_greedy: bool = True,
) -> tuple[Array, Array, bool]:
    """The seeds; each row's nearest; and whether distances were negative beyond rounding.

    Each round draws rows by weight times squared distance from the seeds so far. A greedy round
    keeps the one of a few that leaves the least inertia. Otherwise a few rounds each keep many.
    """
    diagonal, n_trials = engine.diagonal(points), 2 + int(np.log(count))
    seeds, odds = np.empty(0, np.intp), weights if is_greedy else np.ones(len(weights))
    labels, distances = np.zeros(len(weights), np.intp), np.full(len(weights), np.inf)
    for total in range(1, count + 1) if is_greedy else np.ceil(SEEDING_SHARES * count):
        if not (n_new := min(int(total) - len(seeds), int(np.count_nonzero(odds)))):
            continue
        if is_greedy:
            edges = odds.cumsum()
            positions = rng.random(n_trials if len(seeds) else 1) * edges[-1]
            trials = edges[:-1].searchsorted(positions, side="right")
            if engine.has_tile(points, points) and points.shape[1] > 16:
                gram = engine.gram(points, points[trials]).T.copy()  # transposes only the trials
            else:
                gram = engine.gram(points[trials], points)
            after = np.minimum(np.abs(diagonal[trials, None] + diagonal - 2 * gram), distances)
            best = (after @ weights).argmin()
            new, to_new = trials[best : best + 1], after[best]
            nearest: Array | int = 0
        else:
            new = np.argpartition(-odds / rng.exponential(size=len(odds)), n_new - 1)[:n_new]
            nearest, least, _ = engine.assign(points, points[new], None, diagonal[new])
            to_new = diagonal + least
        np.putmask(labels, to_new < distances, len(seeds) + nearest)
        seeds, distances = np.concatenate([seeds, new]), np.minimum(distances, to_new)
        odds = weights * np.abs(distances)
        if not is_greedy:  # rounding leaves a seed some odds, and no trial would weed it out
            odds[seeds] = 0
    rounding = (1e-4 if engine.float32 else 1e-6) * np.abs(diagonal).max() + 1e-3 * distances.max()
    return seeds, labels, distances[seeds].min() < -rounding
