"""How many landmarks and directions to try next, and when the exact solver is the cheaper way."""

import math

from kcpca._engine import Engine, costs, stored_values_per_row
from kcpca._kpca.galerkin import Refined
from kcpca._kpca.placing import PLAIN_SHARE
from kcpca._kpca.target import ALL, UNSURE, Excess, Target
from kcpca._rows import Rows
from kcpca._typing import Array

MOST_LANDMARKS = 12_288
SURE_LANDMARKS = 4096  # from which a forecast beyond the limit is believed
MOST_COMPONENTS = MOST_LANDMARKS // 4
UNLIMITED_ROWS = 10_000  # of which a fraction may take any number of components
MOST_UNCOMPRESSED_ROWS = 2000
MOST_EXACT_WORK = 1e12  # N^2 (d + 16)
SHORTCUT_ALLOWANCE = 4  # times that work, where a kernel is too narrow for landmarks
TIGHT_TOL = 1e-3  # below which landmarks may be dearer than an exact solve of low rank
MOST_SPARE = 1200  # directions beyond those asked for
HOLDOUT_ROWS, HOLDOUT_PER_LANDMARK = 3000, 12
DRIFT_MARGIN = 1.35  # for the directions that a holdout does not follow
WORST_ERROR = 0.1  # past the limit, a rougher model than this is refused
FLAT, LEVEL = 0.3, 0.9  # the last spare direction's variance over the last component's
GUIDED_GAIN = 1.5  # by which landmarks that scores have placed cut the error, as a rule
PLAIN_SHARE_IN_DOUBT = 0.6
MOST_STEP = 6  # by which the landmarks grow from one try to the next


def most_components(n_rows: int) -> int:
    """That a share of the variance may call for."""
    return MOST_COMPONENTS if n_rows > UNLIMITED_ROWS else ALL


def most_held_out(rows: Rows) -> int:
    """The rows that are worth it to save a pass, if no pass need fetch them."""
    return min(rows.n_rows // 5, rows.n_standing)


class Growth:
    def __init__(self, rows: Rows, engine: Engine, count: int, tol: float, may_move: bool) -> None:
        self.n_rows, self.count, self.tol = rows.n_rows, count, tol
        self.value_cost = costs.value_cost(engine.kernel, rows.example)
        n_features = stored_values_per_row(rows.example)
        self.most_exact_rows = math.sqrt(MOST_EXACT_WORK / (n_features + 16))
        self.pass_share = 1.0  # of its cost, that a short cut leaves to a pass over K
        self._is_stored = engine.would_store(rows.example, rows.n_rows)

        self.most_held_out = most_held_out(rows) / rows.n_rows

        size = costs.first_landmarks(rows.n_rows, count, tol, self.value_cost)
        # Its feature space is no wider than the rows. Few rows are left to the exact solver.
        if engine.kernel.is_linear and rows.n_rows > 500:
            size = min(size, max(rows.points.shape[1], count) + 24)
        self.size = self.forecast = min(costs.whole_panels(size), MOST_LANDMARKS, rows.n_rows)
        self.n_spare = min(costs.spare_directions(count, self.value_cost), MOST_SPARE)
        self.plain_share = 1.0  # of the landmarks: the others are placed by the scores
        self.n_doubted = 0  # the witnesses that a try may take, once one has been left in doubt
        self._may_guide, self._is_hopeless = may_move, False
        self._last: tuple[int, float] | None = None

    @property
    def may_be_exact(self) -> bool:
        share = 1 if self.pass_share == 1 else self.pass_share / SHORTCUT_ALLOWANCE
        return self.n_rows * math.sqrt(share) <= self.most_exact_rows

    @property
    def width(self) -> int:
        return self.count + self.n_spare

    @property
    def holdout_size(self) -> int:
        return max(HOLDOUT_ROWS, HOLDOUT_PER_LANDMARK * self.size)

    @property
    def is_last(self) -> bool:
        return (self.size >= MOST_LANDMARKS or self._is_hopeless) and not self.may_be_exact

    @property
    def has_cheap_passes(self) -> bool:
        return not costs.prefers_one_pass(self.n_rows, self.size, self.value_cost)

    @property
    def _will_guide(self) -> bool:
        """Whether the scores would place the landmarks of another try."""
        return self._may_guide and costs.prefers_guiding(self.n_rows, self.size, self.value_cost)

    def check_count(self) -> None:
        if self.count > MOST_COMPONENTS:
            raise ValueError(
                f"n_components calls for {self.count:,} components of {self.n_rows:,} rows, and "
                f'n_landmarks="auto" stops at {MOST_COMPONENTS:,}. Lower n_components, or fix '
                "n_landmarks."
            )

    def cost(self, size: int) -> float:
        return costs.landmark_fit_cost(
            self.n_rows, size, self.width, self.n_doubted, self.value_cost
        )

    def exact_cost(self, n_rows: int, count: int = 0) -> float:
        return costs.exact_solver_cost(
            n_rows, count or self.count, self.value_cost, self._is_stored, self.pass_share
        )

    def most_compressed(self, n_rows: int) -> int:
        """The landmarks that are worth trying for an exact solver's answer on that many rows."""
        if n_rows <= MOST_UNCOMPRESSED_ROWS:
            return 0
        return min(
            n_rows // 4, costs.regression_size(n_rows, self.exact_cost(n_rows), self.value_cost)
        )

    def exact_is_cheaper(self) -> bool:
        if not self.may_be_exact:
            return False
        is_beyond = max(self.forecast, 4 * self.count) > min(MOST_LANDMARKS, self.n_rows - 1)
        exactly = self.exact_cost(self.n_rows)
        if self.n_rows > MOST_UNCOMPRESSED_ROWS:  # to iterate and to compress take small steps too
            exactly += 2 * costs.small_steps_cost(0, 0)
        return is_beyond or costs.prefers_exact_solver(exactly, self.cost(self.forecast))

    def needs_width(self, variances: Array) -> bool:
        """Only the rows can put nearly equal components in order, so all of those must be tried."""
        is_cut_short = len(variances) >= self.width and self.n_spare < MOST_SPARE
        return is_cut_short and variances[-1] > FLAT * variances[self.count - 1]

    def is_promising(self, refined: Refined, target: Target, has_met_all: bool = False) -> bool:
        """Whether to spend a pass over all the rows."""
        directions, forecast, *_ = refined
        if target.lacks_variance(forecast):
            return False
        if self.is_last:
            return target.kept(forecast).error() <= 2 * max(WORST_ERROR, self.tol)
        most = self._most_excess(has_met_all)
        variances = directions.variances
        # More directions would hardly get past a long and level plateau, so witnesses may try.
        is_level = (
            self.n_spare > 40 and variances[-1:].sum() > LEVEL * variances[: self.count][-1:].sum()
        )
        return target.excess(forecast).factor <= most and (
            is_level or not self.needs_width(variances)
        )

    def _most_excess(self, has_met_all: bool) -> float:
        """Of a promising forecast. Where a new try is dear, it needs less of a margin."""
        if has_met_all:
            return 1.05
        if self.size >= 1024:
            return 0.96
        # To have the scores place as many landmarks costs less than a holdout that rejects these.
        return 0.65 if self.plain_share == 1 and self._will_guide else 0.88

    def rows_for_one_pass(self, refined: Refined, n_held_out: int) -> float:
        """The holdout that brings the directions so close that the first pass can be the last."""
        if self.has_cheap_passes:
            return math.inf
        room = max((0.87 * self.tol) ** 2 - refined.forecast.error() ** 2, (1e-3 * self.tol) ** 2)
        shortfall = (DRIFT_MARGIN * refined.drift) ** 2 / room
        most = self.most_held_out * self.n_rows
        if shortfall <= 1.3 or n_held_out * shortfall > 1.3 * most:
            return n_held_out * (1 if shortfall <= 1.3 else math.inf)
        return min(max(1.5 * n_held_out * shortfall, self.n_rows / 8), 0.999 * most)

    def doubt(self, n_candidates: int) -> Excess:
        """The excess of a fit that may have missed a component, though it is otherwise good."""
        self.n_doubted = n_candidates
        return UNSURE

    def most_distinct_rows(self, n_placed: int) -> float:
        """To solve exactly. Rows that left landmarks unused repeat, and may be few enough."""
        if self.size >= SURE_LANDMARKS and not self.may_be_exact:
            return self.most_exact_rows
        return SURE_LANDMARKS if 2 * n_placed <= self.size else 0

    def grow(self, found: Excess, variances: Array) -> None:
        """Takes the error to fall as a power of the size, which two like tries measure."""
        excess, rate, least = max(found.factor, 1), 1.0, 1.4
        if self.needs_width(variances):
            self.n_spare, least = min(round(2.5 * self.n_spare), MOST_SPARE), 1
            if excess == 1:  # the landmarks need only make room for the directions
                size = max(self.size, costs.whole_panels(2 * self.width))
                self.size = self.forecast = min(size, MOST_LANDMARKS)
                return
        if self._last is not None and self._last[0] < self.size:
            rate = math.log(self._last[1] / excess) / math.log(self.size / self._last[0])
            self._may_guide &= rate > 0
        was_plain, self._last = self.plain_share == 1, (self.size, excess)
        share = PLAIN_SHARE_IN_DOUBT if self.n_doubted else PLAIN_SHARE
        self.plain_share = share if self._will_guide else 1
        if was_plain and self.plain_share == PLAIN_SHARE:
            excess, least, self._last = excess / GUIDED_GAIN, 1, None
        factor = max(least, min(1.3 * excess, 1e6) ** (1 / min(max(rate, 0.5), 2)))
        factor = 2 if found.is_unsure else factor
        # One try says little of the rate, so it forecasts no further than the next.
        self.forecast = round(self.size * (factor if rate != 1 else min(factor, MOST_STEP)))
        if self.size >= MOST_LANDMARKS:
            self.forecast = MOST_LANDMARKS + 1
        size = min(costs.whole_panels(self.size * min(factor, MOST_STEP)), MOST_LANDMARKS)
        is_far = self.forecast > 4 * MOST_LANDMARKS or (found.is_unsure and not self.may_be_exact)
        self._is_hopeless = size >= SURE_LANDMARKS and is_far
        self.size = max(self.size, SURE_LANDMARKS) if self._is_hopeless else size
