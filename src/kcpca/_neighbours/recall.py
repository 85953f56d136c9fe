"""How much of a search may be left out, for a share of the true neighbours.

A sample of rows has its true neighbours found by brute force. For each of those pairs, one can work
out how much effort a search through the cells needs to find it. Quantiles of those set the effort.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from kcpca._typing import Array

HORIZON_SHARE = 0.1  # of the allowed misses, which may lie beyond the horizon
DEVIATIONS = 2.75  # by which the sample's recall must exceed the promise
FEWEST_SAMPLED, SAMPLED_MISSES = 400, 25  # rows; and as many rows' worth of allowed misses


class Effort(NamedTuple):
    """A row crosses its n-th nearest plane if that is within reach * radius / sqrt(n)."""

    reach: float
    horizon: int  # the cells on a route past the home, beyond which no row goes


class Truth(NamedTuple):
    """The true neighbours of some rows of X."""

    rows: Array
    squares: Array
    indices: Array

    def found_in(self, squares: Array) -> Array:
        """Each row's share, from a whole search. A tie with the last true one is as good."""
        return np.mean(squares[self.rows] <= self.squares[:, -1:], axis=1)


def sample_size(recall: float) -> int:
    return max(FEWEST_SAMPLED, math.ceil(SAMPLED_MISSES / (1 - recall)))


def horizon_for(places: Array, n_pairs: int, recall: float) -> int:
    """From the places on their routes of those true pairs that are not found at home."""
    n_beyond = int(HORIZON_SHARE * (1 - recall) * n_pairs)
    return int(np.sort(places)[-1 - n_beyond]) + 1 if len(places) > n_beyond else 1


def reach_for(needed: Array, recall: float) -> float | None:
    """The least that is sure of the recall, from what each true neighbour of the sample needs."""
    reaches = np.geomspace(0.005, 50, 200)
    at = bisect_left(reaches, True, key=lambda reach: is_sure(recall, (needed <= reach).mean(1)))
    return float(reaches[at]) if at < len(reaches) else None


def is_sure(recall: float, by_row: Array) -> bool:
    """Of all the rows, from a sample. A row that finds nothing stands for kinds that it lacks."""
    by_row = np.append(by_row, 0)
    return bool(by_row.mean() - DEVIATIONS * by_row.std() / math.sqrt(len(by_row)) >= recall)
