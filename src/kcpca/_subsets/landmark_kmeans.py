"""Kernel K-means with its centres on landmarks, in time proportional to the rows."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._rows import Block, Pool, Rows, Sample, add_fields
from kcpca._rows.conditioning import Pilot
from kcpca._subsets.block_matrix import BlockMatrix, Recipe, Span
from kcpca._subsets.kmeans import (
    Centres,
    Clustering,
    Search,
    Spread,
    best_of_starts,
    exact_kmeans,
    rounding_margin,
)
from kcpca._subsets.landmarks import (
    ROWS_PER_LANDMARK,
    Landmarks,
    distance_from_pilot,
    draw_landmarks,
)
from kcpca._subsets.relaxed import ClusteredSample, relaxed_clustering
from kcpca._typing import Array, is_dense

SAMPLE_ROWS_PER_CLUSTER = 3000
SMALL_SAMPLE_ROWS, MOST_SAMPLE_ROWS = 3000, 100_000
FEWEST_LANDMARKS, MOST_CENTRE_LANDMARKS = 48, 2048
MOST_LOST_SHARE = 5e-3  # of the inertia, for having the centres on landmarks
MOST_LOST_GAP = 0.1  # of the squared distance between two weak clusters


class Step(NamedTuple):
    """What a pass learns of each cluster. Two merge by addition."""

    sums: Array  # of the kernel, between each landmark and each cluster's rows
    sizes: Array
    diagonal_sums: Array
    inertia: float
    farthest: list[tuple[float, int]]  # distance and number, for a few rows of each block


def landmark_kmeans(
    rows: Rows, pilot: Pilot, n_landmarks: int | None, search: Search, rng: np.random.Generator
) -> Clustering:
    """Clusters the landmarks exactly; then a small sample, a larger one, and all the rows.

    With `n_landmarks` None, they grow until they hold the centres of the sample's clusters. If
    those are weak, the sample is clustered exactly, and the landmarks are placed by its clusters.
    """
    engine, (n_clusters, init, n_init, max_iter, tol) = pilot.engine, search
    engine.progress.start("sampling", rows.n_rows * len(pilot.gram))
    pool = Pool(rows, distance_from_pilot(pilot), rng)
    larger = pool.sample(min(SAMPLE_ROWS_PER_CLUSTER * n_clusters, MOST_SAMPLE_ROWS))
    sample = pool.sample(max(SMALL_SAMPLE_ROWS, 50 * n_clusters))
    sampled = Rows(rows.take(sample.indices), sample.weights)

    def from_seeds(span: Span) -> Clustering:
        points, weights, _ = span.blocks.landmarks
        start = best_of_starts(engine, points, weights, search._replace(n_init=1), rng).centres
        return _lloyd(sampled, engine, span, start, max_iter, 3 * tol)

    def from_labels(span: Span, labels: Array) -> Clustering:
        start = _centres_of(sampled, engine, span, labels, n_clusters)
        return _lloyd(sampled, engine, span, start, max_iter, 3 * tol)

    size, guide, exact = n_landmarks or max(FEWEST_LANDMARKS, 4 * n_clusters), None, None
    labels = None if isinstance(init, str) else init[sample.indices]
    while True:
        if guide is None:
            few = pool.sample(ROWS_PER_LANDMARK * size)
            landmarks = draw_landmarks(engine, rows, few, size, True, rng)
        else:
            landmarks = _within_clusters(engine, guide, size, rng)
        span = BlockMatrix(engine, landmarks, Recipe(), n_clusters, rng).span(engine.float32)
        best = from_seeds(span) if labels is None else from_labels(span, labels)
        if guide is None and best.spread.is_weak:
            guide = relaxed_clustering(rows, engine, pool, search, rng)
            sampled, labels, exact = guide.rows, guide.clustering.labels, None
            continue
        if n_landmarks or 2 * size > MOST_CENTRE_LANDMARKS:
            break
        if guide is None or exact is None:  # a guide's clusters stay as they are
            found = guide.clustering.labels if guide else best.labels
            exact = exact_kmeans(engine, *sampled.whole()[:2], found, n_clusters, max_iter=1).spread
        if _holds_centres(sampled, engine, span, found, exact, n_clusters):
            break
        size *= 2

    if not isinstance(init, str):
        start = _centres_of(rows, engine, span, init, n_clusters)
    else:
        runs = [best, *(from_seeds(span) for _ in range(n_init - 1))]
        start = min(runs, key=lambda run: run.inertia).centres
        more_rows = Rows(rows.take(larger.indices), larger.weights)
        start = _lloyd(more_rows, engine, span, start, max_iter, tol / 3).centres
    return _lloyd(rows, engine, span, start, max_iter, tol)


def _within_clusters(
    engine: Engine, guide: ClusteredSample, size: int, rng: np.random.Generator
) -> Landmarks:
    """Each cluster has its own, so that those which are means of rows lead to its centre."""
    (_, weights, chances), labels = guide.sample, guide.clustering.labels
    used, counts = np.unique(labels, return_counts=True)
    shares = 1 + (size - len(used)) * (counts + counts.mean()) // (2 * counts.sum())
    parts = []
    for label, count in zip(used, shares, strict=True):
        own = np.flatnonzero(labels == label)
        sample = Sample(own, weights[own], chances[own])
        parts.append(draw_landmarks(engine, guide.rows, sample, int(count), True, rng))
    points, sizes, own_indices = zip(*parts, strict=True)
    indices = np.concatenate(own_indices)
    is_moved = is_dense(points[0])
    joined = np.concatenate(points) if is_moved else guide.rows.take(indices)
    return Landmarks(joined, np.concatenate(sizes), guide.sample.indices[indices])


def _holds_centres(
    rows: Rows, engine: Engine, span: Span, labels: Array, exact: Spread, n_clusters: int
) -> bool:
    """Whether exact centres of these few rows would be hardly tighter, or farther apart."""
    points, weights, _ = rows.whole()
    centres, diagonal = _centres_of(rows, engine, span, labels, n_clusters), engine.diagonal(points)
    sizes, diagonal_sums, squared_weights = (
        np.bincount(labels, weights * each, n_clusters) for each in (1, diagonal, weights)
    )
    # An exact centre is also drawn toward each row by that row's own share of it.
    own_shares = squared_weights[sizes > 0] / exact.sizes**2

    inertia = weights @ (diagonal + engine.assign(points, *centres).least)
    allowed = MOST_LOST_SHARE + own_shares @ exact.sizes / weights.sum() / 2
    rounding = centres.margin * weights.sum()
    if inertia - exact.sizes @ exact.variances > allowed * abs(inertia) + rounding:
        return False
    # Between weak clusters, all that parts them may be less than that share of the inertia.
    noise = own_shares * exact.variances + 100 * centres.margin
    least_gaps = (1 - MOST_LOST_GAP) * (exact.gaps - noise - noise[:, None])
    ours = _spread(span, centres, sizes, diagonal_sums)
    return not (exact.is_weak and (ours.gaps < least_gaps).any())


def _spread(span: Span, centres: Centres, sizes: Array, diagonal_sums: Array) -> Spread:
    products = centres.coefficients.T @ span.blocks.products(centres.coefficients)
    return Spread.of(sizes, diagonal_sums, products)


def _lloyd(
    rows: Rows, engine: Engine, span: Span, centres: Centres, max_iter: int, tol: float
) -> Clustering:
    """Stops before a move of the centres that would gain less than `tol` of the inertia."""
    n_clusters = len(centres.norms)
    all_labels = np.empty(0 if rows.is_remote else rows.n_rows, np.intp)

    def assign(block: Block) -> Step:
        labels, least, sums = engine.assign(block.points, *centres, block.weights, with_sums=True)
        assert sums is not None
        if len(all_labels):
            all_labels[block.first : block.first + len(labels)] = labels
        diagonal = engine.diagonal(block.points)
        distances = diagonal + least
        sizes = np.bincount(labels, block.weights, n_clusters)
        diagonal_sums = np.bincount(labels, block.weights * diagonal, n_clusters)
        n_empty = min(int(np.count_nonzero(sizes == 0)), len(labels))
        far = np.argpartition(distances, -n_empty)[-n_empty:] if n_empty else labels[:0]
        farthest = [(distances[row], block.first + row) for row in far]
        return Step(sums, sizes, diagonal_sums, block.weights @ distances, farthest)

    for n_iter in range(1, max_iter + 1):
        engine.progress.start(f"step {n_iter}", rows.n_rows * len(centres.coefficients))
        step = rows.reduce(assign, add_fields)
        moved = _centres(span, step.sums, step.sizes, centres.margin)
        used = step.sizes > 0
        gain = _cost(centres, step, used) - _cost(moved, step, used)

        far = [
            row for gap, row in sorted(step.farthest, reverse=True) if gap > 100 * centres.margin
        ]
        empty = np.flatnonzero(~used)[: len(far)]
        if len(empty):
            products = engine.gram(centres.points, rows.take(np.array(far[: len(empty)])))
            moved.coefficients[:, empty], moved.norms[empty] = span.nearest_points(products)
            # A row that the landmarks cannot reach may leave its new cluster empty once more.
            gain = np.inf if n_iter <= 3 else gain
        if (
            gain <= max(tol * abs(step.inertia), centres.margin * rows.total_weight)
            or n_iter == max_iter
        ):
            break
        centres = moved
    spread = _spread(span, moved, step.sizes, step.diagonal_sums)
    return Clustering(centres, all_labels, int(used.sum()), float(step.inertia), n_iter, spread)


def _cost(centres: Centres, step: Step, used: Array) -> float:
    """The inertia of the step's clusters about these centres, less the sum of k(x, x)."""
    products = np.vdot(centres.coefficients[:, used], step.sums[:, used])
    return float(step.sizes[used] @ centres.norms[used] - 2 * products)


def _centres(span: Span, sums: Array, sizes: Array, margin: float) -> Centres:
    coefficients, norms = span.nearest_points(sums / np.where(sizes > 0, sizes, 1))
    coefficients[:, sizes == 0], norms[sizes == 0] = 0, np.inf
    return Centres(span.blocks.landmarks.points, coefficients, norms, margin)


def _centres_of(rows: Rows, engine: Engine, span: Span, labels: Array, n_clusters: int) -> Centres:
    points = span.blocks.landmarks.points

    def add_up(block: Block) -> tuple[Array, Array]:
        own = labels[block.first : block.first + len(block.weights)]
        sums = engine.matmul_sparse(
            points, block.points, own[None], block.weights[None], n_clusters
        )
        return sums, np.bincount(own, block.weights, n_clusters)

    sums, sizes = rows.reduce(add_up, add_fields)
    centres = _centres(span, sums, sizes, 0)
    return centres._replace(margin=rounding_margin(engine, engine.diagonal(points), centres.norms))
