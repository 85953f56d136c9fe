"""KCKPCA: the paper's method on landmarks, refined, checked, and grown until it meets tol."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kcpca._conditioning import Pilot, condition, single_suffices
from kcpca._eigen import Eigenpairs
from kcpca._engine import Engine
from kcpca._kpca.check import Check, Fit
from kcpca._kpca.exact import SPARE_COLUMNS, exact
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.growth import MOST_LANDMARKS, Growth
from kcpca._kpca.refine import N_PROBES, ScoreMoments, power_step
from kcpca._kpca.target import Target
from kcpca._rows import Pool, Rows
from kcpca._subsets import (
    ROWS_PER_LANDMARK,
    BlockMatrix,
    Recipe,
    Span,
    distance_from_pilot,
    draw_landmarks,
)
from kcpca._typing import Array
from kcpca._warnings import warn

WORST_ERROR = 0.1  # past the limit, a rougher model than this is refused
REHEARSAL_ROWS = 6000
# Directions beyond those asked for, in a power step from the landmarks' rough answer, and in one
# from a rehearsal's. Spare ones speed convergence; these fill whole tiles at ten components.
SPARE_AT_FIRST, SPARE_AFTER_REHEARSAL = 19, 7


class Approximation(NamedTuple):
    fit: Fit
    subset_labels: Array  # one for each point of the fit's expansion
    subset_ranks: Array
    weights: Array  # of the expansion's points
    pool: Pool  # from which a further sample of the rows takes no pass, as a rule
    score_moments: ScoreMoments | None = None
    is_exact: bool = False


class _Solution(NamedTuple):
    """The paper's answer on one set of landmarks."""

    blocks: BlockMatrix
    eigenvalues: Array
    expansion: Expansion
    engine: Engine  # in the precision that these eigenvalues allow
    span: Span | None = None  # once a power step has needed it
    score_moments: ScoreMoments | None = None  # from the last of those


def approximate(
    rows: Rows,
    engine: Engine,
    target: Target,
    n_landmarks: int | None,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Approximation:
    """With `n_landmarks` None, as many as `tol` needs."""
    pilot = condition(rows, engine, rng, recipe.center)
    pool = Pool(rows, distance_from_pilot(pilot), rng)
    while True:
        result = _Search(rows, pilot, pool, target, recipe, rng).run(n_landmarks)
        target.refuse_if_undefined(result.fit)
        if result.is_exact or not target.lacks_variance(result.fit):
            return result._replace(fit=target.kept(result.fit))
        target = target.raised(result.fit)


class _Search:
    """The search for a given number of components."""

    def __init__(
        self,
        rows: Rows,
        pilot: Pilot,
        pool: Pool,
        target: Target,
        recipe: Recipe,
        rng: np.random.Generator,
    ) -> None:
        self.rows, self.engine, self.recipe, self.rng = rows, pilot.engine, recipe, rng
        self.target, self.pilot, self.pool = target, pilot, pool
        self.count, self.tol = min(target.n_components, rows.n_rows), target.tol or 1e-2

    def run(self, n_landmarks: int | None) -> Approximation:
        growth = Growth(self.rows, self.engine, self.count, self.tol)
        if n_landmarks is None and self.target.tol is not None:
            return self.grow(growth)
        size = n_landmarks or growth.size
        if size >= self.rows.n_rows and self.target.tol is not None:
            return self.go_straight_to_exact(growth)
        solution, _ = self.solve_on_landmarks(size)
        if self.target.tol is None:
            return self.result(solution, self.check_as_it_is(solution))
        fit, _ = self.refine(self.rows, solution)
        if self.target.is_short(fit) and not self.target.lacks_variance(fit):
            _warn(
                f"n_landmarks={size} holds only {len(fit.eigenvalues)} components, too few for "
                'n_components. Raise n_landmarks, or leave it at "auto".'
            )
        return self.result(solution, fit)

    def result(self, solution: _Solution, fit: Fit) -> Approximation:
        blocks, moments = solution.blocks, solution.score_moments
        return Approximation(fit, blocks.labels, blocks.ranks, blocks.mean, self.pool, moments)

    def grow(self, growth: Growth) -> Approximation:
        if growth.exact_is_cheaper():
            return self.go_straight_to_exact(growth)
        growth.check_count()
        while True:
            solution, rehearsal = self.solve_on_landmarks(growth.size, with_rehearsal=True)
            if rehearsal is not None:
                fit, solution = self.refine(rehearsal, solution)
                if self.target.lacks_variance(fit):
                    return self.result(solution, fit)
            if rehearsal is None or self.is_promising(fit, growth.is_last):
                fit, solution = self.refine(self.rows, solution)
                if self.target.lacks_variance(fit) or self.target.excess(fit) <= 1:
                    return self.result(solution, fit)
                self.pool = Pool(self.rows, partial(fit.expansion.residuals, fit.engine), self.rng)
            if growth.is_last:
                self.report_limit(self.target.kept(fit).error())
                return self.result(solution, fit)
            growth.grow(self.target.excess(fit))
            if growth.exact_is_cheaper():
                return self.solve_exactly(solution)
            del solution, fit  # the next ones are larger

    def solve_on_landmarks(
        self, size: int, with_rehearsal: bool = False
    ) -> tuple[_Solution, Rows | None]:
        """Also gives, if the rows are many, a second sample on which to try the landmarks."""
        n_sampled = ROWS_PER_LANDMARK * size
        n_held_out = max(REHEARSAL_ROWS, n_sampled // 2)
        self.engine.progress.start(f"placing {size} landmarks", 3 * size * n_sampled)
        if with_rehearsal and self.rows.n_rows >= 4 * n_held_out:
            sample, held_out = self.pool.two_samples(n_sampled, n_held_out)
            rehearsal = Rows(self.rows.take(held_out.numbers), held_out.weights)
        else:
            sample, rehearsal = self.pool.sample(n_sampled), None
        may_move = isinstance(self.recipe.partition, str)  # a label belongs to a row
        landmarks = draw_landmarks(self.engine, self.rows, sample, size, may_move, self.rng)

        is_final = self.target.tol is None
        width = self.count if is_final else self.count + SPARE_AT_FIRST
        is_literal = is_final and self.recipe.subset_variance is not None
        least_order = 0 if is_literal else self.count + SPARE_COLUMNS
        blocks = BlockMatrix(self.engine, landmarks, self.recipe, least_order, self.rng)
        values, coefficients = blocks.leading(width, is_final, self.rng)

        smallest = values[self.count - 1] if len(values) >= self.count else 0
        single = single_suffices(blocks.magnitude, self.tol * smallest / 10)
        if is_final or self.engine.kernel.drop_constant:  # these answers can be exact
            single = single and self.rows.points.dtype == np.float32
        if single:  # spare directions that float32 cannot see would only bring its noise
            floor = min(1e-6 * blocks.magnitude, smallest / 2)
            values, coefficients = Eigenpairs(values, coefficients).above(floor)

        center = self.recipe.center
        offset = blocks.mean_products @ coefficients * center
        mean, mean_norm = blocks.mean * center, blocks.mean_norm * center
        expansion = Expansion(landmarks.points, coefficients, offset, mean, mean_norm)
        return _Solution(blocks, values, expansion, self.engine._replace(single=single)), rehearsal

    def refine(self, rows: Rows, solution: _Solution) -> tuple[Fit, _Solution]:
        """The checked fit to these rows, and the start that they give for other rows."""
        blocks, _, start, engine, span, _ = solution
        span = span or blocks.span(engine.single)
        expansion, probes, moments = power_step(rows, engine, span, start, self.rng)
        keeps_scores = self.target.keeps_scores and rows is self.rows
        check = Check(engine, engine, probes, blocks.center, blocks.floor, keeps_scores)
        fit = check.run(rows, expansion.first(min(expansion.width, self.count)))
        start = expansion.first(min(expansion.width, self.count + SPARE_AFTER_REHEARSAL))
        return fit, solution._replace(expansion=start, span=span, score_moments=moments)

    def check_as_it_is(self, solution: _Solution) -> Fit:
        blocks, eigenvalues, expansion, engine, *_ = solution
        probes = Pool(self.rows, partial(expansion.residuals, engine), self.rng).sample(N_PROBES)
        check = Check(engine, engine, probes, blocks.center, blocks.floor, self.target.keeps_scores)
        fit = check._replace(rotates=False).run(self.rows, expansion)
        return fit._replace(eigenvalues=eigenvalues)

    def go_straight_to_exact(self, growth: Growth) -> Approximation:
        """The paper's steps then only give the subsets, for which a few landmarks are enough."""
        return self.solve_exactly(self.solve_on_landmarks(min(growth.size, 128))[0])

    def solve_exactly(self, solution: _Solution) -> Approximation:
        blocks, engine = solution.blocks, solution.engine
        fit = exact(
            self.rows, self.pilot, self.target, self.rng, center=blocks.center, measured=True
        )
        error = self.target.kept(fit).error()
        if error > self.tol:
            _warn(
                f"The exact solver reached an error of {error:.2g}, not tol={self.tol:g}: the last "
                "components are close to rounding. Lower n_components, or raise tol."
            )
        if not isinstance(self.recipe.partition, str):
            labels = self.recipe.partition
        elif len(blocks.labels) == self.rows.n_rows:
            labels = blocks.labels
        else:  # each row joins the subset of its nearest landmark
            points = blocks.landmarks.points
            nearest = engine.assign(fit.expansion.points, points, None, engine.diagonal(points))
            labels = blocks.labels[nearest.labels]
        weights = self.rows.weights()
        return Approximation(fit, labels, blocks.ranks, weights, self.pool, is_exact=True)

    def is_promising(self, rehearsed: Fit, is_last: bool) -> bool:
        """Whether to spend passes over all the rows. A sample's own noise adds to its error."""
        if is_last:
            return rehearsed.error() <= 2 * max(WORST_ERROR, self.tol)
        return self.target.excess(rehearsed) <= 0.9

    def report_limit(self, error: float) -> None:
        ways_out = (
            f"These {self.rows.n_rows:,} rows are too many to solve exactly by default, and "
            f"{MOST_LANDMARKS:,} landmarks cannot confirm tol={self.tol:g}: the error is about "
            f"{error:.2g}. Use a smaller gamma or a larger tol; or fix n_landmarks, which accepts "
            'any error; or wait for the exact answer with KernelPCA or n_landmarks="all".'
        )
        if error > max(WORST_ERROR, self.tol):
            raise ValueError(ways_out)
        _warn(ways_out)


def _warn(message: str) -> None:
    warn(message, ConvergenceWarning)
