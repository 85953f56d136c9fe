"""Exact kernel K-means, in memory proportional to the rows times the clusters."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._subsets.lloyd import Exemplars, FarRows, Lloyd, spare_rows
from kcpca._subsets.seeding import kmeans_plus_plus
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
    def of(cls, sizes: Array, diagonal_sums: Array, products: Array) -> Spread:
        """From each cluster's weight and sum of k(x, x), and the products between the centres."""
        used = np.flatnonzero(sizes)
        products, norms = products[used][:, used], products.diagonal()[used]
        gaps = norms + norms[:, None] - 2 * products
        np.fill_diagonal(gaps, np.inf)
        return cls(sizes[used], diagonal_sums[used] / sizes[used] - norms, gaps)

    @property
    def between(self) -> float:
        """The weighted sum of the centres' squared distances from the mean."""
        gaps = np.where(np.isinf(self.gaps), 0, np.abs(self.gaps))
        return float(self.sizes @ gaps @ self.sizes / (2 * self.sizes.sum()))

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
    exemplars: Exemplars

    def on(self, points: Points) -> Clustering:
        """With its centres on these rows, in place of their stored kernel matrix."""
        return self._replace(centres=self.centres._replace(points=points))


class KMeansParams(NamedTuple):
    n_clusters: int
    init: str | Array = "k-means++"  # or "random", or a label for each row
    n_init: int = 1
    max_iter: int = 300
    tol: float = 0  # for centres on landmarks
    n_landmarks: int | str = "all"  # or "auto"

    @property
    def first_sample_size(self) -> int:
        return max(3000, 50 * self.n_clusters)


def rounding_margin(engine: Engine, diagonal: Array, norms: Array) -> float:
    size = max(np.median(np.abs(diagonal)), np.median(np.abs(norms[np.isfinite(norms)])))
    return float(size * (2e-7 if engine.float32 else 1e-14))


class ExactLloyd(Lloyd):
    """Each centre is the mean of its members, so labels are all that need be updated.

    The distance from x to C is k(x, x) - 2 S[x, C] / |C| + sum(S[C, C]) / |C|^2, where S sums
    the kernel over each cluster. When rows move, only their own terms of S are computed again.
    """

    def __init__(self, engine: Engine, points: Points, weights: Array, n_clusters: int) -> None:
        self.engine, self.points, self.weights = engine, points, weights
        self.n_clusters, self.diagonal = n_clusters, engine.diagonal(points)
        self.row_starts = np.arange(len(weights)) * n_clusters  # in S

    def run(self, labels: Array, max_iter: int) -> Clustering:
        """From the given labels, moves rows to their nearest cluster until none moves."""
        self.members, self.labels, self.moved = labels, labels, np.arange(len(labels))
        self.iterate(max_iter)
        members, weights = self.members, self.weights
        coefficients = np.zeros((len(members), self.n_clusters))
        coefficients.put(self.row_starts + members, weights * self.shares[members])
        centres = Centres(self.points, coefficients, self.norms, self.margin)
        n_used, inertia = int(np.count_nonzero(self.counts)), float(weights @ self.distances)
        diagonal_sums = np.bincount(members, weights * self.diagonal, self.n_clusters)
        spread = Spread.of(self.sizes, diagonal_sums, coefficients.T @ self.sums * self.shares)
        exemplars = Exemplars.of(self.nearest, self.distances, self.n_clusters)
        return Clustering(centres, self.nearest, n_used, inertia, self.n_iter, spread, exemplars)

    def assign(self) -> tuple[Array, FarRows]:
        self._sum_over_clusters()
        self.sizes = sizes = np.bincount(self.members, self.weights, self.n_clusters)
        self.shares = shares = 1 / np.where(sizes > 0, sizes, np.inf)
        own_sums = self.weights * self.sums.take(self.row_starts + self.members)
        self.norms = np.bincount(self.members, own_sums, self.n_clusters) * shares * shares
        self.norms[sizes == 0] = np.inf
        if self.n_iter == 1:
            self.margin = rounding_margin(self.engine, self.diagonal, self.norms)
        self.nearest, least, _ = self.engine.nearest(self.sums, self.norms, self.margin, shares)
        self.distances = self.diagonal + least
        self.counts = np.bincount(self.nearest, minlength=self.n_clusters)
        return self.counts, spare_rows(self.nearest, self.distances)

    def update(self, empty: Array, seeds: Array) -> None:
        self.labels = self.nearest.copy()
        self.labels[seeds] = empty
        self.moved = (self.labels != self.members).nonzero()[0]

    def has_converged(self) -> bool:
        return not len(self.moved)

    def _sum_over_clusters(self) -> None:
        """Brings S from the last members to the new labels."""
        points, weights, labels, moved = self.points, self.weights, self.labels, self.moved
        product, n_clusters = self.engine.matmul_sparse, self.n_clusters
        self.engine.progress.start(f"step {self.n_iter}", len(labels) * len(moved))
        if 2 * len(moved) > len(labels):  # symmetry makes a new start cheaper
            self.sums = product(points, points, labels[None], weights[None], n_clusters)
        else:
            clusters = np.array([labels[moved], self.members[moved]])
            changes = np.array([weights[moved], -weights[moved]])
            self.sums += product(points, points[moved], clusters, changes, n_clusters)
        self.members = labels


def exact_kmeans(
    engine: Engine, points: Points, weights: Array, params: KMeansParams, rng: np.random.Generator
) -> Clustering:
    """The best from several starts."""
    n_clusters, init, n_init, max_iter, *_ = params
    engine, stored = engine.for_reuse(points)

    def start() -> Array:
        if not isinstance(init, str):
            return init
        if init == "k-means++":
            return kmeans_plus_plus(engine, stored, weights, n_clusters, rng)[1]
        seeds = stored[np.argsort(-weights / rng.exponential(size=len(weights)))[:n_clusters]]
        return engine.assign(stored, seeds, None, engine.diagonal(seeds)).labels

    lloyd = ExactLloyd(engine, stored, weights, n_clusters)
    runs = (lloyd.run(start(), max_iter) for _ in range(n_init))
    return min(runs, key=lambda run: run.inertia).on(points)
