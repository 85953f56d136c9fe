"""A block of rows, and the simplest things to learn from one."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kcpca._engine import as_matrix, dense_copy
from kcpca._rows.sums import dense_sums, sparse_sums
from kcpca._typing import Array, Points, is_dense, saved_as

BLOCK_VALUES = 1 << 22
BLOCK_ROWS = 1 << 16


class Block(NamedTuple):
    points: Points
    weights: Array
    first: int  # the number of its first row


def block_rows(values_per_row: float) -> int:
    return int(min(BLOCK_ROWS, max(1, BLOCK_VALUES / max(1, values_per_row))))


def add_fields(a: Any, b: Any) -> Any:
    """The merge for two tuples of sums."""
    sums = [x + y for x, y in zip(a, b, strict=True)]
    return a._make(sums) if hasattr(a, "_make") else tuple(sums)


@saved_as("moments", "weight mean variance")
class Moments(NamedTuple):
    weight: float
    mean: Array
    variance: float  # summed over the columns; not finite if it overflows

    @classmethod
    def of(cls, block: Block) -> Moments:
        points, total = as_matrix(block.points), float(block.weights.sum())
        # About the heaviest row: little can then cancel, and equal rows give exactly zero.
        heaviest, shares = int(block.weights.argmax()), block.weights / total
        origin = dense_copy(points[heaviest : heaviest + 1])[0]
        sums: Callable[..., tuple[Array, float]] = dense_sums if is_dense(points) else sparse_sums
        step, squares = sums(points, shares, origin)
        if not math.isfinite(squares):
            return cls(total, origin, math.inf)
        return cls(total, origin + step, max(0.0, squares - float(step @ step)))

    def merge(self, other: Moments) -> Moments:
        total = self.weight + other.weight
        ours, theirs = self.weight / total, other.weight / total
        with np.errstate(over="ignore", invalid="ignore"):
            step = other.mean - self.mean
            variance = ours * self.variance + theirs * (other.variance + ours * (step @ step))
            return Moments(total, self.mean + theirs * step, float(variance))
