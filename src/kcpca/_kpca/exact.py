"""Kernel PCA on all the rows, without the N x N matrix unless it is small."""

import math
from functools import partial

import numpy as np
from scipy.linalg import blas

from kcpca import _eigen
from kcpca._checks import check_memory
from kcpca._eigen import MOST_PASSES, Eigenpairs, Operator, Ritz, block_krylov, outside, signs
from kcpca._engine import costs, precision
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.fit import Fit, residual
from kcpca._kpca.measuring import measuring_pass
from kcpca._kpca.nystrom import NystromPreconditioner
from kcpca._kpca.rayleigh_ritz import rayleigh_ritz
from kcpca._kpca.target import Target, no_positive_eigenvalues
from kcpca._rows import Rows
from kcpca._rows.conditioning import Pilot
from kcpca._typing import Array, is_dense

SPARE_COLUMNS, PLATEAU_COLUMNS = 8, 64
LOOSE_TOL = 1e-5


def exact(
    rows: Rows,
    pilot: Pilot,
    target: Target,
    rng: np.random.Generator,
    *,
    center: bool,
    measured: bool = False,
) -> Fit:
    """The leading components, to `target.tol`.

    If `measured`, one more pass gives the scores that `transform` would, and their error; for
    float64 rows at a loose `tol`, a product with a stored matrix is as a rule enough. Otherwise the
    scores come from the solver, and the error is a bound.
    """
    assert target.tol is not None
    matrix, tol = CentredKernelMatrix(pilot, rows, center), target.tol
    while True:
        count = min(target.n_components, rows.n_rows)
        if _is_dense(matrix, count, target):
            may_skip_pass = tol > LOOSE_TOL and not precision.float32_as_given(matrix.whole.points)
            ritz = _decompose(matrix, count, tol, with_images=measured and may_skip_pass)
            is_resolved = precision.float64_for_scores(
                matrix.magnitude(ritz.values[0]), ritz.values[-1]
            )
            needs_pass = measured and not (may_skip_pass and is_resolved)
        else:
            ritz, needs_pass = _iterate(matrix, count, target, rng), measured
        fit = _as_fit(matrix, ritz, target)
        target.refuse_if_undefined(fit)
        if not target.lacks_variance(fit) or count == rows.n_rows:
            return _measure(matrix, fit) if needs_pass and len(fit.eigenvalues) else fit
        target = target.raised(fit)


def _is_dense(matrix: CentredKernelMatrix, count: int, target: Target) -> bool:
    """Whether to hold the matrix: it is small, or the components are a good part of it."""
    assert target.tol is not None
    n_rows, value = len(matrix.mean), costs.value_cost(matrix.engine.kernel, matrix.points)
    is_held = costs.prefers_dense_solver(n_rows, count, target.tol, value)
    check_memory(
        costs.dense_solver_bytes(n_rows) if is_held else costs.krylov_bytes(n_rows, count),
        f"Finding {count:,} components of {n_rows:,} rows",
        "Set n_components to a lower count.",
    )
    return is_held


def _decompose(matrix: CentredKernelMatrix, count: int, tol: float, with_images: bool) -> Ritz:
    stored = matrix.dense()
    values, vectors = _eigen.leading_eigenpairs(stored, count, matrix.engine.n_jobs, tol)
    # The entries for very light rows are lost in rounding, and a product brings them back.
    with_images |= matrix.roots.min() < 1e-3
    images = blas.dsymm(1, stored, vectors, lower=True) if with_images else None
    return Ritz(values, vectors, images)


def _iterate(
    matrix: CentredKernelMatrix, count: int, target: Target, rng: np.random.Generator
) -> Ritz:
    """Block Krylov, started from the landmarks' answer and preconditioned by it."""
    assert target.tol is not None
    n_rows, tol = len(matrix.mean), target.tol / 2
    matrix.store_if_dear()
    nystrom = NystromPreconditioner(matrix, costs.nystrom_landmarks(n_rows, count), rng)
    if not len(nystrom.values) and matrix.trace == 0 and matrix.pilot.gram.mean() > 0:
        raise no_positive_eigenvalues()  # the rest crowd at zero, and would take long to tell apart
    # The Nyström values are lower bounds. Those just past the cut would slow the last component.
    largest, smallest = np.pad(nystrom.values, (0, count))[[0, count - 1]]
    is_loose, beyond = tol > LOOSE_TOL, nystrom.values[count:]
    near = beyond[:PLATEAU_COLUMNS] > 0.75 * smallest  # to be told from it, at a loose tol
    if not is_loose or near.all():
        near = beyond[: SPARE_COLUMNS - 1] > 0.9 * smallest
    width = count + 1 + int(near.sum())
    # Noise well above tol, in every direction, brings out any component that the landmarks missed.
    # A loose tol leaves no room for such noise, and takes a search for them afterwards.
    start = rng.standard_normal((n_rows, width)) * min(200 * tol, 0.03 / math.sqrt(n_rows))
    start[:, : len(nystrom.values)] += nystrom.leading(width)

    may_be_float32, magnitude = matrix.pilot.engine.float32, matrix.magnitude(largest)
    float32 = may_be_float32 and precision.float32_for_krylov(magnitude, smallest, tol)
    matrix.store(float32 and precision.float32_as_given(matrix.whole.points))
    may_mix = may_be_float32 and not float32 and is_dense(matrix.points)  # others are made whole
    is_mixed = may_mix and precision.float32_for_corrections(magnitude, smallest)
    unit = magnitude or 1.0  # keeps the solver's squares in range
    operator = matrix.operator(float32, unit)
    rough = matrix.operator(True, unit, finds_mean=False) if is_mixed else None
    while True:
        ritz = block_krylov(
            operator,
            start,
            count,
            partial(_tolerance, tol),
            rough,
            lambda residuals, values: nystrom.correct(residuals, values * unit),
        )
        missed = start[:, :0]
        if is_loose and ritz.is_converged:
            missed = _missed(rough or operator, ritz, count, nystrom, unit, tol, rng)
        if not missed.size:
            values, vectors, images, _ = ritz.first(count)
            assert images is not None
            return Ritz(values * unit, vectors, images * unit)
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


def _as_fit(matrix: CentredKernelMatrix, ritz: Ritz, target: Target) -> Fit:
    """Turns unit eigenvectors into scores, and into directions in feature space."""
    points, largest = matrix.whole.points, ritz.values[0]
    floor = max(matrix.floor(largest), precision.zero_level(largest, points.dtype))
    if matrix.center:  # whatever is not orthogonal to the constant shows the rounding of the means
        leaks = ritz.values * (matrix.roots[:, 0] @ ritz.vectors) / math.sqrt(matrix.total_weight)
        floor = max(floor, 3 * np.abs(leaks[np.abs(ritz.values) < 1e3 * floor]).max(initial=0))
    target.refuse_negative(ritz.values, floor, points.dtype)
    values, vectors = Eigenpairs(ritz.values, ritz.vectors).above(floor)

    squared_residuals: Array = np.zeros(len(values))
    if ritz.images is None:
        scores = vectors * np.sqrt(values)
    else:  # these are one step further than the vectors, and are what `transform` gives
        images = ritz.images[:, : len(values)]
        scores = images / np.sqrt(values)
        squared_residuals = values * (residual(images, values, vectors) ** 2).sum(axis=0)
    scores /= matrix.roots
    flips = signs(scores)
    scores *= flips

    coefficients = matrix.coefficients(vectors * (flips / np.sqrt(values)))
    offset, mean_norm = matrix.mean_products @ coefficients, matrix.mean_products @ matrix.mean
    total = matrix.trace - matrix.total_weight * float(mean_norm)
    if abs(total - values.sum()) <= 1e-13 * abs(matrix.trace):  # the rest is rounding
        total = float(values.sum())
    float32 = matrix.pilot.engine.float32 and len(values) > 0
    float32 = float32 and precision.float32_for_projection(
        points, matrix.magnitude(largest), values[-1]
    )
    return Fit(
        matrix.pilot.engine.in_float32(float32),
        Expansion(points, coefficients, offset, matrix.mean, float(mean_norm)),
        values,
        total,
        floor,
        squared_residuals[None],
        np.ones(1),
        scores if target.keeps_scores else None,
    )


def _measure(matrix: CentredKernelMatrix, fit: Fit) -> Fit:
    rows = Rows(matrix.points, matrix.whole.weights)
    probing = matrix.engine.in_float32(matrix.is_float32)
    engine = matrix.engine.in_float32(fit.engine.float32)
    expansion = fit.expansion._replace(points=matrix.points, mean_norm=np.nan)
    keeps_scores, everything = fit.scores is not None, rows.everything()
    measured = measuring_pass(rows, engine, expansion, everything, keeps_scores, probing)
    checked = rayleigh_ritz(engine, *measured, fit.floor, rows.points.dtype)
    expansion = checked.expansion._replace(points=fit.expansion.points)
    return checked._replace(engine=fit.engine, expansion=expansion)
