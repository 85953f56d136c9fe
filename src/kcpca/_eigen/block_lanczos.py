"""Lanczos on a narrow block, for a positive operator whose leading eigenvalues stand well apart."""

import numpy as np

from kcpca._eigen.dense import all_eigenpairs
from kcpca._eigen.krylov import Operator, Ritz, column_norms, orthonormalise, times
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array


def block_lanczos(
    operator: Operator, start: Array, count: int, tol: float, n_jobs: int | None, patience: int = 1
) -> Ritz:
    """With residuals below `tol` of their values. It never restarts, so it may not converge.

    The basis may grow `patience` times as large as well-parted eigenvalues need.

    Nor does it count as converged if an eigenvalue is repeated as often as the block is wide,
    since more copies could then be missing.
    """
    order, width = start.shape
    capacity = min(order - 1, patience * (4 * count + 14 * width))
    basis, projected = np.empty((order, capacity + width), order="F"), np.zeros((capacity,) * 2)
    block, size = orthonormalise(start, basis[:, :0]), 0
    next_look = count + 1
    while block.shape[1] == width and size + width <= capacity:
        new, size = slice(size, size + width), size + width
        basis[:, new], rest = block, operator.apply(block)
        with one_blas_thread.lifted_for(order * size * width, n_jobs):
            recent = slice(max(0, size - 2 * width), size)  # on the others, there is only rounding
            projected[new, recent] = rest.T @ basis[:, recent]
            rest = rest - times(basis[:, recent], projected[new, recent].T)
            block = orthonormalise(rest, basis[:, :size])
        if size < next_look and size + width <= capacity and block.shape[1] == width:
            continue
        if size <= count:
            break
        next_look = size + min(size // 12, 8 * size**2 // order)  # so that these looks cost little
        values, coordinates = all_eigenpairs(projected[:size, :size]).first(count)
        residuals = block.T @ rest @ coordinates[new]
        if block.shape[1] == width and (column_norms(residuals) <= tol * values).all():
            basis[:, size : size + width] = block
            images = times(basis[:, : size + width], np.vstack([coordinates * values, residuals]))
            is_repeated = (values[width - 1 :] >= (1 - 1e-3) * values[: 1 - width]).any()
            is_resolved = operator.noise(values[0]) <= tol * values[-1]
            return Ritz(values, images / values, images, is_resolved and not is_repeated)
    return Ritz(np.empty(0), start[:, :0], None, is_converged=False)
