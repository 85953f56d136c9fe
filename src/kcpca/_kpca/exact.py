"""Kernel PCA on all the rows, without the N x N matrix unless it is small."""

import math

import numpy as np
from scipy.linalg import blas

from kcpca import _eigen
from kcpca._checks import check_memory
from kcpca._eigen import Eigenpairs, Ritz, signs
from kcpca._engine import costs, precision
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.fit import Fit, residual
from kcpca._kpca.iteration import LOOSE_TOL, iterate
from kcpca._kpca.measuring import measuring_pass
from kcpca._kpca.rayleigh_ritz import rayleigh_ritz
from kcpca._kpca.target import Target
from kcpca._rows import Rows
from kcpca._rows.conditioning import Pilot
from kcpca._typing import Array


def exact(
    rows: Rows,
    pilot: Pilot,
    target: Target,
    rng: np.random.Generator,
    *,
    center: bool,
    measured: bool = False,
    least: float = 0,
) -> Fit:
    """The leading components, to `target.tol`.

    If `measured`, one more pass gives the scores that `transform` would, and their error; for
    float64 rows at a loose `tol`, a product with a stored matrix is as a rule enough. Otherwise the
    scores come from the solver, and the error is a bound. The last eigenvalue may be expected to be
    at `least` so large.
    """
    assert target.tol is not None
    matrix, tol = CentredKernelMatrix(pilot, rows, center), target.tol
    while True:
        errors = np.zeros(count := min(target.n_components, rows.n_rows))
        if _is_dense(matrix, count, target):
            may_skip_pass = tol > LOOSE_TOL and not precision.float32_as_given(matrix.whole.points)
            ritz = _decompose(matrix, count, tol, measured and may_skip_pass, not measured)
            is_resolved = precision.float64_for_scores(
                matrix.magnitude(ritz.values[0]), ritz.values[-1]
            )
            needs_pass = measured and not (may_skip_pass and is_resolved)
        else:
            ritz, errors = iterate(matrix, count, tol, rng, least, not measured)
            needs_pass = measured and not matrix.is_truncated
        fit = _as_fit(matrix, ritz, target, errors)
        target.refuse_if_undefined(fit)
        if not target.lacks_variance(fit) or count == rows.n_rows:
            return _measure(matrix, fit) if needs_pass and len(fit.eigenvalues) else fit
        target, least = target.raised(fit), 0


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


def _decompose(
    matrix: CentredKernelMatrix, count: int, tol: float, with_images: bool, may_round: bool
) -> Ritz:
    """If it may round, dear values of float32 rows are first tried in float32."""
    engine, points = matrix.pilot.engine, matrix.points
    float32 = may_round and tol > 1e-6 and engine.float32 and precision.float32_as_given(points)
    float32 = float32 and costs.prefers_trying_float32(engine.kernel, points, count)
    stored = matrix.dense(float32)
    values, vectors = _eigen.leading_eigenpairs(stored, count, matrix.engine.n_jobs, tol)
    magnitude = matrix.magnitude(values[0])
    if float32 and not precision.float32_for_exact_model(points, magnitude, values[-1]):
        return _decompose(matrix, count, tol, with_images, False)
    # The entries for very light rows are lost in rounding, and a product brings them back.
    with_images |= matrix.roots.min() < 1e-3
    images = blas.dsymm(1, stored, vectors, lower=True) if with_images else None
    return Ritz(values, vectors, images)


def _as_fit(matrix: CentredKernelMatrix, ritz: Ritz, target: Target, errors: Array) -> Fit:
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
        squared_residuals += errors[: len(values)] ** 2 / values
    scores /= matrix.roots
    flips = signs(scores)
    scores *= flips

    coefficients = matrix.coefficients(vectors * (flips / np.sqrt(values)))
    offset, mean_norm = matrix.mean_products @ coefficients, matrix.mean_products @ matrix.mean
    total = matrix.trace - matrix.total_weight * float(mean_norm)
    if abs(total - values.sum()) <= 1e-13 * abs(matrix.trace):  # the rest is rounding
        total = float(values.sum())
    float32 = matrix.pilot.engine.float32 and len(values) > 0
    float32 = float32 and precision.float32_for_exact_model(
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
