"""KCKPCA's three methods. docs/how-kckpca-works.md describes their steps, by the same names."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kcpca._checks.warning import warn
from kcpca._engine import Engine
from kcpca._kpca.exact_route import solve_exactly
from kcpca._kpca.expansion import Directions
from kcpca._kpca.fit import Fit
from kcpca._kpca.forecast import with_forecast
from kcpca._kpca.galerkin import Refined
from kcpca._kpca.growth import SURE_LANDMARKS, TIGHT_TOL, UNLIMITED_ROWS, WORST_ERROR, Growth
from kcpca._kpca.linear import is_wide_and_sparse, plain_pca
from kcpca._kpca.power_step import PowerStep
from kcpca._kpca.start import Approximation, Start
from kcpca._kpca.steps import Steps
from kcpca._kpca.target import ALL, UNSURE, Excess, Target
from kcpca._kpca.truncation import narrow_share, pass_share
from kcpca._rows import Rows
from kcpca._subsets import Recipe

MOST_PASSES = 4  # on one set of landmarks
NARROW_LANDMARKS, FAR_OFF = 256, 5  # if so many miss `tol` by so much, the kernel may be narrow
MANY_COMPONENTS = 64  # beside which a forecast costs little


class Outcome(NamedTuple):
    """Of a try on one set of landmarks."""

    fit: Fit  # or a forecast of it
    found: Directions  # with the spare ones
    excess: Excess
    is_final: bool  # it is accepted, or it has too few components for a share of the variance

    @classmethod
    def foreseen(cls, refined: Refined, target: Target) -> Outcome:
        directions, forecast, *_ = refined
        return cls(forecast, directions, target.excess(forecast), target.lacks_variance(forecast))


def papers_method(size: int | None, steps: Steps) -> Approximation:
    """One solve on the landmarks, whose error is only measured."""
    steps.draw_by_distance()
    usual = max(min(160, 2 * math.sqrt(steps.rows.n_rows)), 4 * (steps.count + 8))
    landmarks = steps.landmarks(size or min(round(usual), SURE_LANDMARKS))
    start = steps.block_matrix(landmarks, n_spare=0)
    return start.result(fit := steps.measure(start), fit.directions)


def on_fixed_landmarks(size: int, steps: Steps) -> Approximation:
    """Refined against all the rows, whatever error that leaves."""
    if size >= steps.rows.n_rows:
        return solve_exactly(steps, steps.rows, compresses=False)
    steps.announce(steps.growth().cost(size), f"on {size:,} landmarks")
    start = steps.block_matrix(steps.landmarks(size))
    refined = steps.galerkin(steps.power_step(start))
    step = steps.power_step(start.at(refined.directions), may_be_last=True)
    fit = steps.rayleigh_ritz(step)
    if steps.target.is_short(fit) and not steps.target.lacks_variance(fit):
        warn(
            f"n_landmarks={size} holds only {len(fit.eigenvalues)} components, too few for "
            'n_components. Raise n_landmarks, or leave it at "auto".',
            ConvergenceWarning,
        )
    return start.result(fit, step.nystrom_directions())


def growing_to_tol(steps: Steps) -> Approximation:
    """More landmarks until the fit is accepted, or until the exact solver is the cheaper way."""
    if _takes_axes(steps):
        fit = plain_pca(steps.rows, steps.pilot, steps.target)
        # Its points are axes, which stand for no rows and so have no weight.
        return Approximation.of_one_subset(fit, np.zeros(len(fit.expansion.mean)))
    growth, start, found = steps.growth(), None, None
    steps.may_skip_correction, least, has_looked = growth.has_cheap_passes, 0.0, False
    if growth.tol < TIGHT_TOL or not steps.engine.has_tile(steps.rows.example, steps.rows.example):
        growth.pass_share = pass_share(steps.engine, steps.rows, growth.count, growth.tol)
    while not growth.exact_is_cheaper():
        growth.check_count()
        steps.announce(growth.cost(growth.size), f"to tol={growth.tol:g}")
        start = None  # the next one is larger
        landmarks = steps.landmarks(growth.size, found, growth.plain_share)
        start = steps.block_matrix(landmarks, growth.n_spare, found)
        refined, n_passes = _on_holdouts(steps, growth, start)
        if refined and not n_passes:
            fit, found, excess, is_final = Outcome.foreseen(refined, steps.target)
        else:
            start = start.at(refined.directions) if refined else start
            fit, found, excess, is_final = _on_all_rows(steps, growth, start, n_passes)
            # The rows may hold what no sample showed.
            if not refined or excess.factor >= UNSURE.factor:
                steps.draw_by_importance(fit)
        if is_final:
            return start.result(fit, found)
        most_distinct = growth.most_distinct_rows(len(landmarks.weights))
        if (distinct := steps.distinct_rows(most_distinct)) is not None:
            return solve_exactly(steps, distinct, start)
        if not has_looked and growth.size >= NARROW_LANDMARKS and excess.factor > FAR_OFF:
            share, least = narrow_share(steps.engine, steps.rows, growth.count, growth.tol)
            growth.pass_share, has_looked = min(growth.pass_share, share), True
            if share < 1 and growth.may_be_exact:
                break
        if growth.is_last:
            _report_limit(steps.target.kept(fit).error(), growth)
            return start.result(fit, found)
        growth.grow(excess, found.variances)
        steps.may_skip_correction = False
    rows = steps.distinct_rows() or steps.rows
    return solve_exactly(steps, rows, start, growth=growth, least=least)


def _takes_axes(steps: Steps) -> bool:
    """Sparse rows as landmarks would span little of a wide linear model."""
    is_plain = steps.engine.kernel.is_linear and steps.recipe.is_automatic and steps.recipe.center
    return is_plain and is_wide_and_sparse(steps.rows, steps.target)


def _on_holdouts(steps: Steps, growth: Growth, start: Start) -> tuple[Refined | None, int]:
    """Also says how many passes over all the rows it should take: 0 if none would be of use."""
    holdout = steps.first_holdout(growth, start)
    while holdout:
        step = steps.power_step(start, holdout)
        refined = steps.galerkin(step)
        if not growth.is_promising(refined, steps.target):
            return refined, 0
        size = growth.rows_for_one_pass(refined, holdout.rows.n_rows)
        is_close = size <= holdout.rows.n_rows
        if is_close or not (holdout := steps.holdout(size, growth.most_held_out)):
            directions = steps.cheapest(step, refined, growth)
            return refined._replace(directions=directions), 1 if is_close else 2
        start = start.at(refined.directions)
    return None, 2


def _on_all_rows(steps: Steps, growth: Growth, start: Start, n_passes: int) -> Outcome:
    """It takes more than two passes only while spare directions overtake the components."""
    for n_done in range(1, MOST_PASSES + 1):
        step = steps.power_step(start, may_be_last=n_done >= n_passes)
        if n_done >= n_passes:
            fit = steps.rayleigh_ritz(step)
            excess, is_final = _judged(steps, step, fit)
            if is_final or n_done == MOST_PASSES or (n_done > 1 and not excess.is_unsure):
                break
        refined = steps.galerkin(step)
        if not growth.is_promising(refined, steps.target, has_met_all=True):
            return Outcome.foreseen(refined, steps.target)
        start = start.at(refined.directions)
    if not is_final and excess.factor <= 1:
        excess = growth.doubt(step.subspace.n_candidates)
    return Outcome(fit, step.nystrom_directions(), excess, is_final)


def _judged(steps: Steps, step: PowerStep, fit: Fit) -> tuple[Excess, bool]:
    excess = steps.target.excess(fit)
    if steps.target.lacks_variance(fit):
        return excess, True
    return excess, excess.factor <= 1 and steps.misses_no_component(fit, step.subspace)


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


def _report_limit(error: float, growth: Growth) -> None:
    finding = f"leave an error of about {error:.2g}, which is above tol={growth.tol:g}"
    if error <= growth.tol:
        finding = "cannot show that the error and each eigenvalue are as close as tol promises"
    ways_out = (
        f"These {growth.n_rows:,} rows are too many to solve exactly by default, and "
        f"{growth.size:,} landmarks {finding}. Use a smaller gamma or a larger tol; or fix "
        "n_landmarks, which accepts any error; or wait for the exact answer with KernelPCA or "
        'n_landmarks="all".'
    )
    if error > max(WORST_ERROR, growth.tol):
        raise ValueError(ways_out)
    warn(ways_out, ConvergenceWarning)
