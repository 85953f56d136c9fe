"""The leading eigenpairs of a kernel matrix that is too large to decompose."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from kcpca import _eigen
from kcpca._eigen import MOST_PASSES, Operator, Ritz, block_krylov, outside
from kcpca._engine import costs, precision
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._kpca.lattice import LatticePairs
from kcpca._kpca.nystrom import NystromPreconditioner
from kcpca._kpca.target import no_positive_eigenvalues
from kcpca._kpca.truncation import allowed_share, pass_share, truncation_errors
from kcpca._rows import Rows
from kcpca._typing import Array

SPARE_COLUMNS, PLATEAU_COLUMNS = 8, 64
LOOSE_TOL = 1e-5
LEAST_ALLOWED = 3e-14  # of the matrix, to a first short cut: it often does far better than it must


def iterate(
    matrix: CentredKernelMatrix,
    count: int,
    whole_tol: float,
    rng: np.random.Generator,
    least: float,
    may_round: bool,
) -> tuple[Ritz, Array]:
    """Block Krylov, started from the lattice's answer, or else from the landmarks'.

    Also gives what a short cut adds to each residual.
    """
    tol = whole_tol / 2
    matrix.store_if_dear()
    guess = LatticePairs.of(matrix, count + 1, tol, rng) or _on_landmarks(matrix, count, tol, rng)
    start, (largest, smallest) = guess.vectors, np.pad(guess.values, (0, count))[[0, count - 1]]

    may_be_float32, magnitude = matrix.pilot.engine.float32, matrix.magnitude(largest)
    float32 = may_be_float32 and precision.float32_for_krylov(magnitude, smallest, tol)
    if may_round and may_be_float32 and tol > 1e-6:
        float32 |= precision.float32_for_exact_model(matrix.whole.points, magnitude, smallest)
    allowed = allowed_share(whole_tol) * max(least, guess.values[:count][-1:].sum())
    allowed = max(allowed, LEAST_ALLOWED * max(magnitude, abs(matrix.trace)))
    unit = magnitude or 1.0  # keeps the solver's squares in range
    while True:
        is_stored_rounded = float32 and precision.float32_as_given(matrix.whole.points)
        matrix.store(is_stored_rounded, guess.vectors.shape[1], allowed)
        is_mixed = may_be_float32 and not float32 and matrix.engine.gains_by_float32(matrix.points)
        is_mixed = is_mixed and precision.float32_for_corrections(magnitude, smallest)
        operator = matrix.operator(float32, unit)
        rough = matrix.operator(True, unit, finds_mean=False) if is_mixed else None
        if isinstance(guess, LatticePairs):
            tolerance, expected = partial(_tolerance, tol), guess.values / unit
            ritz = block_krylov(operator, start, count, tolerance, expected=expected)
        else:
            ritz = _converged(operator, rough, start, count, guess.nystrom, unit, tol, rng)
        values, vectors, images, _ = ritz
        assert images is not None
        ritz = Ritz(values * unit, vectors, images * unit).first(count)
        if not matrix.is_truncated:
            return ritz, np.zeros(count)
        errors = truncation_errors(matrix, ritz, rng)
        noise = 20 * unit * operator.noise(1)
        if (errors <= np.maximum(0.8 * whole_tol * ritz.values, noise)).all():
            return ritz, errors
        start, allowed = vectors, allowed / 100
        matrix.forget_products(takes_shortcuts=allowed > noise / 100)


class _LandmarkPairs(NamedTuple):
    values: Array  # lower bounds
    vectors: Array
    nystrom: NystromPreconditioner


def _on_landmarks(
    matrix: CentredKernelMatrix, count: int, tol: float, rng: np.random.Generator
) -> _LandmarkPairs:
    n_rows, share = len(matrix.mean), pass_share(matrix.engine, Rows(matrix.points), count, 2 * tol)
    nystrom = NystromPreconditioner(matrix, costs.nystrom_landmarks(n_rows, count, share), rng)
    if not len(nystrom.values) and matrix.trace == 0 and matrix.pilot.gram.mean() > 0:
        raise no_positive_eigenvalues()  # the rest crowd at zero, and would take long to tell apart
    # Values just past the cut would slow the last component.
    smallest, beyond = np.pad(nystrom.values, (0, count))[count - 1], nystrom.values[count:]
    near = beyond[:PLATEAU_COLUMNS] > 0.75 * smallest  # to be told from it, at a loose tol
    if tol <= LOOSE_TOL or near.all():
        near = beyond[: SPARE_COLUMNS - 1] > 0.9 * smallest
    width = count + 1 + int(near.sum())
    # Noise well above tol, in every direction, brings out any component that the landmarks missed.
    # A loose tol leaves no room for such noise, and takes a search for them afterwards.
    start = rng.standard_normal((n_rows, width)) * min(200 * tol, 0.03 / math.sqrt(n_rows))
    start[:, : len(nystrom.values)] += nystrom.leading(width)
    return _LandmarkPairs(nystrom.values, start, nystrom)


def _converged(
    operator: Operator,
    rough: Operator | None,
    start: Array,
    count: int,
    nystrom: NystromPreconditioner,
    unit: float,
    tol: float,
    rng: np.random.Generator,
) -> Ritz:
    """At a loose `tol`, it goes on until no larger component can have been missed."""
    width = start.shape[1]
    while True:
        ritz = block_krylov(
            operator,
            start,
            count,
            partial(_tolerance, tol),
            rough,
            lambda residuals, values: nystrom.correct(residuals, values * unit),
        )
        if not (tol > LOOSE_TOL and ritz.is_converged):
            return ritz
        if not (missed := _missed(rough or operator, ritz, count, nystrom, unit, tol, rng)).size:
            return ritz
        start = np.column_stack([ritz.vectors[:, :width], missed])


def _missed(
    operator: Operator,
    ritz: Ritz,
    count: int,
    nystrom: NystromPreconditioner,
    unit: float,
    tol: float,
    rng: np.random.Generator,
) -> Array:
    """Vectors with more variance than the last that was found, which no residual would show."""
    found, spare = ritz.vectors[:, :count], ritz.vectors[:, count:]
    last, noise = ritz.values[count - 1], operator.noise(ritz.values[0])
    if last <= 10 * noise:
        return found[:, :0]
    level = last * (1 + 8 * tol) + 3 * noise
    spare_values = np.maximum(ritz.values[count:, None], 0)

    def precondition(residuals: Array) -> Array:
        corrected = nystrom.correct(residuals, np.array([level * unit]), len(ritz.values))
        return corrected + spare @ (spare.T @ residuals * (spare_values / (level - spare_values)))

    def apply(columns: Array) -> Array:
        return outside(operator.apply(outside(columns, found)), found)

    missed = _eigen.vectors_above(level, apply, len(found), MOST_PASSES, rng, precondition)
    if missed is None:
        _eigen.warn_of_slow_convergence(MOST_PASSES)
    return found[:, :0] if missed is None else missed


def _tolerance(tol: float, values: Array) -> Array:
    """A vector errs by its residual over its gap to the rest: a tight `tol` allows for that."""
    sizes, gaps = np.abs(values), values - values[-1]
    return tol * (sizes if tol > 1e-6 else np.clip(10 * gaps, 1e-3 * sizes, sizes))
