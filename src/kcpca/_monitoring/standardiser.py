"""From the plant's units to standard deviations."""

from typing import NamedTuple

import numpy as np

from kcpca._typing import Array, Matrix, is_dense, saved_as

FARTHEST = 1e6  # deviations: any kernel can take this, and it is an alarm all the same
ANY_MOVE = 1e3  # deviations, for a constant sensor
JITTER = 4  # roundings, by which a constant may still vary


@saved_as("units", "mean scale constants bands")
class Standardiser(NamedTuple):
    mean: Array
    scale: Array  # 1 for a constant
    constants: Array  # the indices of those columns
    bands: Array  # within which those have not moved

    @classmethod
    def of(cls, X: Array) -> Standardiser:
        low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
        middle = low / 2 + high / 2
        reach = high / 2 - low / 2
        epsilon = float(np.finfo(X.dtype).eps)
        is_constant = reach <= JITTER * epsilon * np.abs(middle)
        bands = (reach + epsilon * np.abs(middle))[is_constant]
        reach[is_constant] = 1
        sums, squares = np.zeros((2, X.shape[1]))
        for block in np.array_split(X, 1 + X.size // 500_000):  # each from -1 to 1: none overflows
            scaled = (block - middle) / reach
            sums = sums + scaled.sum(axis=0)
            squares = squares + np.einsum("ij,ij->j", scaled, scaled)
        means = np.where(is_constant, 0, sums / len(X))
        deviations = np.sqrt(np.abs(squares - len(X) * means**2) / (len(X) - 1))
        scale = np.where(is_constant, 1, reach * deviations)
        return cls(middle + reach * means, scale, np.flatnonzero(is_constant), bands)

    def standardised(self, points: Matrix) -> Array:
        X = refuse_sparse(points)
        with np.errstate(over="ignore"):
            rows = X - self.mean
            if len(self.constants):
                values, at_rest = X[:, self.constants], self.mean[self.constants]
                is_still = np.abs(values - at_rest) <= self.bands
                is_still |= values == at_rest.astype(np.float32)  # it has been through float32
                moves = np.sign(values - at_rest) * ANY_MOVE
                rows[:, self.constants] = np.where(is_still, 0, moves)
            rows /= self.scale
        return rows.clip(-FARTHEST, FARTHEST, out=rows)


def refuse_sparse(points: Matrix) -> Array:
    if not is_dense(points):
        raise TypeError("Standardising would fill in sparse rows. Pass X.toarray().")
    return points
