"""Ordinary K-means, for rows that are their own features."""

import numpy as np

from kcpca._engine import PRECOMPUTED, Engine, Kernel
from kcpca._subsets.kmeans import plus_plus_labels, refill
from kcpca._typing import Array, GramRows

MOST_STEPS = 300


def plain_kmeans(
    points: Array,
    weights: Array,
    n_clusters: int,
    n_init: int,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Array:
    """The centres from the best of several starts, for points whose entries are at most about 1."""
    engine = Engine(Kernel("linear"), n_jobs=n_jobs)

    def trial() -> tuple[float, Array]:
        labels = plus_plus_labels(engine, points, weights, n_clusters, rng)
        return plain_lloyd(points, weights, _means(points, weights, labels, n_clusters), n_jobs)

    return min((trial() for _ in range(n_init)), key=lambda result: result[0])[1]


def _means(points: Array, weights: Array, labels: Array, n_clusters: int) -> Array:
    sizes = np.bincount(labels, weights, n_clusters)
    sums = np.transpose([np.bincount(labels, column * weights, n_clusters) for column in points.T])
    return np.where(sizes[:, None] > 0, sums / np.maximum(sizes, 1e-300)[:, None], points[0])


def plain_lloyd(
    points: Array, weights: Array, centres: Array, n_jobs: int | None
) -> tuple[float, Array]:
    """The rows serve as the engine's kernel values, so one sweep assigns them and sums them."""
    engine, rows = Engine(PRECOMPUTED, n_jobs=n_jobs), GramRows(points)
    columns, squares, inertia = np.arange(points.shape[1]), (points**2).sum(axis=1), np.inf
    for _ in range(MOST_STEPS):
        norms = (centres**2).sum(axis=1)
        labels, least, sums = engine.assign(rows, columns, centres.T, norms, 0, weights, True)
        sizes = np.bincount(labels, weights, len(centres))
        if sizes.all():
            assert sums is not None
            centres = sums.T / sizes[:, None]
        else:
            labels = refill(labels, squares + least, len(centres), 1e-14)
            centres = _means(points, weights, labels, len(centres))
        inertia, before = float(weights @ (squares + least)), inertia
        if inertia >= before - 1e-6 * abs(inertia):
            break
    return inertia, centres
