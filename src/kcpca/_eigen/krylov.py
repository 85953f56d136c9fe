"""The leading eigenpairs of a symmetric operator that is dear to apply."""

from collections.abc import Callable

import numpy as np

from kcpca._eigen.dense import Eigenpairs, all_eigenpairs
from kcpca._typing import Array

MOST_BLOCKS = 6  # in the basis, before it restarts from its best half
MOST_PASSES = 300


def block_krylov(
    apply: Callable[[Array], Array],
    start: Array,
    count: int,
    tol: float,
    noise: Callable[[float], float],
) -> Eigenpairs:
    """As many eigenpairs as `start` has columns, of which the first `count` are converged.

    Each has a residual below `tol` times its value, or below the error of `apply`, which
    `noise` gives for the largest value.
    """
    order, width = start.shape
    basis = np.empty((order, min(order, MOST_BLOCKS * width)), order="F")
    images = np.empty_like(basis)
    projected = np.empty((basis.shape[1], basis.shape[1]))
    size, previous = 0, np.full(count, np.inf)
    block = _orthonormalise(start, basis[:, :0])

    for _ in range(MOST_PASSES):
        new, size = slice(size, size + block.shape[1]), size + block.shape[1]
        basis[:, new], images[:, new] = block, apply(block)
        projected[new, :size] = images[:, new].T @ basis[:, :size]
        ritz = all_eigenpairs(projected[:size, :size])
        values, mixing = ritz.first(width)
        vectors = basis[:, :size] @ mixing
        residuals = images[:, :size] @ mixing - vectors * values

        # In a flat spectrum every vector has a small residual, so the values must also hold still.
        allowed = np.maximum(tol * np.abs(values[:count]), noise(values[0]))
        errors = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))[:count]
        if np.all(np.maximum(errors, np.abs(values[:count] - previous[: len(values)])) <= allowed):
            break
        previous[: len(values)] = values[:count]

        if size + width > basis.shape[1] < order:
            kept, mixing = ritz.first(size // 2)
            basis[:, : len(kept)] = basis[:, :size] @ mixing
            images[:, : len(kept)] = images[:, :size] @ mixing
            size = len(kept)
            projected[:size, :size] = np.diag(kept)
        block = _orthonormalise(residuals, basis[:, :size])[:, : basis.shape[1] - size]
        if not block.size:
            break
    return Eigenpairs(values, vectors)


def _orthonormalise(block: Array, basis: Array) -> Array:
    """What the block adds to the basis. Done twice, since the first time only comes close."""
    for least in (1e-14, 0.25):
        squares = np.einsum("ij,ij->j", block, block)
        scales = 1 / np.sqrt(np.where(squares > 1e-300, squares, np.inf))
        block = block - basis @ (basis.T @ block)
        values, vectors = all_eigenpairs(block.T @ block * np.outer(scales, scales)).above(least)
        block = block @ (scales[:, None] * vectors / np.sqrt(values))
        if not block.size:
            break
    return block
