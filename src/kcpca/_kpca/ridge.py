"""Solves (K + alpha I) C = targets, holding K only if it is small."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, minres
from sklearn.exceptions import ConvergenceWarning

from kcpca._checks.warning import warn
from kcpca._engine import costs
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._kpca.nystrom import NystromPreconditioner
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.threads import interruptibly
from kcpca._typing import Array

MINRES_TOL = 1e-12
MOST_MINRES_PASSES = 1000


def solve_ridge(
    matrix: CentredKernelMatrix, targets: Array, alpha: float, rng: np.random.Generator
) -> Array:
    """The preconditioner doubles while that is cheaper than the passes that it saves."""
    (n_rows, n_targets), trace = targets.shape, matrix.trace
    # With less than the matrix's rounding, it is that rounding which would be solved for.
    alpha = max(alpha, 1e-14 * max(abs(trace), matrix.magnitude(0)), 1e-300)
    value = costs.value_cost(matrix.engine.kernel, matrix.points)
    each_pass = costs.ridge_pass_cost(n_rows, n_targets, value)
    size, by_passes = max(16, min(256, costs.MOST_NYSTROM_VALUES // n_rows)), 10 * each_pass + 1e9
    while not costs.prefers_direct_ridge(n_rows, each_pass, by_passes):
        matrix.store_if_dear()
        nystrom = NystromPreconditioner(matrix, size, rng, is_deep=True)
        left_out = 8 * abs(trace - nystrom.values.sum()) / size  # about its largest eigenvalue
        passes, size = 15 * math.sqrt(left_out / alpha) * each_pass, 2 * size
        larger = costs.nystrom_cost(n_rows, size)
        by_passes = min(passes, 4 * larger)
        is_enough = passes < 2 * larger or len(nystrom.values) < size / 4
        if is_enough and not costs.prefers_direct_ridge(n_rows, each_pass, by_passes):
            return _solve_by_passes(matrix, targets, alpha, nystrom)
        del nystrom
    return _solve_directly(matrix, targets, alpha)


def _solve_directly(matrix: CentredKernelMatrix, targets: Array, alpha: float) -> Array:
    stored = matrix.dense()
    np.fill_diagonal(stored, stored.diagonal() + alpha)
    with one_blas_thread.lifted_for(len(stored) ** 3 / 6, matrix.engine.n_jobs):
        if len(stored) ** 2 * (len(stored) / 6 + targets.shape[1]) < 2e10:  # Ctrl-C waits for it
            _, solution, is_indefinite = lapack.dposv(stored, targets, lower=True)
            if not is_indefinite:
                return np.ascontiguousarray(solution)
        return interruptibly(np.linalg.solve, stored, targets)


def _solve_by_passes(
    matrix: CentredKernelMatrix, targets: Array, alpha: float, nystrom: NystromPreconditioner
) -> Array:
    """By MINRES, since K may be indefinite, on all the columns as one vector."""
    rest = alpha + nystrom.values[-1:].sum()  # the level that larger eigenvalues are brought to
    apply, gains = matrix.operator(float32=False).apply, rest / (nystrom.values[:, None] + alpha)
    lengths = np.linalg.norm(targets, axis=0)

    def flat(function: Callable[[Array], Array]) -> LinearOperator:
        shape = targets.size, targets.size
        return LinearOperator(
            shape, lambda v: function(v.reshape(targets.shape)).ravel(), dtype=float
        )

    solution, ran_out = minres(
        flat(lambda columns: (apply(columns) + alpha * columns) / rest),
        (targets / np.where(lengths, lengths, 1)).ravel(),
        M=flat(lambda columns: nystrom.scaled(columns, gains)),
        rtol=MINRES_TOL,
        maxiter=MOST_MINRES_PASSES,
    )
    if ran_out:
        warn(
            f"The inverse transform has not converged in {MOST_MINRES_PASSES} passes. Raise alpha.",
            ConvergenceWarning,
        )
    return solution.reshape(targets.shape) * (lengths / rest)
