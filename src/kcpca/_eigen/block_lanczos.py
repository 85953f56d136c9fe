"""Lanczos on a narrow block, for a positive operator that is cheap to apply."""

import numpy as np

from kcpca._eigen.dense import all_eigenpairs
from kcpca._eigen.krylov import Operator, Ritz, column_norms, orthonormalise, times
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array


def block_lanczos(
    operator: Operator,
    start: Array,
    count: int,
    tol: float,
    n_jobs: int | None,
    most_restarts: int = 0,
) -> Ritz:
    """With residuals below `tol` of their values. Well-parted eigenvalues need no restart.

    It does not count as converged if an eigenvalue is repeated as often as the block is wide,
    since more copies could then be missing.
    """
    order, width = start.shape
    capacity = min(order - 1, 4 * count + 14 * width)
    basis, projected = np.empty((order, capacity + width), order="F"), np.zeros((capacity,) * 2)
    block, size = orthonormalise(start, basis[:, :0]), 0
    next_look, first_recent = count + 1, 0  # on vectors before that, an image has only rounding
    while block.shape[1] == width and size + width <= capacity:
        new, size = slice(size, size + width), size + width
        basis[:, new], rest = block, operator.apply(block)
        with one_blas_thread.lifted_for(order * size * width, n_jobs):
            recent, first_recent = slice(first_recent, size), new.start
            projected[new, recent] = rest.T @ basis[:, recent]
            rest = rest - times(basis[:, recent], projected[new, recent].T)
            block = orthonormalise(rest, basis[:, :size])
        is_full = size + width > capacity
        if size < next_look and not is_full and block.shape[1] == width:
            continue
        if size <= count:
            break
        next_look = size + min(size // 12, 8 * size**2 // order)  # so that these looks cost little
        pairs = all_eigenpairs(projected[:size, :size])
        values, coordinates = pairs.first(count)
        residuals = block.T @ rest @ coordinates[new]
        if block.shape[1] == width and (column_norms(residuals) <= tol * values).all():
            basis[:, size : size + width] = block
            images = times(basis[:, : size + width], np.vstack([coordinates * values, residuals]))
            is_repeated = (values[width - 1 :] >= (1 - 1e-3) * values[: 1 - width]).any()
            is_resolved = operator.noise(values[0]) <= tol * values[-1]
            return Ritz(values, images / values, images, is_resolved and not is_repeated)
        if is_full and most_restarts:  # a thick restart, from the leading Ritz vectors
            values, coordinates = pairs.first(count + (size - count) // 4)
            for first in range(0, order, 4096):
                some = basis[first : first + 4096]
                some[:, : len(values)] = times(some[:, :size], coordinates)
            size, first_recent, most_restarts = len(values), 0, most_restarts - 1
            projected, next_look = np.diag(np.pad(values, (0, capacity - size))), 3 * size // 2
    return Ritz(np.empty(0), start[:, :0], None, is_converged=False)
