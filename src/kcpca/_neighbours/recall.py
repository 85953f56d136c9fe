"""How much of a search may be left out, for a share of the true neighbours.

A sample of rows has its true neighbours found by brute force. For each of those pairs, one can work
out how much effort a walk through the cells needs to find it. Quantiles of those set the effort.
"""

import math
from typing import NamedTuple

import numpy as np

from kcpca._neighbours.partition import Partition
from kcpca._typing import Array

# The shares of the allowed misses that go to screening and to the horizon. Reach takes the rest.
SCREENED_SHARE, HORIZON_SHARE = 0.15, 0.06
DEVIATIONS = 2.75  # by which the sample's recall must exceed the promise
FEWEST_SAMPLED, SAMPLED_MISSES = 400, 25  # rows; and as many rows' worth of allowed misses


class Effort(NamedTuple):
    """The defaults make a walk exact."""

    reach: float = math.inf  # a row crosses its n-th nearest plane within reach radius / sqrt(n)
    alignment: float = 1  # the cosine allowed for between what the axes leave of two rows
    horizon: int = 1 << 62  # the cells on a route, beyond which no row goes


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


def unaligned_parts(x: Array, squared_radii: Array) -> Array:
    """What the screen adds to a squared distance, over (1 - alignment) and the other row's rest.

    A row whose neighbours are closer than its rest is long must have rests that are aligned.
    """
    rests = x[:, -1:].astype(float)
    return np.minimum(2 * rests, squared_radii / (rests + 1e-18))


def alignments_needed(x: Array, y: Array, squared_radii: Array) -> Array:
    """For pairs to pass the screen, from coordinates of shapes (n, depth) and (n, k, depth)."""
    squares = np.square(x[:, None] - y, dtype=float).sum(axis=2)
    parts = unaligned_parts(x, squared_radii) * y[..., -1]
    needed = 1 - np.maximum(squared_radii - squares, 0) / np.maximum(parts, 1e-30)
    return np.where((squares > 0) & (parts > 1e-30), needed, 0)  # equal rows meet at home


def alignment_for(needed: Array, recall: float) -> float:
    return max(0.0, float(np.quantile(needed, 1 - SCREENED_SHARE * (1 - recall), method="higher")))


class Needs(NamedTuple):
    """What a walk takes to find each true neighbour of the sampled rows."""

    ranks: Array  # of its cell, on the row's route
    planes: Array  # (rows, cells on the route): the distances to them, over the row's radius
    alignments: Array | None

    @classmethod
    def of(cls, truth: Truth, partition: Partition, x: Array, homes: Array, unit: float) -> Needs:
        """From the sampled rows' coordinates and homes. The alignments are left out."""
        routes = partition.routes(homes)
        ranks = np.empty_like(routes)
        np.put_along_axis(ranks, routes, np.arange(routes.shape[1]), axis=1)
        ranks = np.take_along_axis(ranks, partition.cells.labels[truth.indices], axis=1)
        planes = partition.plane_distances(x, routes[:, : ranks.max() + 1])
        return cls(ranks, planes / (np.sqrt(truth.squares[:, -1:]) * unit + 1e-100), None)

    def effort_for(self, recall: float, is_found: Array | bool = False) -> Effort:
        """The least that is sure of the recall, if some have been found already."""
        ranks = np.where(is_found, 0, self.ranks)  # as if at home
        horizon = int(np.quantile(ranks, 1 - HORIZON_SHARE * (1 - recall), method="higher")) + 1
        planes, alignment = self.planes[:, :horizon], 1.0
        own = np.take_along_axis(planes, np.minimum(ranks, horizon - 1), axis=1)
        n_nearer = [np.searchsorted(*row) for row in zip(np.sort(planes[:, 1:]), own, strict=True)]
        reaches = np.where(ranks < horizon, own * np.sqrt(np.add(n_nearer, 1)), np.inf)
        if self.alignments is not None:
            alignment = alignment_for(alignments := self.alignments * (ranks > 0), recall)
            reaches[alignments > alignment] = np.inf
        for reach in np.geomspace(0.02, 50, 120):
            if is_sure(recall, (reaches <= reach).mean(axis=1)):
                return Effort(float(reach), alignment, horizon)
        return Effort()


def is_sure(recall: float, by_row: Array) -> bool:
    """Of all the rows, from a sample. A row that finds nothing stands for kinds that it lacks."""
    by_row = np.append(by_row, 0)
    return bool(by_row.mean() - DEVIATIONS * by_row.std() / math.sqrt(len(by_row)) >= recall)
