"""The steps of which KCKPCA's methods are made."""

import copy
import math
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import EfficiencyWarning

from kcpca._checks.warning import warn
from kcpca._eigen import Eigenpairs
from kcpca._engine import Engine, costs
from kcpca._kpca.distinct import distinct_rows
from kcpca._kpca.expansion import Directions
from kcpca._kpca.fit import Fit
from kcpca._kpca.galerkin import Refined, galerkin
from kcpca._kpca.growth import Growth, most_held_out
from kcpca._kpca.iteration import SPARE_COLUMNS
from kcpca._kpca.measuring import measuring_pass
from kcpca._kpca.placing import Guide, place_landmarks
from kcpca._kpca.power_step import PowerStep, power_step
from kcpca._kpca.probing import probed
from kcpca._kpca.rayleigh_ritz import rayleigh_ritz
from kcpca._kpca.start import Start, start_from
from kcpca._kpca.subspace import Subspace
from kcpca._kpca.target import LEAST_LEVEL, Target
from kcpca._kpca.witnesses import N_PROBES
from kcpca._parallel.openmp import allowed_threads
from kcpca._rows import Pool, Rows
from kcpca._rows.conditioning import condition
from kcpca._subsets import BlockMatrix, Landmarks, Recipe, can_move, distance_from_pilot, first_pool
from kcpca._typing import Array

MOST_UNCORRECTED = 0.5  # the excess of a forecast, at which the correction is not worth its cost


class Holdout(NamedTuple):
    rows: Rows
    chances: Array


class Steps:
    """What the steps of one fit share."""

    def __init__(
        self, rows: Rows, engine: Engine, target: Target, recipe: Recipe, rng: np.random.Generator
    ) -> None:
        self.rows, self.target, self.recipe, self.rng = rows, target, recipe, rng
        self.pilot = condition(rows, engine, rng, recipe.center)
        self.engine = self.pilot.engine
        self.pool = first_pool(rows, self.pilot, rng, most_held_out(rows))
        self.may_move = can_move(self.engine, rows.example) and not recipe.has_labels
        self._has_redrawn = False  # so that new landmarks may show directions that were missed
        self.may_skip_correction = False  # until the landmarks prove too few for that
        self._n_witnesses = 0.0  # that the last power step called for
        self._announced: list[float] = []  # shared with the copies that `anew` makes

    @property
    def count(self) -> int:
        return min(self.target.n_components, self.rows.n_rows)

    @property
    def tol(self) -> float:
        return self.target.tol or 1e-2

    def anew(self, target: Target) -> Steps:
        steps = copy.copy(self)
        steps.target = target
        return steps

    def growth(self) -> Growth:
        return Growth(self.rows, self.engine, self.count, self.tol, self.may_move)

    def draw_by_distance(self) -> None:
        self.pool = Pool(self.rows, distance_from_pilot(self.pilot), self.rng)

    def draw_by_importance(self, fit: Fit) -> None:
        """The next landmarks, that is."""
        self.pool, self._has_redrawn = Pool(self.rows, fit.importance(), self.rng), True

    def landmarks(
        self, size: int, found: Directions | None = None, plain_share: float = 1
    ) -> Landmarks:
        """Those that are not plain are placed by the rows' scores on what has been found."""
        guide = found and Guide.of(self.engine, found, self.count)
        return place_landmarks(
            self.engine, self.rows, self.pool, size, self.may_move, self.rng, guide, plain_share
        )

    def first_holdout(self, growth: Growth, start: Start) -> Holdout | None:
        """None if landmarks were left unused, since only all the rows can then bring in more."""
        is_complete = 2 * len(start.blocks.mean) > growth.size
        is_wanted = is_complete and self.rows.n_rows >= costs.FEWEST_ROWS_FOR_A_HOLDOUT
        return self.holdout(growth.holdout_size, 1 / 3) if is_wanted else None

    def holdout(self, size: float, most: float) -> Holdout | None:
        """A sample of about that many rows, unless it is more than that share of them."""
        if size > most * self.rows.n_rows:
            return None
        indices, weights, chances = self.pool.other_sample(round(size))
        return Holdout(Rows(self.rows.take(indices), weights), chances)

    def block_matrix(
        self,
        landmarks: Landmarks,
        n_spare: int = costs.USUAL_SPARE,
        earlier: Directions | None = None,
    ) -> Start:
        """Without spare directions, its answer is final. Earlier directions are carried over."""
        count, width, is_final = self.count, self.count + n_spare, not n_spare
        is_literal = is_final and self.recipe.subset_variance is not None
        least_order = 0 if is_literal else count + SPARE_COLUMNS
        blocks = BlockMatrix(self.engine, landmarks, self.recipe, least_order, self.rng)
        pairs = Eigenpairs(np.empty(0), np.empty((len(blocks.mean), 0)))
        if earlier is None or len(earlier.variances) < width or self._has_redrawn:
            pairs = blocks.leading(width, is_final, self.rng)
        return start_from(
            self.rows, self.engine, blocks, pairs, earlier, count, width, self.target.tol
        )

    def power_step(
        self, start: Start, holdout: Holdout | None = None, may_be_last: bool = False
    ) -> PowerStep:
        """Over the holdout, or all the rows."""
        span = start.blocks.span(start.engine.float32)
        rows, chances = holdout or (self.rows, None)
        target = self.target._replace(keeps_scores=self.target.keeps_scores and may_be_last)
        columns = start.columns if holdout is None else start.columns.unkept()
        return power_step(rows, columns, span, start.directions, target, self.rng, chances)

    def galerkin(self, step: PowerStep) -> Refined:
        """It runs again if it finds that far more witnesses would matter."""
        if self.may_skip_correction:
            refined = galerkin(step, self.tol, 0, self.rng, corrects=False)
            if self.target.excess(refined.forecast).factor <= MOST_UNCORRECTED:
                return refined
            self.may_skip_correction = False
        value, rows = costs.value_cost(self.engine.kernel, self.rows.example), step.subspace.rows
        most = costs.most_galerkin_witnesses(self.rows.n_rows, step.products.shape[1], value)
        free = min(rows.n_rows / 16, 4096)  # beside a step on that many rows
        refined = galerkin(step, self.tol, min(max(self._n_witnesses, free), most), self.rng)
        if 4 * refined.n_taken < rows.n_rows or rows is self.rows:  # or else leverage had no say
            self._n_witnesses = refined.n_witnesses
        more, is_noisy = min(refined.n_witnesses, 4 * most), refined.drift > self.tol / 3
        if rows is self.rows and is_noisy and more > 2 * refined.n_taken:
            return galerkin(step, self.tol, more, self.rng)
        return refined

    def cheapest(self, step: PowerStep, refined: Refined, growth: Growth) -> Directions:
        """Without the spare directions that would cost more than they save."""
        subspace = step.subspace._replace(directions=refined.directions)
        level = min(
            max(self.target.level(refined.forecast), LEAST_LEVEL * subspace.last_variance),
            subspace.last_variance,
        )
        width = subspace.cheapest_width(self.rows.n_rows, growth.value_cost, level)
        return refined.directions.first(max(self.count, width))

    def rayleigh_ritz(self, step: PowerStep) -> Fit:
        step = step._replace(
            subspace=step.subspace._replace(is_corrected=not self.may_skip_correction)
        )
        at_probes = probed(step, self.tol, self._n_witnesses, self.rng)
        floor, dtype = step.span.blocks.floor, self.rows.points.dtype
        return rayleigh_ritz(step.subspace.engine, step.scores, at_probes, floor, dtype)

    def measure(self, start: Start) -> Fit:
        """One pass, which leaves the directions as they are."""
        (expansion, eigenvalues), engine, rows = start.directions, start.engine, self.rows
        probes = Pool(rows, partial(expansion.residuals, engine), self.rng).sample(N_PROBES)
        measured = measuring_pass(rows, engine, expansion, probes, self.target.keeps_scores)
        fit = rayleigh_ritz(engine, *measured, start.blocks.floor, rows.points.dtype, rotates=False)
        return fit._replace(eigenvalues=eigenvalues)

    def misses_no_component(self, fit: Fit, subspace: Subspace) -> bool:
        if len(fit.eigenvalues) < self.target.needed(fit):  # `excess` has seen to it
            return True
        assert fit.contenders is not None
        return subspace.rules_out(self.target.level(fit), len(fit.contenders.values), self.rng)

    def distinct_rows(self, most: float = math.inf) -> Rows | None:
        return None if self.recipe.has_labels or not most else distinct_rows(self.rows, most)

    def announce(self, cost: float, how: str) -> None:
        """Once, if work of that cost will take minutes."""
        minutes = costs.seconds(cost, allowed_threads(self.engine.n_jobs)) / 60
        if minutes >= 2 and not self._announced:
            self._announced.append(minutes)
            warn(
                f"Fitting {self.rows.n_rows:,} rows {how} will take roughly {minutes:.0f} minutes. "
                "To be quicker, raise tol, lower n_components or gamma, set a lower n_landmarks, "
                "or fit fewer rows. verbose=True shows the progress.",
                EfficiencyWarning,
            )
