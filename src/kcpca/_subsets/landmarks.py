"""A few weighted points that stand for all the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from kcpca._engine import Engine
from kcpca._rows import Pool, Rows, Sample
from kcpca._rows.conditioning import PILOT_ROWS, Pilot
from kcpca._typing import Array, Points, is_dense

ROWS_PER_LANDMARK = 12
SEEDING_SHARES = (0.25, 0.5, 0.75, 0.9, 1)  # of the landmarks, chosen by the end of each batch


class Landmarks(NamedTuple):
    points: Points
    weights: Array
    indices: Array  # of the rows that they are, or that they set out from


def distance_from_pilot(pilot: Pilot) -> Callable[[Points], Array]:
    """The squared distance in feature space from the pilot's mean."""
    engine, twice_mean = pilot.engine, np.full((PILOT_ROWS, 1), 2 / PILOT_ROWS)
    norm = np.array([pilot.gram.mean()])
    return lambda X: engine.diagonal(X) - engine.matmul(X, pilot.points, twice_mean, norm)[:, 0]


def spread_landmarks(rows: Rows, pilot: Pilot, count: int, rng: np.random.Generator) -> Landmarks:
    sample = Pool(rows, distance_from_pilot(pilot), rng).sample(ROWS_PER_LANDMARK * count)
    return draw_landmarks(pilot.engine, rows, sample, count, True, rng)


def draw_landmarks(
    engine: Engine, rows: Rows, sample: Sample, count: int, may_move: bool, rng: np.random.Generator
) -> Landmarks:
    """Up to `count` of the sampled rows, moved by one K-means step if they are dense.

    That step takes a quarter off the error. Further steps take off next to nothing.
    """
    points, weights = rows.take(sample.indices), sample.weights
    if count >= len(weights):
        return Landmarks(points, weights, sample.indices)
    seeds, labels = _spread_seeds(engine, points, weights, count, rng)
    if labels is None:
        sizes = np.full(len(seeds), weights.sum() / len(seeds))
        return Landmarks(points[seeds], sizes, sample.indices[seeds])
    sizes = np.bincount(labels, weights, len(seeds))
    used = np.flatnonzero(sizes)
    if may_move and is_dense(points) and engine.kernel.function is None:
        members = weights / sizes[labels], labels, np.arange(len(labels) + 1)
        means = (scipy.sparse.csc_array(members, (len(sizes), len(labels))) @ points)[used]
        starts = points[seeds[used]]  # which the mean of equal rows misses by its rounding
        landmarks = np.where(np.abs(means - starts) <= 1e-13 * np.abs(starts), starts, means)
    else:
        landmarks = points[seeds[used]]
    return Landmarks(landmarks, sizes[used], sample.indices[seeds[used]])


def _spread_seeds(
    engine: Engine, points: Points, weights: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array | None]:
    """K-means++ in batches. Returns the seeds, and for each point, the nearest of them.

    An indefinite kernel has negative distances, and then no seed is nearest in any useful sense.
    """
    diagonal = engine.diagonal(points)
    seeds, labels = np.empty(0, np.intp), np.zeros(len(weights), np.intp)
    distances, odds = np.full(len(weights), np.inf), np.ones(len(weights))
    for share in SEEDING_SHARES:
        n_new = min(int(np.ceil(share * count)) - len(seeds), int(np.count_nonzero(odds)))
        if not n_new:
            continue
        new = np.argpartition(-odds / rng.exponential(size=len(odds)), n_new - 1)[:n_new]
        nearest, least, _ = engine.assign(points, points[new], None, diagonal[new])
        is_nearer = diagonal + least < distances
        labels[is_nearer] = len(seeds) + nearest[is_nearer]
        seeds, distances = np.append(seeds, new), np.minimum(distances, diagonal + least)
        odds = weights * np.abs(distances)
        odds[seeds] = 0
    rounding = (1e-4 if engine.float32 else 1e-6) * np.abs(diagonal).max() + 1e-3 * distances.max()
    return seeds, None if distances[seeds].min() < -rounding else labels
