"""From the plant's units to standard deviations."""

from typing import NamedTuple

import numpy as np

from kcpca._typing import Array

FARTHEST = 1e6  # deviations: any kernel can take this, and it is an alarm all the same
MOVED = 1e3  # what any move of a constant sensor counts as
JITTER = 4  # roundings, by which a constant may still vary


class Units(NamedTuple):
    mean: Array
    scale: Array  # 1 for a constant
    constants: Array  # the numbers of those columns
    epsilon: float  # of the training rows' type

    @classmethod
    def of(cls, X: Array) -> "Units":
        low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
        middle, reach, epsilon = (
            low / 2 + high / 2,
            high / 2 - low / 2,
            float(np.finfo(X.dtype).eps),
        )
        is_constant = reach <= JITTER * epsilon * np.abs(middle)
        reach[is_constant] = 1
        sums, squares = np.zeros((2, X.shape[1]))
        for block in np.array_split(X, 1 + X.size // 500_000):  # each from -1 to 1: none overflows
            scaled = (block - middle) / reach
            sums, squares = (
                sums + scaled.sum(axis=0),
                squares + np.einsum("ij,ij->j", scaled, scaled),
            )
        means = np.where(is_constant, 0, sums / len(X))
        deviations = np.sqrt(np.abs(squares - len(X) * means**2) / (len(X) - 1))
        scale = np.where(is_constant, 1, reach * deviations)
        return cls(middle + reach * means, scale, np.flatnonzero(is_constant), epsilon)

    def standardised(self, X: Array) -> Array:
        with np.errstate(over="ignore"):
            rows = X - self.mean
            if len(self.constants):
                moves, epsilon = rows[:, self.constants], max(self.epsilon, np.finfo(X.dtype).eps)
                band = 2 * JITTER * epsilon * np.abs(self.mean[self.constants])
                rows[:, self.constants] = np.sign(moves) * (np.abs(moves) > band) * MOVED
            rows /= self.scale
        return rows.clip(-FARTHEST, FARTHEST, out=rows)
