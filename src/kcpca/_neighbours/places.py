"""A few coordinates for each row, in which no two rows are farther apart than they are."""

import numpy as np

from kcpca._engine import dot
from kcpca._loops.boxes import AXES
from kcpca._typing import Array


def places(n_jobs: int | None, points: Array, few: Array, origin: Array, sizes: Array) -> Array:
    """Along the main axes of a few rows, and then the length of what those leave out.

    `sizes` are the squared distances from the origin.
    """
    axes, depth = np.zeros((points.shape[1], AXES)), min(points.shape[1], AXES - 1)
    axes[:, :depth] = main_axes(n_jobs, few, depth)
    along = dot(points, axes, n_jobs, out=np.empty((len(points), AXES)), origin=origin)
    along[:, -1] = np.sqrt(np.maximum(sizes - np.einsum("ij,ij->i", along, along), 0))
    return along


def main_axes(n_jobs: int | None, few: Array, count: int) -> Array:
    """Orthonormal directions that hold much of these rows' variance."""
    few = few - few.mean(axis=0)
    few /= np.abs(few).max() or 1
    axes = few[:count].T
    for _ in range(2):
        axes = np.linalg.qr(dot(few.T, dot(few, axes, n_jobs), n_jobs))[0]
    return axes
