"""Exact kernel K-means, in memory proportional to the rows times the clusters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._typing import Array, Points, saved_as

WEAK = 12  # the sum of two clusters' variances, over their squared gap
STRAY = 200  # the inertia of a cluster, over what joining two would add


@saved_as("centres", "points coefficients norms margin")
class Centres(NamedTuple):
    """Points in feature space: centre c is the sum of coefficients[j, c] phi(points[j])."""

    points: Points
    coefficients: Array
    norms: Array  # squared; infinite for a cluster that is empty
    margin: float  # distances that differ by less are equal but for rounding


class Spread(NamedTuple):
    """Of the clusters that have rows."""

    sizes: Array
    variances: Array  # the mean squared distance of a cluster's rows from its centre
    gaps: Array  # squared, between each two centres; infinite from a centre to itself

    @classmethod
    def of(cls, sizes: Array, diagonal_sums: Array, products: Array) -> "Spread":
        """From each cluster's weight and sum of k(x, x), and the products between the centres."""
        used = np.flatnonzero(sizes)
        products, norms = products[used][:, used], products.diagonal()[used]
        gaps = norms + norms[:, None] - 2 * products
        np.fill_diagonal(gaps, np.inf)
        return cls(sizes[used], diagonal_sums[used] / sizes[used] - norms, gaps)

    @property
    def is_weak(self) -> bool:
        """Whether two clusters are wide for their gap, or one is spent on a few stray rows.

        Both happen among many columns, where K-means easily misses better clusters.
        """
        sizes, variances, gaps = self.sizes, self.variances, np.abs(self.gaps)
        least_join = (gaps / (1 / sizes + 1 / sizes[:, None])).min()
        is_wide = (variances + variances[:, None] > WEAK * gaps).any()
        return bool(is_wide or (sizes * variances).max() > STRAY * least_join)


class Clustering(NamedTuple):
    centres: Centres
    labels: Array  # of the nearest centre; empty for remote rows
    n_used: int  # of the clusters
    inertia: float
    n_iter: int
    spread: Spread


class Search(NamedTuple):
    n_clusters: int
    init: str | Array = "k-means++"  # or a label for each row
    n_init: int = 1
    max_iter: int = 300
    tol: float = 0  # for centres on landmarks


def rounding_margin(engine: Engine, diagonal: Array, norms: Array) -> float:
    size = max(np.median(np.abs(diagonal)), np.median(np.abs(norms[np.isfinite(norms)])))
    return float(size * (2e-7 if engine.float32 else 1e-14))


def exact_kmeans(
    engine: Engine, points: Points, weights: Array, labels: Array, n_clusters: int, max_iter: int
) -> Clustering:
    """From the given labels, moves rows to their nearest cluster until none moves.

    The distance from x to C is k(x, x) - 2 S[x, C] / |C| + sum(S[C, C]) / |C|^2, where S sums
    the kernel over each cluster. When rows move, only their own terms of S are computed again.
    """
    everyone, diagonal = np.arange(len(labels)), engine.diagonal(points)
    moved, members, row_starts = everyone, labels, everyone * n_clusters

    for n_iter in range(1, max_iter + 1):
        engine.progress.start(f"step {n_iter}", len(labels) * len(moved))
        if 2 * len(moved) > len(labels):  # symmetry makes a new start cheaper
            sums = engine.matmul_sparse(points, points, labels[None], weights[None], n_clusters)
        else:
            clusters = np.array([labels[moved], members[moved]])
            changes = np.array([weights[moved], -weights[moved]])
            sums += engine.matmul_sparse(points, points[moved], clusters, changes, n_clusters)

        members = labels
        sizes = np.bincount(members, weights, n_clusters)
        shares = 1 / np.where(sizes > 0, sizes, np.inf)
        norms = (
            np.bincount(members, weights * sums.take(row_starts + members), n_clusters)
            * shares
            * shares
        )
        norms[sizes == 0] = np.inf
        if n_iter == 1:
            margin = rounding_margin(engine, diagonal, norms)
        nearest, least, _ = engine.nearest(sums, norms, margin, shares)

        labels = refill(nearest, diagonal + least, n_clusters, 100 * margin)
        moved = np.flatnonzero(labels != members)
        if not len(moved):
            break

    coefficients = np.zeros((len(labels), n_clusters))
    coefficients[everyone, members] = weights * shares[members]
    inertia = float(weights @ (diagonal + least))
    n_used = int(np.count_nonzero(np.bincount(nearest)))
    centres = Centres(points, coefficients, norms, margin)
    diagonal_sums = np.bincount(members, weights * diagonal, n_clusters)
    spread = Spread.of(sizes, diagonal_sums, coefficients.T @ sums * shares)
    return Clustering(centres, nearest, n_used, inertia, n_iter, spread)


def refill(labels: Array, distances: Array, n_clusters: int, floor: float) -> Array:
    """Gives each empty cluster one of the farthest rows, while any is off its centre."""
    counts = np.bincount(labels, minlength=n_clusters)
    empty = list(np.flatnonzero(counts == 0))
    if empty:
        labels = labels.copy()
        for row in np.argsort(-distances, kind="stable"):
            if not empty or distances[row] <= floor:
                break
            if counts[labels[row]] > 1:
                counts[labels[row]] -= 1
                labels[row] = empty.pop(0)
    return labels


def plus_plus_labels(
    engine: Engine, points: Points, weights: Array, n_clusters: int, rng: np.random.Generator
) -> Array:
    """Greedy k-means++ in feature space: each seed is the best of a few, drawn by distance."""
    diagonal = engine.diagonal(points)
    labels, nearest = np.zeros(len(weights), np.intp), np.full(len(weights), np.inf)
    for cluster in range(n_clusters):
        odds = np.cumsum(weights * nearest if cluster else weights)
        if odds[-1] <= 0:
            break
        draws = rng.random(2 + int(np.log(n_clusters)) if cluster else 1) * odds[-1]
        trials = np.minimum(np.searchsorted(odds, draws, side="right"), len(odds) - 1)
        if engine.has_tile(points, points) and points.shape[1] > 16:
            products = engine.gram(points, points[trials]).T.copy()  # transposes only the trials
        else:
            products = engine.gram(points[trials], points)
        distances = diagonal[trials, None] + diagonal - 2 * products
        distances = np.minimum(np.abs(distances), nearest)
        best = distances[np.argmin(distances @ weights)]
        labels[best < nearest] = cluster
        nearest = best
    return labels


def random_labels(
    engine: Engine, points: Points, weights: Array, n_clusters: int, rng: np.random.Generator
) -> Array:
    """The nearest of some rows, drawn by weight."""
    seeds = points[np.argsort(-weights / rng.exponential(size=len(weights)))[:n_clusters]]
    return engine.assign(points, seeds, None, engine.diagonal(seeds)).labels


STARTS: dict[str, Callable[[Engine, Points, Array, int, np.random.Generator], Array]] = {
    "k-means++": plus_plus_labels,
    "random": random_labels,
}


def best_of_starts(
    engine: Engine, points: Points, weights: Array, search: Search, rng: np.random.Generator
) -> Clustering:
    """Exact kernel K-means from the given labels, or the best from several starts."""
    n_clusters, init, n_init, max_iter, _ = search
    engine, rows = engine.for_reuse(points)
    starts = (
        (STARTS[init](engine, rows, weights, n_clusters, rng) for _ in range(n_init))
        if isinstance(init, str)
        else [init]
    )
    runs = (exact_kmeans(engine, rows, weights, start, n_clusters, max_iter) for start in starts)
    best = min(runs, key=lambda run: run.inertia)
    return best._replace(centres=best.centres._replace(points=points))
