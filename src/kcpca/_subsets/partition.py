"""The paper's three ways to split rows into subsets."""

import numpy as np

from kcpca._engine import Engine
from kcpca._subsets.kmeans import KMeansParams, exact_kmeans
from kcpca._typing import Array, Points

PARTITIONS = ("kernel-kmeans", "equal", "random")


def partition(
    engine: Engine,
    points: Points,
    weights: Array,
    method: str,
    n_subsets: int,
    max_iter: int,
    rng: np.random.Generator,
) -> Array:
    """One label for each row. Kernel K-means leaves some unused if few rows are distinct."""
    n_rows = len(weights)
    n_subsets = min(n_subsets, n_rows)
    if method == "kernel-kmeans":
        params = KMeansParams(n_subsets, max_iter=max_iter)
        return exact_kmeans(engine, points, weights, params, rng).labels
    if method == "equal":
        return rng.permutation(n_rows) % n_subsets
    cuts = np.sort(rng.choice(n_rows - 1, n_subsets - 1, replace=False))
    return np.searchsorted(cuts, rng.permutation(n_rows))


def cut_up(labels: Array, most: int) -> Array:
    """Splits subsets of more than `most` rows. A narrow kernel puts nearly all rows in one."""
    labels = labels.copy()
    for label in np.flatnonzero(np.bincount(labels) > most):
        rest = np.flatnonzero(labels == label)[most:]
        labels[rest] = labels.max() + 1 + np.arange(len(rest)) // most
    return labels
