"""KCKPCA: the paper's method on landmarks, refined, checked, and grown until it meets tol."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kcpca._checks.warning import warn
from kcpca._eigen import Eigenpairs
from kcpca._engine import Engine, precision
from kcpca._kpca.distinct import distinct_rows
from kcpca._kpca.exact import SPARE_COLUMNS, exact
from kcpca._kpca.expansion import Directions, Expansion
from kcpca._kpca.forecast import with_forecast
from kcpca._kpca.growth import MOST_COMPONENTS, MOST_LANDMARKS, Growth
from kcpca._kpca.power_step import power_step
from kcpca._kpca.rayleigh_ritz import Fit, RayleighRitz
from kcpca._kpca.subspace import Subspace
from kcpca._kpca.target import ALL, UNSURE, Target
from kcpca._kpca.witnesses import N_PROBES
from kcpca._rows import Pool, Rows
from kcpca._rows.conditioning import Pilot, condition
from kcpca._subsets import (
    ROWS_PER_LANDMARK,
    BlockMatrix,
    Recipe,
    Span,
    distance_from_pilot,
    draw_landmarks,
)
from kcpca._typing import Array

WORST_ERROR = 0.1  # past the limit, a rougher model than this is refused
HOLDOUT_ROWS = 6000
FEW_ROWS = 10_000  # of which a fraction may take any number of components
MANY_COMPONENTS = 64  # beside which a forecast costs little
# Directions beyond those asked for, in a power step from the landmarks' rough answer. Spare ones
# speed convergence; these fill whole tiles at ten components.
USUAL_SPARE, MOST_SPARE = 19, 512
FLAT, STEEP = 0.6, 0.35  # ratios of the last spare direction's variance to the last component's


class Approximation(NamedTuple):
    fit: Fit
    subset_labels: Array  # one for each point of the fit's expansion
    subset_ranks: Array
    weights: Array  # of the expansion's points
    directions: Directions  # the components, and any spare ones
    is_exact: bool = False


class _Solution(NamedTuple):
    """The paper's answer on one set of landmarks."""

    blocks: BlockMatrix
    directions: Directions
    engine: Engine  # in the precision that their variances allow
    span: Span | None = None  # once a power step has needed it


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
    if n_landmarks is None and rows.n_rows > FEW_ROWS:
        target = target._replace(most=MOST_COMPONENTS)
    while True:
        result = _Search(rows, pilot, pool, target, recipe, rng).run(n_landmarks)
        target.refuse_if_undefined(result.fit)
        if result.is_exact or not target.lacks_variance(result.fit):
            return result._replace(fit=target.kept(result.fit))
        target = target.raised(result.fit, is_exact=False)
        if target.n_components >= MANY_COMPONENTS and target.most != ALL:
            if (distinct := _distinct(rows, recipe, FEW_ROWS)) is not None:
                target = target._replace(keeps_scores=False, most=ALL)
                return approximate(distinct, engine, target, None, recipe, rng)
            target = with_forecast(target, rows, pilot, pool, recipe.center)


def _distinct(rows: Rows, recipe: Recipe, most: float = math.inf) -> Rows | None:
    has_labels = not isinstance(recipe.partition, str)  # which belong to single rows
    return None if has_labels else distinct_rows(rows, most)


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
            return self.solve_exactly(self.few_landmarks(growth), self.rows)
        solution, _ = self.solve_on_landmarks(size)
        if self.target.tol is None:
            return self.result(solution, self.check_as_it_is(solution))
        fit, solution, _ = self.refine(self.rows, solution)
        if self.target.is_short(fit) and not self.target.lacks_variance(fit):
            _warn(
                f"n_landmarks={size} holds only {len(fit.eigenvalues)} components, too few for "
                'n_components. Raise n_landmarks, or leave it at "auto".'
            )
        return self.result(solution, fit)

    def result(self, solution: _Solution, fit: Fit) -> Approximation:
        blocks, directions = solution.blocks, fit.directions.followed_by(solution.directions)
        return Approximation(fit, blocks.labels, blocks.ranks, blocks.mean, directions)

    def grow(self, growth: Growth) -> Approximation:
        if growth.exact_is_cheaper():
            return self.solve_exactly(self.few_landmarks(growth), self.fewest_rows())
        growth.check_count()
        while True:
            solution, holdout = self.solve_on_landmarks(growth.size, must_meet_tol=True)
            if holdout is not None:
                fit, solution, subspace = self.refine(holdout, solution)
                if self.target.lacks_variance(fit):
                    return self.result(solution, fit)
                width = subspace.cheapest_width(self.rows.n_rows, growth.value_cost)
                width = max(width, self.count)
                solution = solution._replace(directions=solution.directions.first(width))
                excess = self.target.excess(fit)
            if holdout is None or self.is_promising(fit, growth.is_last):
                fit, solution, subspace = self.refine(self.rows, solution)
                if self.target.lacks_variance(fit):
                    return self.result(solution, fit)
                if (excess := self.target.excess(fit)) <= 1:
                    if self.misses_no_component(fit, subspace):
                        return self.result(solution, fit)
                    excess, growth.n_witnesses = UNSURE, len(subspace.candidates.draw.indices)
                self.pool = Pool(self.rows, fit.importance(), self.rng)
            # Rows that left landmarks unused repeat, and may be few enough to solve exactly.
            if growth.is_last or 2 * len(solution.blocks.labels) <= growth.size:
                most = growth.most_exact_rows if growth.is_last else MOST_LANDMARKS
                if (distinct := _distinct(self.rows, self.recipe, most)) is not None:
                    return self.solve_exactly(solution, distinct)
            if growth.is_last:
                self.report_limit(self.target.kept(fit).error())
                return self.result(solution, fit)
            growth.grow(excess)
            if growth.exact_is_cheaper():
                return self.solve_exactly(solution, self.fewest_rows())
            del solution, fit  # the next ones are larger

    def solve_on_landmarks(
        self, size: int, must_meet_tol: bool = False
    ) -> tuple[_Solution, Rows | None]:
        """Also gives, if the rows are many, a second sample on which to try the landmarks."""
        n_sampled = ROWS_PER_LANDMARK * size
        n_held_out = max(HOLDOUT_ROWS, n_sampled // 2)
        self.engine.progress.start(f"placing {size} landmarks", 3 * size * n_sampled)
        if must_meet_tol and self.rows.n_rows >= 4 * n_held_out:
            sample, held_out = self.pool.two_samples(n_sampled, n_held_out)
        else:
            sample, held_out = self.pool.sample(n_sampled), None
        may_move = isinstance(self.recipe.partition, str)  # a label belongs to a row
        landmarks = draw_landmarks(self.engine, self.rows, sample, size, may_move, self.rng)
        # If the distinct rows have run out, only a pass over them all can bring in more.
        holdout = None
        if held_out is not None and 2 * len(landmarks.weights) > size:
            holdout = Rows(self.rows.take(held_out.indices), held_out.weights)

        is_final = self.target.tol is None
        width = self.count if is_final else self.count + USUAL_SPARE
        is_literal = is_final and self.recipe.subset_variance is not None
        least_order = 0 if is_literal else self.count + SPARE_COLUMNS
        blocks = BlockMatrix(self.engine, landmarks, self.recipe, least_order, self.rng)
        values, coefficients = blocks.leading(width, is_final, self.rng)
        if must_meet_tol and len(values) == width and values[-1] > FLAT * values[self.count - 1]:
            values, coefficients = self.past_the_plateau(blocks, width, size)

        smallest = values[self.count - 1] if len(values) >= self.count else 0
        float32 = precision.float32_for_landmarks(
            self.engine.kernel, self.rows.example, blocks.magnitude, smallest, self.target.tol
        )
        if float32:  # spare directions that float32 cannot see would only bring its noise
            floor = min(1e-6 * blocks.magnitude, smallest / 2)
            values, coefficients = Eigenpairs(values, coefficients).above(floor)

        center = self.recipe.center
        offset = blocks.mean_products @ coefficients * center
        mean, mean_norm = blocks.mean * center, blocks.mean_norm * center
        expansion = Expansion(landmarks.points, coefficients, offset, mean, mean_norm)
        engine = self.engine.in_float32(float32)
        return _Solution(blocks, Directions(expansion, values), engine), holdout

    def past_the_plateau(self, blocks: BlockMatrix, width: int, size: int) -> Eigenpairs:
        """Only the rows can put nearly equal components in order, so all of those are tried."""
        most = min(max(4 * width, size // 2), self.count + MOST_SPARE)
        pairs = blocks.leading(most, False, self.rng)
        last = pairs.values[self.count - 1]
        is_cut_short = len(pairs.values) == most < blocks.order
        if is_cut_short and pairs.values[-1] > FLAT * last:
            return pairs.first(width)
        return pairs.first(max(width, len(pairs.above(STEEP * last).values) + 1))

    def refine(self, rows: Rows, solution: _Solution) -> tuple[Fit, _Solution, Subspace]:
        """The checked fit to these rows, and the start that they give for other rows."""
        blocks, start, engine, span = solution
        span = span or blocks.span(engine.float32)
        subspace = power_step(rows, engine, span, start, self.target, self.rng)
        checked = subspace.directions.first(max(self.count, subspace.n_contenders)).expansion
        probes = subspace.probes(rows, engine)
        keeps_scores = self.target.keeps_scores and rows is self.rows
        check = RayleighRitz(engine, engine, probes, blocks.center, blocks.floor, keeps_scores)
        fit = check.run(rows, checked, n_spare=max(0, checked.width - self.count))
        return fit, solution._replace(directions=subspace.directions, span=span), subspace

    def misses_no_component(self, fit: Fit, subspace: Subspace) -> bool:
        if len(fit.eigenvalues) < self.target.needed(fit):  # `excess` has seen to it
            return True
        return subspace.rules_out(self.target.ceiling(fit), self.rows, fit.engine, self.rng)

    def check_as_it_is(self, solution: _Solution) -> Fit:
        blocks, (expansion, eigenvalues), engine, _ = solution
        probes = Pool(self.rows, partial(expansion.residuals, engine), self.rng).sample(N_PROBES)
        check = RayleighRitz(
            engine, engine, probes, blocks.center, blocks.floor, self.target.keeps_scores
        )
        fit = check._replace(rotates=False).run(self.rows, expansion)
        return fit._replace(eigenvalues=eigenvalues)

    def few_landmarks(self, growth: Growth) -> _Solution:
        """Before an exact solve, the paper's steps only give the subsets."""
        return self.solve_on_landmarks(min(growth.size, 128))[0]

    def fewest_rows(self) -> Rows:
        return _distinct(self.rows, self.recipe) or self.rows

    def solve_exactly(self, solution: _Solution, rows: Rows) -> Approximation:
        """On our rows, or the distinct ones among them."""
        blocks, engine, target = solution.blocks, solution.engine, self.target
        if rows is self.rows:
            target = with_forecast(target, rows, self.pilot, self.pool, blocks.center)
        else:
            most = target.most if rows.n_rows > FEW_ROWS else ALL
            target = target._replace(keeps_scores=False, most=most)
        fit = exact(rows, self.pilot, target, self.rng, center=blocks.center, measured=True)
        error = self.target.kept(fit).error()
        if error > self.tol:
            _warn(
                f"The exact solver reached an error of {error:.2g}, not tol={self.tol:g}: the last "
                "components are close to rounding. Lower n_components, or raise tol."
            )
        if not isinstance(self.recipe.partition, str):
            labels = self.recipe.partition
        elif rows is self.rows and len(blocks.labels) == rows.n_rows:
            labels = blocks.labels
        else:  # each row joins the subset of its nearest landmark
            points = blocks.landmarks.points
            nearest = engine.assign(fit.expansion.points, points, None, engine.diagonal(points))
            labels = blocks.labels[nearest.labels]
        return Approximation(
            fit, labels, blocks.ranks, rows.weights(), fit.directions, is_exact=True
        )

    def is_promising(self, rehearsed: Fit, is_last: bool) -> bool:
        """Whether to spend passes over all the rows. A sample's own noise adds to its error."""
        if is_last:
            return rehearsed.error() <= 2 * max(WORST_ERROR, self.tol)
        return self.target.excess(rehearsed) <= 0.9

    def report_limit(self, error: float) -> None:
        doubt = ", but an eigenvalue may be too low" * (error <= self.tol)
        ways_out = (
            f"These {self.rows.n_rows:,} rows are too many to solve exactly by default, and "
            f"{MOST_LANDMARKS:,} landmarks cannot confirm tol={self.tol:g}: the error is about "
            f"{error:.2g}{doubt}. Use a smaller gamma or a larger tol; or fix n_landmarks, which "
            'accepts any error; or wait for the exact answer with KernelPCA or n_landmarks="all".'
        )
        if error > max(WORST_ERROR, self.tol):
            raise ValueError(ways_out)
        _warn(ways_out)


def _warn(message: str) -> None:
    warn(message, ConvergenceWarning)
