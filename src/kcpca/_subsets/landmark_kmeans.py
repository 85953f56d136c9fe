"""Kernel K-means with its centres on landmarks, in time proportional to the rows."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, stack
from kcpca._rows import Block, Rows, Sample, add_fields
from kcpca._rows.conditioning import Pilot
from kcpca._subsets.block_matrix import BlockMatrix, Recipe
from kcpca._subsets.kmeans import (
    Centres,
    Clustering,
    ExactLloyd,
    KMeansParams,
    Spread,
    exact_kmeans,
    rounding_margin,
)
from kcpca._subsets.landmark_kernel import LandmarkKernel
from kcpca._subsets.landmarks import ROWS_PER_LANDMARK, Landmarks, draw_landmarks, first_pool
from kcpca._subsets.lloyd import Exemplars, FarRows, Lloyd
from kcpca._subsets.relaxed import relaxed_clustering
from kcpca._typing import Array

LARGER_ROWS_PER_CLUSTER = 3000  # in the second sample
FEWEST_LANDMARKS, MOST_CENTRE_LANDMARKS = 32, 2048
MOST_LOST_SHARE = 5e-3  # of the variance, for having the centres on landmarks
MOST_LOST_BY_LABELS = 1.5e-3  # of the inertia, for the rows that exact centres would move
FEWEST_JUDGING_ROWS = 1000
MOST_LOST_GAP = 0.1  # of the squared distance between two weak clusters


class ClusterSums(NamedTuple):
    """What a pass learns of each cluster. Two merge by addition."""

    sums: Array  # of the kernel, between each landmark and each cluster's rows
    sizes: Array
    diagonal_sums: Array
    inertia: float
    farthest: list[tuple[float, int]]  # distance and index, for a few rows of each block
    exemplars: Exemplars

    def cost(self, centres: Centres) -> float:
        """The inertia of the clusters about these centres, less the sum of k(x, x)."""
        used = self.sizes > 0
        products = np.vdot(centres.coefficients[:, used], self.sums[:, used])
        return float(self.sizes[used] @ centres.norms[used] - 2 * products)


class Judges(NamedTuple):
    """A few rows of a sample, whose exact centres the landmarks must hold."""

    indices: Array
    rows: Rows
    lloyd: ExactLloyd

    @classmethod
    def among(cls, sampled: Rows, engine: Engine, n_clusters: int) -> Judges:
        count = min(sampled.n_rows, max(FEWEST_JUDGING_ROWS, 50 * n_clusters))
        indices = np.arange(count) * sampled.n_rows // count
        points, weights = sampled.take(indices), sampled.weights()[indices]
        lloyd = ExactLloyd(*engine.for_reuse(points), weights, n_clusters)
        return cls(indices, Rows(points, weights), lloyd)


def landmark_kmeans(
    rows: Rows, pilot: Pilot, params: KMeansParams, rng: np.random.Generator
) -> Clustering:
    """With "auto", the landmarks double until they hold the centres of a sample's clusters."""
    engine, (n_clusters, init, n_init, _, tol, count) = pilot.engine, params
    fewest = max(FEWEST_LANDMARKS, 3 * n_clusters)
    size, most = (fewest, MOST_CENTRE_LANDMARKS) if isinstance(count, str) else (count, count)

    # 1. A small sample, and a larger one.
    engine.progress.start("sampling", rows.n_rows * len(pilot.gram))
    pool = first_pool(rows, pilot, rng)
    larger = pool.sample(min(LARGER_ROWS_PER_CLUSTER * n_clusters, rows.n_standing))
    sample = pool.sample(params.first_sample_size)
    sampled = Rows(rows.take(sample.indices), sample.weights)
    given = None if isinstance(init, str) else init[sample.indices]

    # 2. Landmarks, on which the small sample is clustered.
    judges = cache(partial(Judges.among, sampled, engine, n_clusters))
    while True:
        few = pool.sample(ROWS_PER_LANDMARK * size)
        landmarks = draw_landmarks(engine, rows, few, size, True, rng)
        lloyd = LandmarkLloyd(engine, landmarks, params, rng)
        start = lloyd.seed(rng) if given is None else lloyd.means(sampled, given)
        best = lloyd.run(sampled, start, 3 * tol)
        if best.spread.is_weak or 2 * size > most or lloyd.holds_labels(judges(), best.labels):
            break
        size *= 2

    # 3. Weak clusters are found again from the relaxed problem, and each gets its own landmarks.
    if best.spread.is_weak:
        sample, sampled, relaxed = relaxed_clustering(rows, engine, pool, params, rng)
        labels = relaxed.labels
        exact = _exact_spread(engine, sampled, labels, n_clusters) if 2 * size <= most else None
        while True:
            landmarks = _within_clusters(engine, sample, sampled, labels, size, rng)
            lloyd = LandmarkLloyd(engine, landmarks, params, rng)
            if exact is None or 2 * size > most or lloyd.holds_centres(sampled, labels, exact):
                break
            size *= 2
        best = lloyd.run(sampled, lloyd.means(sampled, labels), 3 * tol)

    # 4. Given labels, or else the best start after the larger sample, go on to all the rows.
    if not isinstance(init, str):
        return lloyd.run(rows, lloyd.means(rows, init), tol)
    others = [lloyd.run(sampled, lloyd.seed(rng), 3 * tol) for _ in range(n_init - 1)]
    best = min([best, *others], key=lambda run: run.inertia)
    if not lloyd.keeps_columns(rows):  # or else steps on all the rows are cheap
        best = lloyd.run(Rows(rows.take(larger.indices), larger.weights), best.centres, tol / 3)
    return lloyd.run(rows, best.centres, tol)


def _within_clusters(
    engine: Engine, sample: Sample, rows: Rows, labels: Array, size: int, rng: np.random.Generator
) -> Landmarks:
    """Each cluster has its own, so that those which are means of rows lead to its centre."""
    used, counts = np.unique(labels, return_counts=True)
    shares = 1 + (size - len(used)) * (counts + counts.mean()) // (2 * counts.sum())
    drawn = []
    for label, count in zip(used, shares, strict=True):
        own = np.flatnonzero(labels == label)
        members = Sample(own, sample.weights[own], sample.chances[own])
        drawn.append(draw_landmarks(engine, rows, members, int(count), True, rng))
    points, sizes, own_indices, origins = zip(*drawn, strict=True)
    indices = sample.indices[np.concatenate(own_indices)]
    return Landmarks(stack(points), np.concatenate(sizes), indices, stack(origins))


def _exact_spread(engine: Engine, rows: Rows, labels: Array, n_clusters: int) -> Spread:
    return ExactLloyd(engine, *rows.whole()[:2], n_clusters).run(labels, max_iter=1).spread


class LandmarkLloyd(Lloyd):
    """Each centre is the point in the landmarks' span that is nearest to its cluster's mean."""

    def __init__(
        self, engine: Engine, landmarks: Landmarks, params: KMeansParams, rng: np.random.Generator
    ) -> None:
        self.engine, self.landmarks, self.params = engine, landmarks, params
        self.n_clusters = params.n_clusters
        blocks = BlockMatrix(engine, landmarks, Recipe(), params.n_clusters, rng)
        self.span, self.rows = blocks.span(engine.float32), Rows(landmarks.points)

    def keeps_columns(self, rows: Rows) -> bool:
        return LandmarkKernel.of(rows, self.engine, self.landmarks.points).kept is not None

    def seed(self, rng: np.random.Generator) -> Centres:
        """From clustering the landmarks themselves."""
        points, weights, *_ = self.landmarks
        params = self.params._replace(n_init=1)
        return exact_kmeans(self.engine, points, weights, params, rng).centres

    def means(self, rows: Rows, labels: Array) -> Centres:
        engine, points, n_clusters = self.engine, self.landmarks.points, self.n_clusters

        def add_up(block: Block) -> tuple[Array, Array]:
            own, weights = labels[block.first : block.first + len(block.weights)], block.weights
            sums = engine.matmul_sparse(points, block.points, own[None], weights[None], n_clusters)
            return sums, np.bincount(own, weights, n_clusters)

        coefficients, norms = self._project(*rows.reduce(add_up, add_fields))
        margin = rounding_margin(engine, engine.diagonal(points), norms)
        return Centres(points, coefficients, norms, margin)

    def run(self, rows: Rows, centres: Centres, tol: float) -> Clustering:
        """Stops before a move of the centres that would gain less than `tol` of the variance."""
        if rows is not self.rows:
            self.columns = LandmarkKernel.of(rows, self.engine, self.landmarks.points)
        self.rows, self.moved, self.margin, self.tol = rows, centres, centres.margin, tol
        self.labels = np.empty(0 if rows.is_remote else rows.n_rows, np.intp)
        self.iterate(self.params.max_iter)
        _, sizes, diagonal_sums, inertia, _, exemplars = self.totals
        n_used = int(np.count_nonzero(sizes))
        spread = self._spread(self.moved, sizes, diagonal_sums)
        return Clustering(
            self.centres, self.labels, n_used, float(inertia), self.n_iter, spread, exemplars
        )

    def assign(self) -> tuple[Array, FarRows]:
        self.centres = self.moved
        n_values = self.rows.n_rows * len(self.centres.coefficients)
        self.engine.progress.start(f"step {self.n_iter}", n_values)
        assign = partial(_assign_block, self.columns, self.centres, self.labels)
        self.totals = self.rows.reduce(assign, add_fields)
        return self.totals.sizes, sorted(self.totals.farthest, reverse=True)

    def update(self, empty: Array, seeds: Array) -> None:
        coefficients, norms = self._project(self.totals.sums, self.totals.sizes)
        if len(empty):
            products = self.engine.gram(self.landmarks.points, self.rows.take(seeds))
            coefficients[:, empty], norms[empty] = self.span.nearest_points(products)
        self.moved = Centres(self.landmarks.points, coefficients, norms, self.margin)
        self.has_refilled = len(empty) > 0

    def has_converged(self) -> bool:
        # A row that the landmarks cannot reach may leave its new cluster empty once more.
        if self.has_refilled and self.n_iter <= 3:
            return False
        totals, rounding = self.totals, self.margin * self.rows.total_weight
        gain = totals.cost(self.centres) - totals.cost(self.moved)
        shares = totals.sizes / totals.sizes.sum()
        of_mean = totals.sums.sum(axis=1) @ (self.moved.coefficients @ shares)
        variance = _capped(totals.diagonal_sums.sum() - of_mean, totals.inertia)
        return gain <= max(self.tol * variance, rounding)

    def holds_labels(self, judges: Judges, labels: Array) -> bool:
        """Whether exact centres would move hardly any of some rows, and be not much tighter."""
        rows, lloyd, labels = judges.rows, judges.lloyd, labels[judges.indices]
        points, weights, _ = rows.whole()
        exact = lloyd.run(labels, max_iter=1)
        ours = self.engine.assign(points, *self.means(rows, labels)).labels
        distances = lloyd.norms - 2 * lloyd.sums * lloyd.shares
        lost = weights @ (distances[np.arange(len(ours)), ours] - distances.min(axis=1))
        most = MOST_LOST_BY_LABELS * abs(exact.inertia) + exact.centres.margin * rows.total_weight
        return lost <= most and self.holds_centres(rows, labels, exact.spread)

    def holds_centres(self, rows: Rows, labels: Array, exact: Spread) -> bool:
        """Whether exact centres of these few rows would be hardly tighter, or farther apart."""
        points, weights, _ = rows.whole()
        centres, diagonal = self.means(rows, labels), self.engine.diagonal(points)
        sizes, diagonal_sums, squared_weights = (
            np.bincount(labels, weights * each, self.n_clusters) for each in (1, diagonal, weights)
        )
        # An exact centre is also drawn toward each row by that row's own share of it.
        own_shares = squared_weights[sizes > 0] / exact.sizes**2

        inertia = weights @ (diagonal + self.engine.assign(points, *centres).least)
        allowed = own_shares @ exact.sizes / weights.sum() / 2 * abs(inertia)
        allowed += MOST_LOST_SHARE * _capped(abs(inertia) + exact.between, inertia)
        allowed += centres.margin * weights.sum()
        if inertia - exact.sizes @ exact.variances > allowed:
            return False
        # Between weak clusters, all that parts them may be less than that share of the inertia.
        noise = own_shares * exact.variances + 100 * centres.margin
        least_gaps = (1 - MOST_LOST_GAP) * (exact.gaps - noise - noise[:, None])
        ours = self._spread(centres, sizes, diagonal_sums)
        return not (exact.is_weak and (ours.gaps < least_gaps).any())

    def _project(self, sums: Array, sizes: Array) -> tuple[Array, Array]:
        coefficients, norms = self.span.nearest_points(sums / np.where(sizes > 0, sizes, 1))
        coefficients[:, sizes == 0], norms[sizes == 0] = 0, np.inf
        return coefficients, norms

    def _spread(self, centres: Centres, sizes: Array, diagonal_sums: Array) -> Spread:
        products = centres.coefficients.T @ self.span.blocks.products(centres.coefficients)
        return Spread.of(sizes, diagonal_sums, products)


def _capped(variance: float, inertia: float) -> float:
    """A few far rows must not make all the others' inertia look small."""
    return min(max(variance, abs(inertia)), 6 * abs(inertia))


def _assign_block(
    columns: LandmarkKernel, centres: Centres, all_labels: Array, block: Block
) -> ClusterSums:
    engine, X, Y = columns.operands(block)
    labels, distances, sums = engine.assign(X, Y, *centres[1:], block.weights, with_sums=True)
    assert sums is not None
    if len(all_labels):
        all_labels[block.first : block.first + len(labels)] = labels
    diagonal, n_clusters = columns.engine.diagonal(block.points), len(centres.norms)
    distances += diagonal
    sizes = np.bincount(labels, block.weights, n_clusters)
    diagonal_sums = sizes * diagonal[0]
    if not columns.engine.kernel.distance_power:
        diagonal_sums = np.bincount(labels, block.weights * diagonal, n_clusters)
    n_empty = min(int(np.count_nonzero(sizes == 0)), len(labels))
    far = np.argpartition(distances, -n_empty)[-n_empty:] if n_empty else labels[:0]
    farthest = [(distances[row], block.first + row) for row in far]
    exemplars = Exemplars.of(labels, distances, n_clusters, block.first)
    return ClusterSums(
        sums, sizes, diagonal_sums, float(block.weights @ distances), farthest, exemplars
    )
