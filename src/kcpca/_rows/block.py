"""A block of rows, and the simplest things to learn from one."""

import math
from typing import Any, NamedTuple

import numpy as np

from kcpca._engine import Engine, Kernel
from kcpca._typing import Array, Points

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


class Moments(NamedTuple):
    weight: float
    mean: Array
    variance: float  # summed over the columns; not finite if it overflows

    @classmethod
    def of(cls, block: Block, n_jobs: int | None) -> "Moments":
        points, total = block.points, float(block.weights.sum())
        shares = block.weights / total
        # The mean of equal rows is not exactly that row, so the first row is measured against too.
        first = points[:1] if isinstance(points, np.ndarray) else points[:1].toarray()
        targets = np.vstack([shares @ points, first])
        engine = Engine(Kernel("minus_sqeuclidean"), n_jobs=n_jobs)
        try:
            to_mean, to_first = shares @ engine.matmul(points, targets, -np.eye(2))
        except ValueError:
            return cls(total, targets[0], math.inf)
        return cls(total, targets[0], float(to_mean)) if to_first else cls(total, targets[1], 0.0)

    def merge(self, other: "Moments") -> "Moments":
        total = self.weight + other.weight
        ours, theirs = self.weight / total, other.weight / total
        with np.errstate(over="ignore", invalid="ignore"):
            step = other.mean - self.mean
            variance = ours * self.variance + theirs * (other.variance + ours * (step @ step))
            return Moments(total, self.mean + theirs * step, float(variance))
