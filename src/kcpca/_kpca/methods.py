"""KCKPCA's three methods. docs/how-it-works.md describes their steps, under the same names."""

from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kcpca._checks.warning import warn
from kcpca._engine import Engine
from kcpca._kpca.forecast import with_forecast
from kcpca._kpca.growth import MOST_LANDMARKS, UNLIMITED_ROWS, Growth
from kcpca._kpca.rayleigh_ritz import Fit
from kcpca._kpca.steps import Approximation, Steps
from kcpca._kpca.target import ALL, Target
from kcpca._rows import Rows
from kcpca._subsets import Recipe

WORST_ERROR = 0.1  # past the limit, a rougher model than this is refused
MANY_COMPONENTS = 64  # beside which a forecast costs little


def papers_method(size: int | None, steps: Steps) -> Approximation:
    """One solve on the landmarks, whose error is only measured."""
    landmarks = steps.landmarks(size or steps.growth().size)
    start = steps.block_matrix(landmarks, n_spare=0)
    return start.result(steps.measure(start))


def on_fixed_landmarks(size: int, steps: Steps) -> Approximation:
    """Refined against all the rows, whatever error that leaves."""
    if size >= steps.rows.n_rows:
        return steps.exact_solver(steps.rows)
    landmarks = steps.landmarks(size)
    start = steps.block_matrix(landmarks)
    subspace = steps.power_step(steps.rows, start)
    fit = steps.rayleigh_ritz(steps.rows, start, subspace)
    if steps.target.is_short(fit) and not steps.target.lacks_variance(fit):
        warn(
            f"n_landmarks={size} holds only {len(fit.eigenvalues)} components, too few for "
            'n_components. Raise n_landmarks, or leave it at "auto".',
            ConvergenceWarning,
        )
    return start.result(fit, subspace)


def growing_to_tol(steps: Steps) -> Approximation:
    """More landmarks until the fit is accepted, or until the exact solver is the cheaper way."""
    target, growth, start = steps.target, steps.growth(), None
    while not growth.exact_is_cheaper():
        growth.check_count()
        start = None  # the next one is larger
        landmarks, holdout = steps.landmarks_and_holdout(growth.size)
        start = steps.block_matrix(landmarks, plateau_size=growth.size)
        for rows in (steps.rows,) if holdout is None else (holdout, steps.rows):
            subspace = steps.power_step(rows, start)
            fit = steps.rayleigh_ritz(rows, start, subspace)
            excess = target.excess(fit)
            if target.lacks_variance(fit):
                return start.result(fit, subspace)
            if rows is holdout:
                width = subspace.cheapest_width(steps.rows.n_rows, growth.value_cost)
                subspace = subspace.first(max(width, steps.count))
                start = start._replace(directions=subspace.directions)
                if not _is_promising(fit, excess, growth):
                    break
            elif excess <= 1 and steps.misses_no_component(fit, subspace):
                return start.result(fit, subspace)
            else:
                excess = growth.doubt(subspace) if excess <= 1 else excess
                steps.draw_by_importance(fit)
        most_distinct = growth.most_distinct_rows(len(landmarks.weights))
        if (distinct := steps.distinct_rows(most_distinct)) is not None:
            return steps.exact_solver(distinct, start)
        if growth.is_last:
            _report_limit(target.kept(fit).error(), growth)
            return start.result(fit, subspace)
        growth.grow(excess)
    return steps.exact_solver(steps.distinct_rows() or steps.rows, start)


def solve(
    method: Callable[[Steps], Approximation],
    rows: Rows,
    engine: Engine,
    target: Target,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Approximation:
    """Runs the method: for a share of the variance, again until it has enough components."""
    steps = Steps(rows, engine, target, recipe, rng)
    while True:
        result = method(steps.anew(target))
        target.refuse_if_undefined(result.fit)
        if result.is_exact or not target.lacks_variance(result.fit):
            return result._replace(fit=target.kept(result.fit))
        target = target.raised(result.fit, is_exact=False)
        if target.n_components >= MANY_COMPONENTS and target.most != ALL:
            if (distinct := steps.distinct_rows(UNLIMITED_ROWS)) is not None:
                target = target._replace(keeps_scores=False, most=ALL)
                return solve(method, distinct, engine, target, recipe, rng)
            target = with_forecast(target, rows, steps.pilot, steps.pool, recipe.center)


def _is_promising(on_holdout: Fit, excess: float, growth: Growth) -> bool:
    """Whether to spend passes over all the rows. A sample's own noise adds to its error."""
    if growth.is_last:
        return on_holdout.error() <= 2 * max(WORST_ERROR, growth.tol)
    return excess <= 0.9


def _report_limit(error: float, growth: Growth) -> None:
    doubt = ", but an eigenvalue may be too low" * (error <= growth.tol)
    ways_out = (
        f"These {growth.n_rows:,} rows are too many to solve exactly by default, and "
        f"{MOST_LANDMARKS:,} landmarks cannot confirm tol={growth.tol:g}: the error is about "
        f"{error:.2g}{doubt}. Use a smaller gamma or a larger tol; or fix n_landmarks, which "
        'accepts any error; or wait for the exact answer with KernelPCA or n_landmarks="all".'
    )
    if error > max(WORST_ERROR, growth.tol):
        raise ValueError(ways_out)
    warn(ways_out, ConvergenceWarning)
