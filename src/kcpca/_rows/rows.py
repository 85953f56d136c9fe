"""Weighted rows that are held in memory, and read a block at a time."""

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from kcpca._engine import stack, stored_values_per_row
from kcpca._rows.block import Block, Moments, block_rows
from kcpca._rows.chunks import Chunks
from kcpca._typing import Array, Points

STANDING_ROWS, STANDING_VALUES = 1 << 16, 1 << 23


class Sample(NamedTuple):
    indices: Array  # of the rows, in order
    weights: Array  # their own, over their chance: sums over the sample are unbiased
    chances: Array  # above 1 for rows that a smaller sample would also be sure to hold


class Held(NamedTuple):
    """The values of some rows."""

    indices: Array  # in order
    points: Points

    @classmethod
    def joined(cls, parts: list[Held]) -> Held:
        indices, points = zip(*parts, strict=True)
        return parts[0] if len(parts) == 1 else cls(np.concatenate(indices), stack(points))

    def some(self, indices: Array) -> Held:
        return Held(indices, self.points[np.searchsorted(self.indices, indices)])


@lru_cache(4)
def standing_rows(n_rows: int, n_columns: int) -> Array:
    """A sample that depends on the shape alone, so that the first pass can fetch it.

    No promise rests on it.
    """
    return stratified_rows(n_rows, min(STANDING_ROWS, max(STANDING_VALUES // n_columns, 4096)))


def stratified_rows(n_rows: int, size: int) -> Array:
    """One row from each of `size` equal runs."""
    size = min(n_rows, size)
    edges = np.arange(size + 1) * n_rows // size
    return edges[:-1] + (np.random.default_rng(0).random(size) * np.diff(edges)).astype(np.intp)


class Rows:
    """The rows that have weight, numbered from 0. Those without are as good as absent."""

    is_remote = False  # whether a pass runs elsewhere, so that it can fill in no array of ours
    is_in_memory = True
    were_sparse = False  # as the user gave them, though ours are dense
    is_dear = False  # whether to take a few rows costs as much as a pass
    fetched: Held | None = None  # rows that a pass has brought along, if they are dear

    def __init__(
        self, points: Points, weights: Array | None = None, unit: float | None = 1
    ) -> None:
        """Our weights are the caller's over the unit. None takes the largest as the unit."""
        self.points: Points | Chunks = points
        self.held = points  # which rows in chunks lack
        self.example = points  # shows the kind and density of the rows
        self._kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        self.n_given: int = points.shape[0]
        self.n_rows = self.n_given if self._kept is None else len(self._kept)
        self.is_weighted = weights is not None
        self.unit_weight = 1.0 if weights is None else unit or float(weights.max())
        self._weights = None if weights is None else self.of_kept(weights) / self.unit_weight
        self.total_weight = float(self.n_rows if self._weights is None else self._weights.sum())
        self._lightest = 1.0 if self._weights is None else float(self._weights.min())
        self.known_moments: Moments | None = None

    @property
    def has_all(self) -> bool:
        return self.n_rows == self.n_given

    @property
    def n_standing(self) -> int:
        return len(standing_rows(self.n_rows, self.points.shape[1]))

    @property
    def degrees_of_freedom(self) -> float:
        return self.total_weight - min(1 / self.unit_weight, self._lightest)

    def of_kept(self, values: Array) -> Array:
        """Of one value for each of the caller's rows, those for ours."""
        return values if self._kept is None else values[self._kept]

    def given_indices(self, indices: Array) -> Array:
        """The caller's, for some of ours."""
        return indices if self._kept is None else self._kept[indices]

    def with_absent(self, values: Array) -> Array:
        """The reverse, with zeros for the rows that have no weight."""
        if self.has_all:
            return values
        every = np.zeros((self.n_given, *values.shape[1:]), values.dtype)
        every[self.of_kept(np.arange(self.n_given))] = values
        return every

    def take(self, indices: Array) -> Points:
        return self.held[self.given_indices(indices)]

    def weights(self) -> Array:
        return np.ones(self.n_rows) if self._weights is None else self._weights

    def whole(self) -> Block:
        return Block(self.held if self._kept is None else self.held[self._kept], self.weights(), 0)

    def everything(self) -> Sample:
        return Sample(np.arange(self.n_rows), self.weights(), np.ones(self.n_rows))

    def reduce[T](
        self, function: Callable[[Block], T], merge: Callable[[T, T], T], width: int = 1
    ) -> T:
        """One pass. `width` is how many values the function holds for each row of its block.

        The two functions may be sent to other processes, so they must not refer to these rows.
        """
        size = block_rows(max(width, stored_values_per_row(self.held)))
        return reduce(merge, (function(self._block(i, size)) for i in range(0, self.n_rows, size)))

    def moments(self) -> Moments:
        """With the weight in the caller's unit."""
        if self.known_moments is None:
            moments = self.reduce(Moments.of, Moments.merge)
            self.known_moments = moments._replace(weight=moments.weight * self.unit_weight)
        return self.known_moments

    def choose(self, size: int, rng: np.random.Generator) -> Array:
        """The indices of `size` rows, drawn by weight with replacement."""
        if not self.is_weighted:
            standing = standing_rows(self.n_rows, self.points.shape[1])
            return standing[rng.integers(len(standing), size=size)]
        return self._locate(rng.random(size) * self.total_weight)

    def _locate(self, positions: Array) -> Array:
        """The rows at these positions, when their weights are laid end to end."""
        return np.searchsorted(np.cumsum(self.weights()[:-1]), positions, side="right")

    def _block(self, first: int, size: int) -> Block:
        if size >= self.n_rows:
            return self.whole()
        index = slice(first, min(first + size, self.n_rows))
        points = self.held[index if self._kept is None else self._kept[index]]
        weights = np.ones(index.stop - first) if self._weights is None else self._weights[index]
        return Block(points, weights, first)
