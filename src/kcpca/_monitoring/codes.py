"""Finds values that are not readings, such as the -9999 that a logger writes for a dead sensor.

Being far out is not enough, for so are a heavy tail, a pump that seldom runs, and a second mode.
"""

import numpy as np
from scipy.special import ndtri

from kcpca._typing import Array

NINES = [10**digits - last for digits in range(3, 11) for last in (2, 1, 0.1, 0.01)]
INTEGER_LIMITS = [2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1]
OF_EITHER_SIGN = np.r_[NINES, INTEGER_LIMITS, 999.25, 7777, 8888, 10.0 ** np.arange(10, 20)]
ONLY_NEGATIVE = [-99, -99.9, -99.99, -1e6, -1e7, -1e8, -1e9]
CUSTOMARY = np.r_[OF_EITHER_SIGN, -OF_EITHER_SIGN, ONLY_NEGATIVE].astype(np.float32)
MOST_STRAYS = 5  # distinct values at each end of a sensor's range: more are a tail
LEAST_GAP = 10  # times the range of the other values
CHANCE = 1e-6  # roughly, that a few ordinary readings leave a gap that is taken for a stray's
SCREENED_ROWS = 4096


def rows_with_codes(X: Array) -> Array:
    """Their indices."""
    sample, has_code = X, np.zeros(len(X), bool)
    if len(X) > SCREENED_ROWS:  # with the extremes, it shows which columns are worth sorting
        drawn = np.random.default_rng(0).integers(len(X), size=SCREENED_ROWS)
        sample = np.vstack([X[drawn], X.min(axis=0), X.max(axis=0)])
    with np.errstate(all="ignore"):  # codes may be as large as a float can be
        for column in _suspects(sample):
            if len(_codes(sample[:, column])):
                has_code |= np.isin(X[:, column], _codes(X[:, column]))
    return np.flatnonzero(has_code)


def _suspects(X: Array) -> Array:
    """The columns that end in what looks like a code, or that have a wide gap."""
    ordered = np.sort(X.T)
    ends, gaps = ordered[:, [0, -1]], np.diff(ordered)
    middle_half = ordered[:, -1 - len(X) // 4] - ordered[:, len(X) // 4]
    has_gap = (gaps.max(axis=1) > 4 * middle_half) & (np.count_nonzero(gaps, axis=1) > 2)
    return np.flatnonzero(has_gap | (_is_customary(ends) | _is_huge(ends)).any(axis=1))


def _codes(readings: Array) -> Array:
    values, counts = np.unique(readings, return_counts=True)
    is_code = _are_known_codes(values, counts)
    others = ~is_code
    if others.sum() >= 4:  # fewer are the states of a switch
        is_code[others] = _are_strays(values[others].astype(np.float64), counts[others])
    return values[is_code]


def _is_customary(values: Array) -> Array:
    return np.isin(values.astype(np.float32), CUSTOMARY)


def _is_huge(values: Array) -> Array:
    """Fill values run from 1e20 to the largest float32, and there is the largest float64."""
    sizes = np.abs(values, dtype=np.float64)
    return (sizes > 0.99e20) & ((sizes < 1e39) | (sizes > 1e300))


def _are_known_codes(values: Array, counts: Array) -> Array:
    """Of a sensor's distinct values, in order, those that look like codes and stand apart."""
    is_huge = _is_huge(values)
    is_code = _is_customary(values) | is_huge
    others, indices = values[~is_code], np.flatnonzero(is_code)
    if not len(others):
        return np.zeros(len(values), bool)
    codes = values[indices]
    positions = np.searchsorted(others, codes)
    beside = others.take([positions - 1, positions], mode="clip")
    is_code[indices] = np.where(
        is_huge[indices],
        np.abs(codes) > 1e6 * np.abs(others[[0, -1]]).max(),
        np.abs(codes) < 4 * np.abs(beside - codes).min(axis=0),
    )
    # Such as -1, far below a sensor that is otherwise never negative.
    if len(others) > 20 and others[0] == round(others[0]) < 0 <= others[1]:
        is_code[values == others[0]] = others[1] - others[0] > others[-1] - others[1]
    # A sensor that is often at 9999 or 65535 is a switch, or at the top of its scale.
    return is_code & ((values < 0) | (4 * counts < counts.sum()) | is_huge)


def _are_strays(values: Array, counts: Array) -> Array:
    """Of the same, those outside the bulk that are neither a mode nor a state."""
    low, high = _bulk(values)
    indices = np.flatnonzero((values < low) | (values > high))
    far, repeats = values[indices], counts[indices]
    # Far values that are near each other are a mode, with its noise.
    distances = np.maximum(low - far, far - high)
    is_alone = (np.abs(far - far[:, None]) < distances / 10).sum(axis=0) == 1
    # One that recurs is a state, such as 0 or 100 %, unless the sensor could hardly read it.
    is_off_scale = (np.abs(far) > 10 * max(-low, high, 100)) | ((far < 0) & (low >= 0))
    is_stray = np.zeros(len(values), bool)
    is_stray[indices] = is_alone & ((repeats <= 2) | is_off_scale) & (4 * repeats < counts.sum())
    return is_stray


def _bulk(values: Array) -> tuple[float, float]:
    """The range of ordered values, without the few beyond a gap that no such tail would leave."""
    # Each way to cut some off below (along the first axis) and above (along the second).
    cuts = np.arange(min(MOST_STRAYS, (len(values) - 2) // 2) + 1)
    first, last = cuts[:, None], len(values) - 1 - cuts
    extent, n_left = values[last] - values[first], last - first + 1
    median = values[(first + last) // 2]
    middle_half = values[last - n_left // 4] - values[first + n_left // 4]
    gaussian_reach = middle_half / 2 * ndtri(0.5 / n_left) / ndtri(0.25)
    least_gap = LEAST_GAP * extent * CHANCE ** (-1 / (n_left - 1))

    def stands_apart(end: Array, outwards: int) -> Array:
        beyond = end + outwards
        heaviness = np.maximum(np.abs(values[end] - median) / gaussian_reach, 1)
        gap = np.abs(values.take(beyond, mode="clip") - values[end])
        return (beyond < 0) | (beyond == len(values)) | (gap > least_gap * heaviness**3)

    is_cut = stands_apart(first, -1) & stands_apart(last, 1)
    n_below, n_above = np.unravel_index(np.where(is_cut, extent, np.inf).argmin(), extent.shape)
    return values[n_below], values[-1 - n_above]
