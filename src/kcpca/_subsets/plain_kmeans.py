"""Ordinary K-means, for rows that are their own features."""

import numpy as np

from kcpca._engine import PRECOMPUTED, Engine
from kcpca._subsets.lloyd import FarRows, Lloyd, spare_rows
from kcpca._subsets.seeding import kmeans_plus_plus
from kcpca._typing import Array, GramRows

MOST_LLOYD_STEPS = 300


def plain_kmeans(
    points: Array,
    weights: Array,
    n_clusters: int,
    n_init: int,
    n_jobs: int | None,
    rng: np.random.Generator,
) -> Array:
    """The centres from the best of several starts, for points whose entries are at most about 1."""
    engine = Engine.euclidean(n_jobs)
    starts = (kmeans_plus_plus(engine, points, weights, n_clusters, rng)[1] for _ in range(n_init))
    lloyd = PlainLloyd(points, weights, n_clusters, n_jobs)
    return min((lloyd.run(lloyd.means(labels)) for labels in starts), key=lambda run: run[0])[1]


class PlainLloyd(Lloyd):
    """The rows serve as the engine's kernel values, so one sweep assigns them and sums them."""

    margin = 1e-16

    def __init__(self, points: Array, weights: Array, n_clusters: int, n_jobs: int | None) -> None:
        self.points, self.weights, self.n_clusters = points, weights, n_clusters
        self.engine, self.squares = Engine(PRECOMPUTED, n_jobs=n_jobs), (points**2).sum(axis=1)
        self.operands = GramRows(points), np.arange(points.shape[1])

    def run(self, centres: Array) -> tuple[float, Array]:
        """The inertia and the centres at the end."""
        self.centres, self.inertia = centres, np.inf
        self.iterate(MOST_LLOYD_STEPS)
        return self.inertia, self.centres

    def assign(self) -> tuple[Array, FarRows]:
        norms = (self.centres**2).sum(axis=1)
        self.labels, least, self.sums = self.engine.assign(
            *self.operands, self.centres.T, norms, 0, self.weights, with_sums=True
        )
        distances = self.squares + least
        self.inertia, self.last_inertia = float(self.weights @ distances), self.inertia
        self.sizes = np.bincount(self.labels, self.weights, self.n_clusters)
        return self.sizes, spare_rows(self.labels, distances)

    def update(self, empty: Array, seeds: Array) -> None:
        assert self.sums is not None
        self.labels[seeds] = empty
        is_full = self.sizes.all()  # or else the sums miss the rows that have just moved
        self.centres = self.sums.T / self.sizes[:, None] if is_full else self.means(self.labels)

    def has_converged(self) -> bool:
        return self.inertia >= self.last_inertia - 1e-6 * abs(self.inertia)

    def means(self, labels: Array) -> Array:
        """An empty cluster's is the first row."""
        sizes = np.bincount(labels, self.weights, self.n_clusters)[:, None]
        sums = [np.bincount(labels, x * self.weights, self.n_clusters) for x in self.points.T]
        return np.where(sizes > 0, np.transpose(sums) / np.maximum(sizes, 1e-300), self.points[0])
