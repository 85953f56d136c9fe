"""Kernel K-means with its centres on landmarks, in time proportional to the rows."""

from typing import NamedTuple

import numpy as np

from kcpca._conditioning import Pilot
from kcpca._engine import Engine
from kcpca._rows import Block, Pool, Rows, add_fields
from kcpca._subsets.block_matrix import BlockMatrix, Recipe, Span
from kcpca._subsets.kmeans import STARTS, Centres, Clustering, Search, exact_kmeans, rounding_margin
from kcpca._subsets.landmarks import (
    ROWS_PER_LANDMARK,
    distance_from_pilot,
    draw_landmarks,
)
from kcpca._typing import Array

SAMPLE_ROWS_PER_CLUSTER = 2000
MOST_SAMPLE_ROWS = 100_000


class Step(NamedTuple):
    """What a pass learns of each cluster. Two merge by addition."""

    sums: Array  # of the kernel, between each landmark and each cluster's rows
    sizes: Array
    inertia: float
    labels: list[Array]
    farthest: list[tuple[float, int]]  # distance and number, for a few rows of each block


def landmark_kmeans(
    rows: Rows, pilot: Pilot, n_landmarks: int, search: Search, rng: np.random.Generator
) -> Clustering:
    """Clusters the landmarks exactly, then a sample from there, and then all the rows."""
    engine = pilot.engine
    n_clusters, init, n_init, max_iter, tol = search
    size = max(min(SAMPLE_ROWS_PER_CLUSTER * n_clusters, MOST_SAMPLE_ROWS), 24 * n_landmarks)
    engine.progress.start("sampling", rows.n_rows * len(pilot.gram))
    pool = Pool(rows, distance_from_pilot(pilot), rng)
    sample, few = pool.sample(size), pool.sample(ROWS_PER_LANDMARK * n_landmarks)
    landmarks = draw_landmarks(engine, rows, few, n_landmarks, True, rng)
    span = BlockMatrix(engine, landmarks, Recipe(), n_clusters, rng).span(engine.single)
    if not isinstance(init, str):
        return _lloyd(
            rows, engine, span, _centres_of(rows, engine, span, init, n_clusters), max_iter, tol
        )

    sampled = Rows(rows.take(sample.numbers), sample.weights)
    reusable, points = engine.for_reuse(landmarks.points)

    def try_start() -> Clustering:
        labels = STARTS[init](reusable, points, landmarks.weights, n_clusters, rng)
        rough = exact_kmeans(reusable, points, landmarks.weights, labels, n_clusters, max_iter)
        centres = rough.centres._replace(points=landmarks.points)
        return _lloyd(sampled, engine, span, centres, max_iter, tol / 4)

    best = min((try_start() for _ in range(n_init)), key=lambda run: run.inertia)
    return _lloyd(rows, engine, span, best.centres, max_iter, tol)


def _lloyd(
    rows: Rows, engine: Engine, span: Span, centres: Centres, max_iter: int, tol: float
) -> Clustering:
    """Stops before a move of the centres that would gain less than `tol` of the inertia."""
    n_clusters = len(centres.norms)

    def assign(block: Block) -> Step:
        labels, least, sums = engine.assign(block.points, *centres, block.weights, with_sums=True)
        assert sums is not None
        distances = engine.diagonal(block.points) + least
        sizes = np.bincount(labels, block.weights, n_clusters)
        n_empty = min(int(np.count_nonzero(sizes == 0)), len(labels))
        far = np.argpartition(distances, -n_empty)[-n_empty:] if n_empty else []
        farthest = [(distances[row], block.first + row) for row in far]
        return Step(sums, sizes, block.weights @ distances, [labels], farthest)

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
    return Clustering(centres, np.concatenate(step.labels), float(step.inertia), n_iter)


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
