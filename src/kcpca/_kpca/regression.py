"""Least squares on the columns of K(rows, landmarks)."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from kcpca._engine import Engine
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.threads import over_blocks
from kcpca._subsets import Landmarks
from kcpca._typing import Array, Points

BLOCK_VALUES = 1 << 22  # of K, that a thread holds at once


def regress(
    engine: Engine,
    landmarks: Landmarks,
    points: Points,
    weights: Array,
    targets: Array,
    ridge: float,
    center: bool,
) -> tuple[Array, Array]:
    """Coefficients on the landmarks, and each column's sum of squared residuals.

    With centring, the coefficients add up to 0 and a constant is left free. A direction with less
    variance than the ridge is left out, since it would need large coefficients.
    """
    size, unit = len(landmarks.weights), ridge or 1.0
    mean, roots = landmarks.weights / landmarks.weights.sum(), np.sqrt(landmarks.weights)
    usual = engine.matmul(landmarks.points, landmarks.points, mean[:, None])[:, 0] * center
    usual -= mean @ usual  # near the columns' means, so that little is left to cancel

    def add_up(rows: slice) -> tuple[Array, Array]:
        columns = np.ones((len(weights[rows]), size + 1))
        columns[:, :-1] = values = engine.gram(points[rows], landmarks.points)
        if center:
            columns[:, :-1] -= usual
            columns[:, :-1] -= (values @ mean)[:, None]
        scales = np.sqrt(weights[rows])[:, None]
        columns *= scales
        columns[:, :-1] *= roots / unit
        return columns.T @ columns, columns.T @ (scales * targets[rows])

    n_values = len(weights) * size
    n_blocks = 2 * (1 + n_values // (2 * max(BLOCK_VALUES, size**2))) if n_values > 1e5 else 1
    squares, products = next(sums := over_blocks(add_up, len(weights), n_blocks, engine.n_jobs))
    for more_squares, more_products in sums:
        squares += more_squares
        products += more_products
    penalty = 1 + 1e-13 * squares[:-1, :-1].trace()  # the ridge, and enough to outweigh rounding
    shifts = squares[:-1, -1] * (center / squares[-1, -1])
    totals = weights @ targets**2 - center * products[-1] ** 2 / squares[-1, -1]
    products = products[:-1] - np.outer(shifts, products[-1])
    squares = squares[:-1, :-1] - np.outer(shifts, squares[-1, :-1])
    np.fill_diagonal(squares, squares.diagonal() + penalty)
    with one_blas_thread.lifted_for(size**3 / 6, engine.n_jobs):
        factor = cho_factor(squares.T, overwrite_a=True, check_finite=False)
        solution = cho_solve(factor, products, check_finite=False)
    left = totals - np.einsum("ij,ij->j", solution, products + penalty * solution)
    coefficients = solution * (roots[:, None] / unit)
    return coefficients - np.outer(mean * center, coefficients.sum(axis=0)), np.maximum(left, 0)
