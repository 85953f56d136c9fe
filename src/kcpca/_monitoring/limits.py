"""Limits that held-out rows pass at a given rate."""

from collections.abc import Iterator

import numpy as np

from kcpca._monitoring.gauge import DISTANCE, SPE, Gauge
from kcpca._typing import Array

MOST_FITTED_ROWS = 40_000
TAIL_ROWS = 50
N_RUNS = 10
STRANGE = 5  # times the reading that was to be expected
EPISODE_ROWS = 4  # so many strange rows, close in time, are no chance
UNHEARD_OF = 100  # times a run's usual peak: an episode, however short


def folds(n_rows: int) -> Iterator[tuple[Array, Array]]:
    """Rows to fit, and rows to hold out. Those are runs, since neighbours in time are alike."""
    n_runs = min(n_rows, N_RUNS)
    n_folds = n_runs if n_rows <= 2000 else 5
    owners = np.arange(n_rows) * n_runs // n_rows % n_folds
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
    # A tail that is fitted to a bounded SPE would pass the bound, where no fault can follow it.
    ceiling = 1.001 * max(
        gauge.far_spe(), held_out[:, SPE].max(), fitted[:, SPE].max(), floors[SPE]
    )
    held_out, fitted = _unbounded(held_out, ceiling), _unbounded(fitted, ceiling)
    values = _with_episodes_as_fitted(held_out, fitted, floors)
    # With many components for the rows, T² is higher on the fitted rows than on new ones.
    floors = np.maximum(floors, [upper_quantile(column, rate) for column in fitted.T])

    limits = _bounded(_joint_limits(values[:, :DISTANCE], rate, floors[:DISTANCE]), ceiling)
    if gauge.sees_far_rows(limits[SPE]):
        return np.append(limits, np.inf)
    return _bounded(_joint_limits(values, rate, floors), ceiling)


def _unbounded(readings: Array, ceiling: float) -> Array:
    """With SPE on a scale that keeps growing with the distance, as the kernel's exponent does."""
    readings = readings.copy()
    if ceiling < np.inf:
        readings[..., SPE] = -ceiling * np.log1p(-readings[..., SPE] / ceiling)
    return readings


def _bounded(readings: Array, ceiling: float) -> Array:
    readings = readings.copy()
    if ceiling < np.inf:
        readings[..., SPE] = -ceiling * np.expm1(-readings[..., SPE] / ceiling)
    return readings


def _with_episodes_as_fitted(held_out: Array, fitted: Array, floors: Array) -> Array:
    """A lone episode is strange to the model that lacks it, but the gauge has seen it.

    So is any outlying row, under a narrow kernel. But every run has such rows, and new data will
    too, so they must count. An episode also stands far above the peaks that most runs reach.
    """
    usual = np.maximum(np.median(fitted, axis=0), floors)
    optimism = np.maximum(np.median(held_out, axis=0) / usual, 1)
    is_learnt = held_out > STRANGE * optimism * np.maximum(fitted, usual)

    runs = np.array_split(held_out, min(len(held_out), N_RUNS))
    rank = max(1, min(EPISODE_ROWS, len(runs[-1]) // 2))
    peaks = [np.partition(run, -rank, axis=0)[-rank] for run in runs]
    peak = np.maximum(np.median(peaks, axis=0), floors)
    is_episode, reach = held_out > UNHEARD_OF * peak, len(runs[0]) // 2 + 1
    for column, is_strange in enumerate((is_learnt & (held_out > STRANGE * peak)).T):
        strange, rows = np.flatnonzero(is_strange), np.flatnonzero(is_learnt[:, column])
        n_near = np.searchsorted(strange, rows + reach) - np.searchsorted(strange, rows - reach)
        is_episode[rows, column] |= n_near >= EPISODE_ROWS
    return np.where(is_learnt & is_episode, optimism * fitted, held_out)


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
