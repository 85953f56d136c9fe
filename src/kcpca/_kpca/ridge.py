"""Solves (K + alpha I) C = targets, holding K only if it is small."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, minres
from sklearn.exceptions import ConvergenceWarning

from kcpca._checks.warning import warn
from kcpca._kpca.problem import Problem
from kcpca._kpca.sketch import MOST_VALUES, Sketch
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.threads import interruptibly
from kcpca._typing import Array

TOL = 1e-12
MOST_PASSES = 1000
MOST_DENSE_ROWS = 6000


def solve_ridge(problem: Problem, targets: Array, alpha: float, rng: np.random.Generator) -> Array:
    """Takes the cheapest way, by costs that count multiply-adds."""
    (n_rows, n_targets), trace = targets.shape, problem.trace
    # With less than the matrix's rounding, it is that rounding which would be solved for.
    alpha = max(alpha, 1e-14 * max(abs(trace), problem.magnitude(0)), 1e-300)
    each_pass = n_rows**2 * (problem.engine.cost_per_value(problem.points) / 2 + n_targets + 4)
    direct = n_rows**3 / 5 + 2 * each_pass if n_rows <= MOST_DENSE_ROWS else math.inf
    if direct < 10 * each_pass + 1e9:
        return _solve_directly(problem, targets, alpha)

    size = max(16, min(256, MOST_VALUES // n_rows))
    while True:
        sketch = Sketch(problem, size, rng, is_deep=True)
        left_out = 8 * abs(trace - sketch.values.sum()) / size  # about its largest eigenvalue
        passes, size = 15 * math.sqrt(left_out / alpha) * each_pass, 2 * size
        larger = 3 * n_rows * size**2 + 20 * size**3 if size * n_rows <= MOST_VALUES else math.inf
        if direct < min(passes, 4 * larger):
            return _solve_directly(problem, targets, alpha)
        if passes < 2 * larger or len(sketch.values) < size / 4:
            return _solve_by_passes(problem, targets, alpha, sketch)
        del sketch


def _solve_directly(problem: Problem, targets: Array, alpha: float) -> Array:
    matrix = problem.matrix()
    np.fill_diagonal(matrix, matrix.diagonal() + alpha)
    with one_blas_thread.lifted_for(len(matrix) ** 3 / 6, problem.engine.n_jobs):
        if len(matrix) ** 2 * (len(matrix) / 6 + targets.shape[1]) < 2e10:  # Ctrl-C waits for it
            _, solution, is_indefinite = lapack.dposv(matrix, targets, lower=True)
            if not is_indefinite:
                return np.ascontiguousarray(solution)
        return interruptibly(np.linalg.solve, matrix, targets)


def _solve_by_passes(problem: Problem, targets: Array, alpha: float, sketch: Sketch) -> Array:
    """By MINRES, since K may be indefinite, on all the columns as one vector."""
    rest = alpha + sketch.values[-1:].sum()  # the level that larger eigenvalues are brought to
    apply, gains = problem.operator(single=False).apply, rest / (sketch.values[:, None] + alpha)
    lengths = np.linalg.norm(targets, axis=0)

    def flat(function: Callable[[Array], Array]) -> LinearOperator:
        shape = targets.size, targets.size
        return LinearOperator(
            shape, lambda v: function(v.reshape(targets.shape)).ravel(), dtype=float
        )

    solution, ran_out = minres(
        flat(lambda columns: (apply(columns) + alpha * columns) / rest),
        (targets / np.where(lengths, lengths, 1)).ravel(),
        M=flat(lambda columns: sketch.scaled(columns, gains)),
        rtol=TOL,
        maxiter=MOST_PASSES,
    )
    if ran_out:
        warn(
            f"The inverse transform has not converged in {MOST_PASSES} passes. Raise alpha.",
            ConvergenceWarning,
        )
    return solution.reshape(targets.shape) * (lengths / rest)
