"""Clusters from a spectral embedding. Each way gives a rule, which also labels new rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, svd

from kcpca._engine import Engine, Kernel, as_precomputed
from kcpca._rows import Pool, Rows
from kcpca._subsets import plus_plus_labels, refill
from kcpca._typing import Array

SAMPLED_ROWS = 4000  # for the trials of k-means
MOST_STEPS = 300


class Labeller(NamedTuple):
    """A row e takes the label with the least norms - 2 e directions."""

    directions: Array
    norms: Array
    ignores_signs: bool = False

    def labels(self, embedding: Array) -> Array:
        products = embedding[:, : len(self.directions)] @ self.directions
        return np.argmin(
            self.norms - 2 * (np.abs(products) if self.ignores_signs else products), axis=1
        )


def by_kmeans(
    embedding: Array, n_clusters: int, n_init: int, n_jobs: int | None, rng: np.random.Generator
) -> Labeller:
    """The best of several starts on a weighted sample, finished on all the rows."""
    centre = np.median(embedding[:: 1 + len(embedding) // 1000], axis=0)
    unit = np.abs(embedding - centre).max() or 1.0
    points, engine = (embedding - centre) / unit, Engine(Kernel("linear"), n_jobs=n_jobs)
    size = max(SAMPLED_ROWS, 50 * n_clusters)
    numbers, weights, _ = Pool(Rows(points), engine.diagonal, rng).sample(size)
    sample = points[numbers]

    def trial() -> tuple[float, Array]:
        labels = plus_plus_labels(engine, sample, weights, n_clusters, rng)
        return _lloyd(sample, weights, _means(sample, weights, labels, n_clusters), n_jobs)

    _, centres = min((trial() for _ in range(n_init)), key=lambda result: result[0])
    if len(sample) < len(points):
        _, centres = _lloyd(points, np.ones(len(points)), centres, n_jobs)
    norms = (centres**2).sum(axis=1) + 2 * centres @ (centre / unit)
    return Labeller(centres.T / unit, norms)


def _means(points: Array, weights: Array, labels: Array, n_clusters: int) -> Array:
    sizes = np.bincount(labels, weights, n_clusters)
    sums = np.transpose([np.bincount(labels, column * weights, n_clusters) for column in points.T])
    return np.where(sizes[:, None] > 0, sums / np.maximum(sizes, 1e-300)[:, None], points[0])


def _lloyd(
    points: Array, weights: Array, centres: Array, n_jobs: int | None
) -> tuple[float, Array]:
    """The rows serve as the engine's kernel values, so one sweep assigns them and sums them."""
    engine, rows = Engine(Kernel("precomputed"), n_jobs=n_jobs), as_precomputed(points)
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


def by_pivots(embedding: Array, n_clusters: int, *_: object) -> Labeller:
    """Damle, Minden and Ying (2019): rotates the axes onto rows that a pivoted QR picks."""
    columns = embedding[:, :n_clusters]
    pivots = qr(columns.T, mode="r", pivoting=True)[1][: columns.shape[1]]
    return Labeller(_nearest_rotation(columns[pivots].T), np.zeros(columns.shape[1]), True)


def by_rotation(
    embedding: Array, n_clusters: int, _: int, __: int | None, rng: np.random.Generator
) -> Labeller:
    """Yu and Shi (2003): alternates between labels and the rotation that fits them best."""
    columns = embedding[:, :n_clusters]
    scales = 1 / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    directions = columns * scales
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)
    width = len(scales)

    picked, overlaps = [int(rng.integers(len(columns)))], np.zeros(len(columns))
    while len(picked) < width:
        overlaps += np.abs(directions @ directions[picked[-1]])
        picked.append(int(overlaps.argmin()))
    rotation, labels = directions[picked].T, None
    for _ in range(30):
        labels, before = (directions @ rotation).argmax(axis=1), labels
        if before is not None and np.array_equal(labels, before):
            break
        rotation = _nearest_rotation(
            np.array([np.bincount(labels, c, width) for c in directions.T])
        )
    return Labeller(scales[:, None] * rotation, np.zeros(width))


def _nearest_rotation(matrix: Array) -> Array:
    left, _, right = svd(matrix)
    return left @ right


LABELLERS: dict[str, Callable[..., Labeller]] = {
    "kmeans": by_kmeans,
    "discretize": by_rotation,
    "cluster_qr": by_pivots,
}
