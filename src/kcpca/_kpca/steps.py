"""The steps of which KCKPCA's methods are made."""

import copy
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
from kcpca._kpca.growth import Growth, most_components
from kcpca._kpca.power_step import power_step
from kcpca._kpca.rayleigh_ritz import Fit, RayleighRitz
from kcpca._kpca.subspace import Subspace
from kcpca._kpca.target import Target
from kcpca._kpca.witnesses import N_PROBES
from kcpca._rows import Pool, Rows, Sample
from kcpca._rows.conditioning import condition
from kcpca._subsets import (
    ROWS_PER_LANDMARK,
    BlockMatrix,
    Landmarks,
    Recipe,
    distance_from_pilot,
    draw_landmarks,
)
from kcpca._typing import Array

HOLDOUT_ROWS = 6000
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


class Start(NamedTuple):
    """The paper's answer on one set of landmarks."""

    blocks: BlockMatrix
    directions: Directions
    engine: Engine  # in the precision that their variances allow

    def result(self, fit: Fit, subspace: Subspace | None = None) -> Approximation:
        directions = fit.directions.followed_by((subspace or self).directions)
        return Approximation(
            fit, self.blocks.labels, self.blocks.ranks, self.blocks.mean, directions
        )


class Steps:
    """What the steps of one fit share."""

    def __init__(
        self, rows: Rows, engine: Engine, target: Target, recipe: Recipe, rng: np.random.Generator
    ) -> None:
        self.rows, self.target, self.recipe, self.rng = rows, target, recipe, rng
        self.pilot = condition(rows, engine, rng, recipe.center)
        self.engine, self.pool = self.pilot.engine, Pool(rows, distance_from_pilot(self.pilot), rng)

    @property
    def count(self) -> int:
        return min(self.target.n_components, self.rows.n_rows)

    def anew(self, target: Target) -> "Steps":
        steps = copy.copy(self)
        steps.target = target
        return steps

    def growth(self) -> Growth:
        return Growth(self.rows, self.engine, self.count, self.target.tol or 1e-2)

    def landmarks(self, size: int, sample: Sample | None = None) -> Landmarks:
        n_sampled = ROWS_PER_LANDMARK * size
        self.engine.progress.start(f"placing {size} landmarks", 3 * size * n_sampled)
        sample = sample or self.pool.sample(n_sampled)
        return draw_landmarks(
            self.engine, self.rows, sample, size, not self.recipe.has_labels, self.rng
        )

    def landmarks_and_holdout(self, size: int) -> tuple[Landmarks, Rows | None]:
        """If the rows are many, the landmarks come with a second sample on which to try them."""
        n_sampled = ROWS_PER_LANDMARK * size
        n_held_out = max(HOLDOUT_ROWS, n_sampled // 2)
        if self.rows.n_rows < 4 * n_held_out:
            return self.landmarks(size), None
        sample, held_out = self.pool.two_samples(n_sampled, n_held_out)
        landmarks = self.landmarks(size, sample)
        if 2 * len(landmarks.weights) <= size:  # only a pass over all the rows can bring in more
            return landmarks, None
        return landmarks, Rows(self.rows.take(held_out.indices), held_out.weights)

    def draw_by_importance(self, fit: Fit) -> None:
        """The next landmarks, that is."""
        self.pool = Pool(self.rows, fit.importance(), self.rng)

    def block_matrix(
        self, landmarks: Landmarks, n_spare: int = USUAL_SPARE, plateau_size: int = 0
    ) -> Start:
        """Without spare directions, its answer is final."""
        count, is_final = self.count, not n_spare
        is_literal = is_final and self.recipe.subset_variance is not None
        least_order = 0 if is_literal else count + SPARE_COLUMNS
        blocks = BlockMatrix(self.engine, landmarks, self.recipe, least_order, self.rng)
        pairs = blocks.leading(width := count + n_spare, is_final, self.rng)
        if (
            plateau_size
            and len(pairs.values) == width
            and pairs.values[-1] > FLAT * pairs.values[count - 1]
        ):
            pairs = self._past_the_plateau(blocks, width, plateau_size)

        smallest = pairs.values[count - 1] if len(pairs.values) >= count else 0
        float32 = precision.float32_for_landmarks(
            self.engine.kernel, self.rows.example, blocks.magnitude, smallest, self.target.tol
        )
        if float32:  # spare directions that it cannot see would only bring its noise
            pairs = pairs.above(min(1e-6 * blocks.magnitude, smallest / 2))

        center = self.recipe.center
        offset = blocks.mean_products @ pairs.vectors * center
        mean, mean_norm = blocks.mean * center, blocks.mean_norm * center
        expansion = Expansion(landmarks.points, pairs.vectors, offset, mean, mean_norm)
        return Start(blocks, Directions(expansion, pairs.values), self.engine.in_float32(float32))

    def power_step(self, rows: Rows, start: Start) -> Subspace:
        span = start.blocks.span(start.engine.float32)
        return power_step(rows, start.engine, span, start.directions, self.target, self.rng)

    def rayleigh_ritz(self, rows: Rows, start: Start, subspace: Subspace) -> Fit:
        expansion = subspace.directions.first(max(self.count, subspace.n_contenders)).expansion
        last_pass = self._last_pass(rows, start, subspace.probes(rows, start.engine))
        return last_pass.run(rows, expansion, n_spare=max(0, expansion.width - self.count))

    def measure(self, start: Start) -> Fit:
        """The same pass, which leaves the directions as they are."""
        expansion, eigenvalues = start.directions
        probes = Pool(self.rows, partial(expansion.residuals, start.engine), self.rng)
        last_pass = self._last_pass(self.rows, start, probes.sample(N_PROBES))
        fit = last_pass._replace(rotates=False).run(self.rows, expansion)
        return fit._replace(eigenvalues=eigenvalues)

    def misses_no_component(self, fit: Fit, subspace: Subspace) -> bool:
        if len(fit.eigenvalues) < self.target.needed(fit):  # `excess` has seen to it
            return True
        return subspace.rules_out(self.target.ceiling(fit), self.rows, fit.engine, self.rng)

    def distinct_rows(self, most: float = math.inf) -> Rows | None:
        return None if self.recipe.has_labels or not most else distinct_rows(self.rows, most)

    def exact_solver(self, rows: Rows, start: Start | None = None) -> Approximation:
        """On our rows, or the distinct ones among them. The paper's steps only give the subsets."""
        blocks, _, engine = start or self.block_matrix(self.landmarks(min(self.growth().size, 128)))
        target = self.target
        if rows is self.rows:
            target = with_forecast(target, rows, self.pilot, self.pool, blocks.center)
        else:
            most = max(target.most, most_components(rows.n_rows))
            target = target._replace(keeps_scores=False, most=most)
        fit = exact(rows, self.pilot, target, self.rng, center=blocks.center, measured=True)
        if (error := target.kept(fit).error()) > (target.tol or math.inf):
            warn(
                f"The exact solver reached an error of {error:.2g}, not tol={target.tol:g}: the "
                "last components are close to rounding. Lower n_components, or raise tol.",
                ConvergenceWarning,
            )
        if not isinstance(self.recipe.partition, str):
            labels = self.recipe.partition
        elif rows is self.rows and len(blocks.labels) == rows.n_rows:
            labels = blocks.labels
        else:  # each row joins the subset of its nearest landmark
            points = blocks.landmarks.points
            nearest = engine.assign(fit.expansion.points, points, None, engine.diagonal(points))
            labels = blocks.labels[nearest.labels]
        return Approximation(fit, labels, blocks.ranks, rows.weights(), fit.directions, True)

    def _last_pass(self, rows: Rows, start: Start, probes: Sample) -> RayleighRitz:
        keeps_scores, (blocks, _, engine) = self.target.keeps_scores and rows is self.rows, start
        return RayleighRitz(engine, engine, probes, blocks.center, blocks.floor, keeps_scores)

    def _past_the_plateau(self, blocks: BlockMatrix, width: int, size: int) -> Eigenpairs:
        """Only the rows can put nearly equal components in order, so all of those are tried."""
        most = min(max(4 * width, size // 2), self.count + MOST_SPARE)
        pairs = blocks.leading(most, False, self.rng)
        last = pairs.values[self.count - 1]
        is_cut_short = len(pairs.values) == most < blocks.order
        if is_cut_short and pairs.values[-1] > FLAT * last:
            return pairs.first(width)
        return pairs.first(max(width, len(pairs.above(STEEP * last).values) + 1))
