"""Lloyd's iteration, and the rule for empty clusters."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from kcpca._typing import Array

FarRows = Iterable[tuple[float, int]]  # squared distances from their centres, falling, and indices


class Lloyd(ABC):
    """A subclass writes the centres in its own way: on all the rows, on landmarks, or plainly."""

    margin: float  # distances that differ by less are equal but for rounding

    def iterate(self, max_iter: int) -> None:
        for n_iter in range(1, max_iter + 1):
            self.n_iter = n_iter
            sizes, far_rows = self.assign()
            self.update(*self.refill(sizes, far_rows))
            if self.has_converged():
                break

    def refill(self, sizes: Array, far_rows: FarRows) -> tuple[Array, Array]:
        """Pairs each empty cluster with one of the farthest rows, while any is off its centre."""
        empty = (sizes == 0).nonzero()[0]
        off_centre = takewhile(lambda far: far[0] > 100 * self.margin, far_rows)
        seeds = [row for _, (_, row) in zip(empty, off_centre, strict=False)]
        return empty[: len(seeds)], np.array(seeds, np.intp)

    @abstractmethod
    def assign(self) -> tuple[Array, FarRows]:
        """Finds each row's nearest centre. Returns the clusters' sizes, and rows they can spare."""

    @abstractmethod
    def update(self, empty: Array, seeds: Array) -> None:
        """Moves each centre to its cluster's mean, and those of `empty` to the rows `seeds`."""

    @abstractmethod
    def has_converged(self) -> bool: ...


class Exemplars(NamedTuple):
    """For each cluster, its row that is nearest to its centre."""

    distances: Array  # infinite if it has none
    indices: Array

    @classmethod
    def of(cls, labels: Array, distances: Array, n_clusters: int, first: int = 0) -> Exemplars:
        least, indices = np.full(n_clusters, np.inf), np.zeros(n_clusters, np.intp)
        np.minimum.at(least, labels[::64], distances[::64])  # which leaves few to sort
        near = np.flatnonzero(distances <= least[labels])
        near = near[np.argsort(distances[near], kind="stable")]
        used, places = np.unique(labels[near], return_index=True)
        least[used], indices[used] = distances[near[places]], first + near[places]
        return cls(least, indices)

    def __add__(self, other: Any) -> Exemplars:
        is_nearer = other.distances < self.distances
        return Exemplars(*(np.where(is_nearer, *pair) for pair in zip(other, self, strict=True)))


def spare_rows(labels: Array, distances: Array) -> FarRows:
    """All but the last of each cluster. Nothing is sorted until one is taken."""
    counts = np.bincount(labels)
    for row in np.argsort(-distances, kind="stable"):
        counts[labels[row]] -= 1
        if counts[labels[row]]:
            yield distances[row], row
