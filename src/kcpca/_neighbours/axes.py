"""A few coordinates for each row, in which no two rows are farther apart than they are."""

import numpy as np

from kcpca._engine import dot
from kcpca._loops.boxes import AXES
from kcpca._typing import Array


def box_coordinates(
    n_jobs: int | None, points: Array, sample: Array, origin: Array, squared_norms: Array
) -> Array:
    """From the origin, along the sample's main axes; and then the length of what those leave."""
    axes, count = np.zeros((points.shape[1], AXES)), min(points.shape[1], AXES - 1)
    axes[:, :count] = main_axes(n_jobs, sample, count)
    along = dot(points, axes, n_jobs, out=np.empty((len(points), AXES)), origin=origin)
    along[:, -1] = np.sqrt(np.maximum(squared_norms - np.einsum("ij,ij->i", along, along), 0))
    return along


def main_axes(n_jobs: int | None, sample: Array, count: int) -> Array:
    """Orthonormal directions that hold much of these rows' variance, by subspace iteration."""
    sample = sample - sample.mean(axis=0)
    sample /= np.abs(sample).max() or 1
    axes = sample[:count].T
    for _ in range(2):
        axes = np.linalg.qr(dot(sample.T, dot(sample, axes, n_jobs), n_jobs))[0]
    return axes
