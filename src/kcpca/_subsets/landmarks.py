"""A few weighted points that stand for all the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from kcpca._engine import Engine
from kcpca._rows import Pool, Rows, Sample
from kcpca._rows.conditioning import PILOT_ROWS, Pilot
from kcpca._subsets.seeding import kmeans_plus_plus
from kcpca._typing import Array, Points, is_dense

ROWS_PER_LANDMARK = 12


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
    seeds, labels, negative = kmeans_plus_plus(engine, points, weights, count, rng, is_greedy=False)
    if negative:  # the kernel is indefinite, and no seed is nearest in any useful sense
        sizes = np.full(len(seeds), weights.sum() / len(seeds))
        return Landmarks(points[seeds], sizes, sample.indices[seeds])
    sizes = np.bincount(labels, weights, len(seeds))
    used = np.flatnonzero(sizes)
    landmarks = points[seeds[used]]
    if may_move and is_dense(points) and is_dense(landmarks) and engine.kernel.function is None:
        members = weights / sizes[labels], labels, np.arange(len(labels) + 1)
        means = (scipy.sparse.csc_array(members, (len(sizes), len(labels))) @ points)[used]
        # The mean of equal rows misses them by its rounding.
        landmarks = np.where(abs(means - landmarks) <= 1e-13 * abs(landmarks), landmarks, means)
    return Landmarks(landmarks, sizes[used], sample.indices[seeds[used]])
