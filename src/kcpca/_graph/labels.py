"""Clusters from a spectral embedding. Each way gives a rule, which also labels new rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, svd

from kcpca._engine import Engine
from kcpca._rows import Pool, Rows
from kcpca._subsets import PlainLloyd, plain_kmeans
from kcpca._typing import Array, saved_as

KMEANS_SAMPLE_ROWS = 4000  # on which the starts are compared


@saved_as("labeller", "directions norms ignores_signs")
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
    points, engine = (embedding - centre) / unit, Engine.euclidean(n_jobs)
    size = max(KMEANS_SAMPLE_ROWS, 50 * n_clusters)
    indices, weights, _ = Pool(Rows(points), engine.diagonal, rng).sample(size)
    centres = plain_kmeans(points[indices], weights, n_clusters, n_init, n_jobs, rng)
    if len(indices) < len(points):
        _, centres = PlainLloyd(points, np.ones(len(points)), n_clusters, n_jobs).run(centres)
    norms = (centres**2).sum(axis=1) + 2 * centres @ (centre / unit)
    return Labeller(centres.T / unit, norms)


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
