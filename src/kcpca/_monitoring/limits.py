"""Limits that held-out rows pass at a given rate."""

from collections.abc import Iterator

import numpy as np

from kcpca._monitoring.gauge import DISTANCE, SPE, Gauge
from kcpca._typing import Array

MOST_FITTED_ROWS = 40_000
TAIL_ROWS = 50
EPISODE = 5  # times the reading that was to be expected


def folds(n_rows: int) -> Iterator[tuple[Array, Array]]:
    """Rows to fit, and rows to hold out. Those are runs, since neighbours in time are alike."""
    n_blocks = min(n_rows, 10)
    n_folds = n_blocks if n_rows <= 2000 else 5
    owners = np.arange(n_rows) * n_blocks // n_rows % n_folds
    rng = np.random.default_rng(0)
    for fold in range(n_folds):
        fitted = np.flatnonzero(owners != fold)
        if len(fitted) > MOST_FITTED_ROWS:  # more would hardly change the model
            fitted = np.sort(rng.choice(fitted, MOST_FITTED_ROWS, replace=False))
        yield fitted, np.flatnonzero(owners == fold)


def calibrated_limits(
    gauge: Gauge, held_out: Array, fitted: Array, rate: float, floors: Array
) -> Array:
    """From each row's readings, by a model without it and by the gauge. The last may be inf."""
    # A lone episode is strange to the model that lacks it, but the gauge has seen it.
    usual = np.maximum(np.median(fitted, axis=0), floors)
    optimism = np.maximum(np.median(held_out, axis=0) / usual, 1)
    is_episode = held_out > EPISODE * optimism * np.maximum(fitted, usual)
    values = np.where(is_episode, optimism * fitted, held_out)
    # With many components for the rows, T² is higher on the fitted rows than on new ones.
    floors = np.maximum(floors, [upper_quantile(column, rate) for column in fitted.T])

    limits = _joint_limits(values[:, :DISTANCE], rate, floors[:DISTANCE])
    if gauge.sees_far_rows(limits[SPE]):
        return np.append(limits, np.inf)
    return _joint_limits(values, rate, floors)


def _joint_limits(values: Array, rate: float, floors: Array) -> Array:
    """Each is passed about as often, and one or another at the rate."""
    limits = np.maximum([upper_quantile(column, rate / len(floors)) for column in values.T], floors)
    return np.maximum(limits * upper_quantile((values / limits).max(axis=1), rate), floors)


def upper_quantile(values: Array, rate: float) -> float:
    """Where few values are beyond it, from an exponential tail that is fitted to their roots."""
    count = max(1, min(TAIL_ROWS, len(values) // 4))
    if rate * len(values) >= count:
        return float(np.quantile(values, 1 - rate, method="higher"))
    start, *tail = np.sqrt(np.sort(np.partition(values, -count - 1)[-count - 1 :]))
    n_trusted = count - max(count // 16, int(rate * len(values)))  # the rest count only as large
    scale = (np.minimum(tail, tail[n_trusted - 1]) - start).sum() / n_trusted
    return float(start + scale * np.log((count + 1) / (len(values) + 1) / rate)) ** 2
