"""A few coordinates for each row, in which no two rows are farther apart than they are."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, Kernel, dot, row_blocks
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array

BLOCK_VALUES = 1 << 18


class Frame(NamedTuple):
    """Its coordinates lie along the axes, and the last is the length of what those leave."""

    origin: Array
    axes: Array | None  # None keeps the columns as they are
    unit: float  # a power of two, that brings every row within 1 of the origin

    def coordinates(self, points: Array, squares: Array, n_jobs: int | None) -> Array:
        """In float32, given the rows' squared distances from the origin."""
        depth = points.shape[1] if self.axes is None else self.axes.shape[1] + 1
        coordinates = np.empty((len(points), depth), np.float32)
        for rows in row_blocks(len(points), 1 + BLOCK_VALUES // depth):
            if self.axes is None:
                np.multiply(points[rows] - self.origin, self.unit, out=coordinates[rows])
                continue
            along = np.empty((len(squares[rows]), depth - 1))
            dot(points[rows], self.axes * self.unit, n_jobs, out=along, origin=self.origin)
            rest = squares[rows] * self.unit**2 - np.einsum("ij,ij->i", along, along)
            coordinates[rows, :-1], coordinates[rows, -1] = along, np.sqrt(np.maximum(rest, 0))
        return coordinates


def on_fewer_axes(coordinates: Array, count: int) -> Array:
    return np.column_stack([coordinates[:, :count], np.linalg.norm(coordinates[:, count:], axis=1)])


def squares_from(origin: Array, points: Array, n_jobs: int | None) -> Array:
    return Engine(Kernel("linear", origin=origin), n_jobs=n_jobs).diagonal(points)


def unit_for(largest_square: float) -> float:
    return float(2.0 ** -np.ceil(np.log2(largest_square) / 2))


def main_axes(n_jobs: int | None, sample: Array, count: int) -> Array:
    """Orthonormal directions that hold much of these rows' variance, by subspace iteration."""
    sample = sample - sample.mean(axis=0)
    sample /= np.abs(sample).max() or 1
    axes = sample[:count].T
    with one_blas_thread:  # whose others would go on spinning through the search
        for _ in range(2):
            axes = np.linalg.qr(dot(sample.T, dot(sample, axes, n_jobs), n_jobs))[0]
    return axes
