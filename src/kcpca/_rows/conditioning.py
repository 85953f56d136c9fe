"""Keeps rounding out of centred kernels, by looking at a few rows first."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._rows import Rows
from kcpca._typing import Array, Points

PILOT_ROWS = 24


class Pilot(NamedTuple):
    """A few rows, drawn by weight."""

    engine: Engine  # its `single` says whether float32 tells rows apart
    points: Points
    gram: Array


def single_suffices(magnitude: float, resolution: float) -> bool:
    """Whether float32 holds sums of this magnitude, to this resolution."""
    return 1e-15 < magnitude < 1e20 and magnitude * float(np.finfo(np.float32).eps) <= resolution


def condition(rows: Rows, engine: Engine, rng: np.random.Generator, center: bool = True) -> Pilot:
    """Takes from the kernel what centring would only cancel, if there is much of it."""
    points = rows.take(np.sort(rows.choose(PILOT_ROWS, rng)))
    engine = engine._replace(single=False)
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

    variance = gram.diagonal().mean() - gram.mean()
    single = single_suffices(np.abs(gram).mean(), 1e-4 * variance)
    return Pilot(engine._replace(single=single), points, gram)


def for_all_rows(pilot: Pilot, rows: Rows) -> Pilot:
    """Allows float32 only if it still tells rows apart beside the largest, which may be rare."""
    engine = pilot.engine
    # Without its constant, a kernel's diagonal shows no outlier.
    single = engine.single and not (engine.kernel.drop_constant or engine.kernel.drop_limit)
    if single:
        largest = rows.reduce(lambda block: np.abs(engine.diagonal(block.points)).max(), max)
        single = single_suffices(largest, 1e-3 * (pilot.gram.diagonal().mean() - pilot.gram.mean()))
    return pilot._replace(engine=engine._replace(single=single))


def central_row(points: Points) -> Array:
    if isinstance(points, np.ndarray):
        return np.median(points, axis=0).astype(np.float64)
    # Only columns that are never zero can be far from it, and shifting those fills in nothing.
    columns, counts = np.unique(points.indices, return_counts=True)
    full, origin = columns[counts == points.shape[0]], np.zeros(points.shape[1])
    if len(full):
        origin[full] = np.median(points[:, full].toarray(), axis=0)
    return origin
