"""Weighted rows, read a block at a time."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kcpca._engine import stored_values_per_row
from kcpca._typing import Array, Points

T = TypeVar("T")

BLOCK_VALUES = 1 << 22
BLOCK_ROWS = 1 << 16


class Block(NamedTuple):
    points: Points
    weights: Array
    first: int  # the number of its first row


class Sample(NamedTuple):
    numbers: Array  # of the rows, in order
    weights: Array  # their own, over their chance: sums over the sample are unbiased
    chances: Array  # above 1 for rows that a smaller sample would also be sure to hold


def add_fields(a: Any, b: Any) -> Any:
    """The merge for two tuples of sums."""
    sums = [x + y for x, y in zip(a, b, strict=True)]
    return a._make(sums) if hasattr(a, "_make") else tuple(sums)


class Rows:
    """The rows that have weight, numbered from 0. Those without are as good as absent."""

    def __init__(self, points: Points, weights: Array | None = None, rescale: bool = False) -> None:
        self.points = points
        self.kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        self.n_rows: int = points.shape[0] if self.kept is None else len(self.kept)
        self._weights = None if weights is None else self.of_kept(weights)
        self.unit_weight = 1.0
        self.total_weight = float(self.n_rows)
        self.degrees_of_freedom = self.total_weight - 1
        if self._weights is not None:
            # Ours are in a unit that keeps them near 1, whatever the caller's scale.
            self.unit_weight = float(self._weights.max()) if rescale else 1.0
            self._weights = self._weights / self.unit_weight
            self.total_weight = float(self._weights.sum())
            one_row = min(1 / self.unit_weight, float(self._weights.min()))
            self.degrees_of_freedom = self.total_weight - one_row

    @property
    def is_weighted(self) -> bool:
        return self._weights is not None

    def of_kept(self, values: Array) -> Array:
        """Of one value for each of the caller's rows, those for ours."""
        return values if self.kept is None else values[self.kept]

    def with_absent(self, values: Array) -> Array:
        """The reverse, with zeros for the rows that have no weight."""
        if self.kept is None:
            return values
        every = np.zeros((self.points.shape[0], *values.shape[1:]), values.dtype)
        every[self.kept] = values
        return every

    def take(self, index: slice | Array) -> Points:
        return self.points[index if self.kept is None else self.kept[index]]

    def weights(self, index: slice) -> Array:
        return np.ones(index.stop - index.start) if self._weights is None else self._weights[index]

    def whole(self) -> Block:
        points = self.points if self.kept is None else self.points[self.kept]
        return Block(points, self.weights(slice(0, self.n_rows)), 0)

    def everything(self) -> Sample:
        return Sample(
            np.arange(self.n_rows), self.weights(slice(0, self.n_rows)), np.ones(self.n_rows)
        )

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T], width: int = 1
    ) -> T:
        """One pass. `width` is how many values the function holds for each row of its block."""
        n_values = max(width, stored_values_per_row(self.points))
        size = int(min(BLOCK_ROWS, max(1, BLOCK_VALUES / n_values)))
        return reduce(merge, (function(self._block(i, size)) for i in range(0, self.n_rows, size)))

    def choose(self, size: int, rng: np.random.Generator) -> Array:
        """The numbers of `size` rows, drawn by weight with replacement."""
        if self._weights is None:
            return rng.integers(self.n_rows, size=size)
        return rng.choice(self.n_rows, size, p=self._weights / self.total_weight)

    def _block(self, first: int, size: int) -> Block:
        if size >= self.n_rows:
            return self.whole()
        index = slice(first, min(first + size, self.n_rows))
        return Block(self.take(index), self.weights(index), first)
