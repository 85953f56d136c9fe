"""Keeps rounding out of centred kernels, by looking at a few rows first."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, central_row, precision
from kcpca._rows.rows import Rows
from kcpca._typing import Array, Points

PILOT_ROWS = 24


class Pilot(NamedTuple):
    """A few rows, drawn by weight."""

    engine: Engine  # its `float32` says whether float32 tells rows apart
    points: Points
    gram: Array


def condition(rows: Rows, engine: Engine, rng: np.random.Generator, center: bool = True) -> Pilot:
    """Takes from the kernel what centring would only cancel, if there is much of it."""
    points = rows.take(np.sort(rows.choose(PILOT_ROWS, rng)))
    engine = engine.in_float64()
    kernel, gram = engine.kernel, engine.gram(points, points)

    if center and kernel.name == "linear":
        kernel = kernel._replace(origin=central_row(points))
    elif (
        center
        and kernel.has_gamma
        and (kernel.name != "poly" or min(kernel.coef0, kernel.degree) > 0)
    ):
        flat = engine._replace(kernel=kernel._replace(gamma=0)).diagonal(points[:1])[0]
        is_saturated = kernel.name == "sigmoid" and np.median(gram) > 0.9
        if is_saturated and np.median(1 - gram) <= np.abs(gram - flat).max():
            kernel = kernel._replace(drop_limit=True)
        elif np.abs(gram - flat).max() <= 0.1 * abs(flat):
            kernel = kernel._replace(drop_constant=True)
    if kernel is not engine.kernel:
        engine = engine._replace(kernel=kernel)
        gram = engine.gram(points, points)

    return Pilot(engine.in_float32(precision.float32_for_distances(gram)), points, gram)


def for_all_rows(pilot: Pilot, rows: Rows) -> Pilot:
    """Allows float32 only if it still tells rows apart beside the largest, which may be rare."""
    engine = pilot.engine
    if not engine.float32 or (engine.kernel.distance_power and not engine.kernel.drop_constant):
        return pilot
    largest = rows.reduce(lambda block: np.abs(engine.diagonal(block.points)).max(), max)
    float32 = precision.float32_beside_outliers(engine.kernel, pilot.gram, largest)
    return pilot._replace(engine=engine.in_float32(float32))
