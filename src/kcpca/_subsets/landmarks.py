"""A few weighted points that stand for all the rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, as_dense, cell_means
from kcpca._rows import Pool, Rows, Sample
from kcpca._rows.conditioning import PILOT_ROWS, Pilot
from kcpca._subsets.seeding import kmeans_plus_plus
from kcpca._typing import Array, Points, is_dense

ROWS_PER_LANDMARK = 12
MOST_MEAN_AFFINITY = 0.65  # at which the farthest row counts about five times the usual one
GUIDED_STEPS = 2  # of K-means on the scores


class Landmarks(NamedTuple):
    points: Points
    weights: Array
    indices: Array  # of the rows that they are, or that they set out from
    origins: Points  # those rows

    def have_stayed(self) -> Array:
        """Whether each is at its origin, or far nearer to it than is usual."""
        if not is_dense(self.points):
            return np.ones(len(self.weights), bool)
        squares = np.square(self.points - as_dense(self.origins), dtype=float).sum(axis=1)
        return squares <= 0.05 * np.average(squares, weights=self.weights)


def distance_from_pilot(pilot: Pilot) -> Callable[[Points], Array]:
    """The squared distance in feature space from the pilot's mean."""
    engine, twice_mean = pilot.engine, np.full((PILOT_ROWS, 1), 2 / PILOT_ROWS)
    norm = np.array([pilot.gram.mean()])
    return lambda X: engine.diagonal(X) - engine.matmul(X, pilot.points, twice_mean, norm)[:, 0]


def first_pool(rows: Rows, pilot: Pilot, rng: np.random.Generator, foreseen: int = 0) -> Pool:
    """By distance from the mean; or to save that pass, evenly, if no row can be far beyond most."""
    kernel = pilot.engine.kernel
    is_bounded = kernel.distance_power and not kernel.drop_constant
    is_even = is_bounded and pilot.gram.mean() < MOST_MEAN_AFFINITY and not rows.is_weighted
    return Pool(rows, None if is_even else distance_from_pilot(pilot), rng, foreseen)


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
        return Landmarks(points, weights, sample.indices, points)
    seeds, labels, negative = kmeans_plus_plus(engine, points, weights, count, rng, is_greedy=False)
    if negative:  # the kernel is indefinite, and no seed is nearest in any useful sense
        sizes = np.full(len(seeds), weights.sum() / len(seeds))
        return Landmarks(points[seeds], sizes, sample.indices[seeds], points[seeds])
    sizes = np.bincount(labels, weights, len(seeds))
    used = np.flatnonzero(sizes)
    landmarks = origins = points[seeds[used]]
    if may_move and can_move(engine, points):
        means = cell_means(as_dense(points), labels, weights)
        landmarks = _unless_rounded(means, as_dense(landmarks))
    return Landmarks(landmarks, sizes[used], sample.indices[seeds[used]], origins)


def can_move(engine: Engine, points: Points) -> bool:
    """Whether a mean of such rows is a row."""
    return is_dense(points) and engine.kernel.function is None


def guided_landmarks(
    points: Array,
    sample: Sample,
    scores: Array,
    count: int,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Landmarks:
    """The means of rows that have like scores.

    What a cell's rows do not share averages out, so these waste little on the minor directions.
    """
    engine, weights = Engine.euclidean(n_jobs).in_float32(True), sample.weights
    scores = (scores / (np.abs(scores).max() or 1)).astype(np.float32)
    _, labels, _ = kmeans_plus_plus(engine, scores, weights, count, rng, is_greedy=False)
    for _ in range(GUIDED_STEPS):
        centres = cell_means(scores, labels, weights)
        labels = engine.assign(scores, centres, None, engine.diagonal(centres)).labels
    used, firsts = np.unique(labels, return_index=True)
    means = _unless_rounded(cell_means(points, labels, weights), origins := points[firsts])
    return Landmarks(means, np.bincount(labels, weights)[used], sample.indices[firsts], origins)


def _unless_rounded(means: Array, members: Array) -> Array:
    """A member of each cell is taken if the mean differs from it only by rounding."""
    return np.where(abs(means - members) <= 1e-13 * abs(members), members, means)
