"""The named rules for gamma."""

import math

import numpy as np

from kcpca._engine import Engine, Kernel, NotFiniteError
from kcpca._rows.block import Block, add_fields
from kcpca._rows.rows import Rows
from kcpca._typing import Array, Points

RULES = ("variance", "median")
MEDIAN_ROWS = 2048


def gamma_by_rule(rows: Rows, rule: str, kernel: Kernel, n_jobs: int | None) -> float:
    engine = Engine(kernel.distance, n_jobs=n_jobs)
    try:
        spread = _median_distance(rows, engine) if rule == "median" else 0
        if not spread:
            _, mean, spread = rows.moments()
            if engine.kernel.distance_power != 2:
                spread = _mean_distance(rows, np.array([mean]), engine)
    except NotFiniteError:
        spread = math.inf
    if spread and not 1e-300 < spread < 1e300:
        raise ValueError(f"gamma={rule!r} is out of float64's range for these rows. Rescale X.")
    return 1 / spread if spread else 1.0


def _mean_distance(rows: Rows, point: Array, engine: Engine) -> float:
    def distances(block: Block) -> tuple[Array]:
        return (block.weights @ engine.matmul(block.points, point, -np.eye(1)),)

    return float(rows.reduce(distances, add_fields)[0][0] / rows.total_weight)


def _median_distance(rows: Rows, engine: Engine) -> float:
    """Between rows that differ, each pair weighing the product of its weights; 0 if none do."""
    points: Points
    if rows.n_rows <= MEDIAN_ROWS:
        points, weights, _ = rows.whole()
    else:  # a fixed seed, so that gamma depends on the rows alone
        points = rows.take(rows.choose(MEDIAN_ROWS, np.random.default_rng(0)))
        weights = np.ones(MEDIAN_ROWS)
    distances = -engine.gram(points, points)
    counted = np.triu(distances > 0)
    distances = distances[counted]
    if not distances.size or np.ptp(weights) == 0:
        return float(np.median(distances)) if distances.size else 0
    order = np.argsort(distances)
    below = np.cumsum(np.outer(weights, weights)[counted][order])
    middle = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(distances[order[middle]].mean())
