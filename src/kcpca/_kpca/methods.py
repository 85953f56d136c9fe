"""KCKPCA's three methods. docs/how-it-works.md describes their steps, under the same names."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kcpca._checks.warning import warn
from kcpca._engine import Engine
from kcpca._kpca.expansion import Directions
from kcpca._kpca.fit import Fit
from kcpca._kpca.forecast import with_forecast
from kcpca._kpca.galerkin import Refined
from kcpca._kpca.growth import NEAR_MISS, SURE_LANDMARKS, UNLIMITED_ROWS, WORST_ERROR, Growth
from kcpca._kpca.power_step import PowerStep
from kcpca._kpca.start import Approximation, Start
from kcpca._kpca.steps import Steps
from kcpca._kpca.target import ALL, UNSURE, Target
from kcpca._rows import Rows
from kcpca._subsets import Recipe

MOST_PASSES = 4  # on one set of landmarks
MANY_COMPONENTS = 64  # beside which a forecast costs little


class Outcome(NamedTuple):
    """Of a try on one set of landmarks."""

    fit: Fit  # or a forecast of it
    found: Directions  # with the spare ones
    excess: float
    is_final: bool  # it is accepted, or it has too few components for a share of the variance

    @classmethod
    def foreseen(cls, refined: Refined, target: Target) -> "Outcome":
        directions, forecast, *_ = refined
        excess = max(target.excess(forecast), NEAR_MISS)
        return cls(forecast, directions, excess, target.lacks_variance(forecast))


def papers_method(size: int | None, steps: Steps) -> Approximation:
    """One solve on the landmarks, whose error is only measured."""
    steps.draw_by_distance()
    usual = max(min(160, 2 * math.sqrt(steps.rows.n_rows)), 4 * (steps.count + 8))
    landmarks = steps.landmarks(size or min(round(usual), SURE_LANDMARKS))
    start = steps.block_matrix(landmarks, n_spare=0)
    return start.result(steps.measure(start))


def on_fixed_landmarks(size: int, steps: Steps) -> Approximation:
    """Refined against all the rows, whatever error that leaves."""
    if size >= steps.rows.n_rows:
        return steps.exact_solver(steps.rows)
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
    growth, start, found = steps.growth(), None, None
    while not growth.exact_is_cheaper():
        growth.check_count()
        steps.announce(growth.cost(growth.size), f"to tol={growth.tol:g}")
        start = None  # the next one is larger
        landmarks = steps.landmarks(growth.size, found, growth.plain_share)
        start = steps.block_matrix(landmarks, growth.n_spare, found)
        refined, is_close = _on_holdouts(steps, growth, start)
        if refined and not growth.is_promising(refined, steps.target):
            fit, found, excess, is_final = Outcome.foreseen(refined, steps.target)
        else:
            start = start.at(refined.directions) if refined else start
            fit, found, excess, is_final = _on_all_rows(steps, growth, start, is_close)
            if not refined or excess >= UNSURE:  # the rows hold what no sample showed
                steps.draw_by_importance(fit)
        if is_final:
            return start.result(fit, found)
        most_distinct = growth.most_distinct_rows(len(landmarks.weights))
        if (distinct := steps.distinct_rows(most_distinct)) is not None:
            return steps.exact_solver(distinct, start, growth.most_compressed(distinct.n_rows))
        if growth.is_last:
            _report_limit(steps.target.kept(fit).error(), growth)
            return start.result(fit, found)
        growth.grow(excess, found.variances)
    rows = steps.distinct_rows() or steps.rows
    return steps.exact_solver(rows, start, growth.most_compressed(rows.n_rows))


def _on_holdouts(steps: Steps, growth: Growth, start: Start) -> tuple[Refined | None, bool]:
    """Also says whether the directions are so close that one pass over all the rows may do."""
    holdout, refined, is_close = steps.first_holdout(growth, start), None, False
    while holdout:
        step = steps.power_step(start, holdout)
        refined = steps.galerkin(step)
        if not growth.is_promising(refined, steps.target):
            break
        size = growth.rows_for_one_pass(refined, holdout.rows.n_rows)
        is_close = size <= holdout.rows.n_rows
        holdout = None if is_close else steps.holdout(size, growth.most_held_out)
        start = start.at(refined.directions)
        if not holdout:
            refined = refined._replace(directions=steps.cheapest(step, refined, growth))
    return refined, is_close


def _on_all_rows(steps: Steps, growth: Growth, start: Start, is_close: bool) -> Outcome:
    """One pass or two, and more only while spare directions overtake the components."""
    for n_before in range(MOST_PASSES):
        may_be_last = is_close or n_before > 0
        step = steps.power_step(start, may_be_last=may_be_last)
        if may_be_last:
            outcome = _judged(steps, step)
            if outcome.is_final or (n_before and outcome.excess != UNSURE):
                break
        refined = steps.galerkin(step)
        if not growth.is_promising(refined, steps.target, has_met_all=True):
            return Outcome.foreseen(refined, steps.target)
        start = start.at(refined.directions)
    if not outcome.is_final and outcome.excess <= 1:
        return outcome._replace(excess=growth.doubt(step.subspace.n_candidates))
    return outcome


def _judged(steps: Steps, step: PowerStep) -> Outcome:
    fit = steps.rayleigh_ritz(step)
    excess = steps.target.excess(fit)
    is_accepted = excess <= 1 and steps.misses_no_component(fit, step.subspace)
    is_final = is_accepted or steps.target.lacks_variance(fit)
    return Outcome(fit, step.nystrom_directions(), excess, is_final)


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
