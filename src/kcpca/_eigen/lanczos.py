"""A few eigenpairs of a matrix that fits in cache, where single vectors beat blocks."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from kcpca._typing import Array

TOL = 1e-9  # of a residual, relative to its eigenvalue
ROUNDING = 1e-15


def lanczos(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """The largest eigenvalues and their vectors, from the lower triangle of a Fortran array.

    Returns None if convergence is slow, or if an eigenvalue is repeated and a copy was missed.
    """
    most = min(len(matrix) // 2, 4 * count + 300)
    basis = np.empty((len(matrix), most + most // 4 + 2), order="F")
    rng = np.random.Generator(np.random.SFC64(0))
    next_look = 2 * count + 10
    for size, diagonal, couplings in _steps(matrix, basis, 0, rng):
        if size == next_look:
            values, mixing = _solve(diagonal, couplings)
            noise = ROUNDING * max(values[0], -values[-1])
            values, mixing = values[:count], mixing[:, :count]
            if (np.abs(couplings[-1] * mixing[-1]) <= TOL * np.abs(values) + noise).all():
                break
            next_look += 4 + size // 16
        if next_look > most:
            return None

    # One vector sees one copy of each eigenvalue. Another copy would stand out in what is left, and
    # it need only be noticed, not resolved to nine digits.
    for n_more, diagonal, couplings in _steps(matrix, basis, size, rng):
        if n_more > size // 4:
            if _solve(diagonal, couplings)[0][0] > values[-1] + TOL * abs(values[-1]) + 10 * noise:
                return None
            break
    return values, basis[:, :size] @ mixing


def _steps(
    matrix: Array, basis: Array, first: int, rng: np.random.Generator
) -> Iterator[tuple[int, list[float], list[float]]]:
    """Fills the columns of the basis from `first`, and yields the tridiagonal matrix so far."""
    diagonal: list[float] = []
    couplings: list[float] = []
    length = largest = 0.0
    for j in range(first, basis.shape[1]):
        if not length:  # at the start, and when the space closes on itself
            vector = _outside(_outside(rng.random(len(matrix)) - 0.5, basis, j), basis, j)
        column = np.divide(vector, length or blas.dnrm2(vector), out=basis[:, j])
        vector = blas.dsymv(1.0, matrix, column, lower=True)
        diagonal.append(blas.ddot(column, vector))
        blas.daxpy(column, vector, a=-diagonal[-1])
        if length:
            blas.daxpy(basis[:, j - 1], vector, a=-length)
        length = blas.dnrm2(_outside(vector, basis, j + 1))
        largest = max(largest, length, abs(diagonal[-1]))
        length *= length > 10 * ROUNDING * largest
        couplings.append(length)
        yield len(diagonal), diagonal, couplings


def _outside(vector: Array, basis: Array, size: int) -> Array:
    """Takes from the vector, in place, its part in the first columns of the basis."""
    if size:
        known = basis[:, :size]
        blas.dgemv(-1.0, known, vector.dot(known), 1.0, vector, overwrite_y=True)
    return vector


def _solve(diagonal: list[float], couplings: list[float]) -> tuple[Array, Array]:
    values, vectors, _ = lapack.dsbevd([diagonal, couplings], lower=True)
    return values[::-1], vectors[:, ::-1]
