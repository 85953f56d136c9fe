"""A few eigenpairs of a matrix that fits in cache, where single vectors beat blocks."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.linalg import lapack

from kcpca._eigen.lanczos_steps import Lanczos
from kcpca._engine.precision import FLOAT64_NOISE
from kcpca._typing import Array

LANCZOS_TOL = 3e-9  # of a residual, relative to its eigenvalue
RISK = 1e-5  # of missing a copy of a repeated eigenvalue


def lanczos(
    matrix: Array, count: int, n_jobs: int | None, tol: float = 1
) -> tuple[Array, Array] | None:
    """The largest eigenvalues and their vectors, from the lower triangle.

    Returns None if convergence is slow, or if an eigenvalue is repeated and a copy was missed.
    """
    order, tol = len(matrix), min(tol, LANCZOS_TOL)
    if not 1e-100 < np.abs(matrix.diagonal()).max() < 1e100:  # squares must stay in range
        return None
    most = min(order // 2, 4 * count + 300)
    space, rng = Lanczos(np.asfortranarray(matrix), 2 * most, n_jobs), np.random.default_rng(0)
    entries: list[tuple[float, float]] = []
    steps, more = _steps(space, order, rng), 2 * count + 12
    while True:
        if space.size + more > most:
            return None
        entries += islice(steps, more)
        values, coordinates, _ = lapack.dsbevd(np.transpose(entries), lower=True)
        values, coordinates = values[::-1], coordinates[:, ::-1]
        residuals = np.abs(entries[-1][1] * coordinates[-1])
        noise = FLOAT64_NOISE * np.abs(values).max()
        sizes = np.minimum(np.abs(values), values - values[-1])  # a shift must not ease the test
        if (residuals <= tol * sizes + noise)[:count].all():
            break
        more = 3 + space.size // 16
    vectors, last = space.vectors @ coordinates, values[count - 1]

    # One vector sees one copy of each eigenvalue, so look for others outside the vectors that have
    # converged. Only copies of the last eigenvalue would change nothing.
    higher = values[values > last + tol * sizes[count - 1] + 10 * noise]
    if len(higher):
        margin = (higher[-1] - last) / 8
        is_converged = residuals**2 * space.size <= margin * np.abs(higher[-1] - values)
        is_converged[:count] = True
        space.size = int(is_converged.sum())
        space.vectors[:] = vectors[:, is_converged]
        steps = islice(_steps(space, order, rng), most)
        if not _is_below(float(higher[-1] - margin), steps, order):
            return None
    return values[:count], vectors[:, :count]


def _steps(space: Lanczos, order: int, rng: np.random.Generator) -> Iterator[tuple[float, float]]:
    """The rows of the tridiagonal matrix, from a random vector outside the space so far."""
    coupling = largest = 0.0
    while True:
        if not coupling:  # at the start, and when the space closes on itself
            space.restart(rng.random(order) - 0.5)
        diagonal, coupling = space.step()
        largest = max(largest, coupling, abs(diagonal))
        coupling *= coupling > 10 * FLOAT64_NOISE * largest
        yield diagonal, coupling


def _is_below(level: float, steps: Iterator[tuple[float, float]], order: int) -> bool:
    """Whether all the eigenvalues that the steps can reach are below the level.

    A random start holds about order^-1/2 of each eigenvector, and at most the inverse of the
    Lanczos polynomial at its eigenvalue.
    """
    before, polynomial, earlier_coupling = 0.0, 1.0, 0.0
    for diagonal, coupling in steps:
        scaled = (level - diagonal) * polynomial - earlier_coupling * before
        if scaled <= 0 or scaled * RISK > coupling * order**0.5:
            return scaled > 0
        before, polynomial, earlier_coupling = polynomial, scaled / coupling, coupling
    return False
