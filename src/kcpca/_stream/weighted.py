"""The unit of which a summary is made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kcpca._engine import stack
from kcpca._rows import Rows
from kcpca._typing import Array, Matrix, saved_as

# Independent versions of what has been thinned. Their mean is used, and they differ by its error.
N_REPLICAS = 4


@saved_as("weighted", "points weights")
class Weighted(NamedTuple):
    points: Matrix
    weights: Array  # above 0, in the user's unit

    @classmethod
    def joined(cls, parts: Sequence[Weighted]) -> Weighted:
        if len(parts) == 1:
            return parts[0]
        points, weights = zip(*parts, strict=True)
        return cls(stack(points), np.concatenate(weights))

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    def rows(self) -> Rows:
        return Rows(self.points, None if (self.weights == 1).all() else self.weights, unit=None)

    def some(self, index: slice | Array) -> Weighted:
        return Weighted(self.points[index], self.weights[index])
