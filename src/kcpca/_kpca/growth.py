"""How many landmarks to try next, and when the exact solver is the cheaper way."""

import math

from kcpca._engine import Engine, stored_values_per_row
from kcpca._kpca.witnesses import N_PROBES
from kcpca._rows import Rows
from kcpca._subsets import ROWS_PER_LANDMARK

MOST_LANDMARKS = 4096
MOST_COMPONENTS = MOST_LANDMARKS // 4
MOST_EXACT_WORK = 1e12  # N^2 (d + 16)
EXACT_PASSES = 7  # with those of the check and the projection
DOUBTFUL_PASSES = 16  # over the witnesses, when a missed component is hard to rule out


class Growth:
    """Costs are in multiply-adds on a tile. They need only be right within a factor of two."""

    def __init__(self, rows: Rows, engine: Engine, count: int, tol: float) -> None:
        self.n_rows, self.count = rows.n_rows, count
        self.value_cost = engine.cost_per_value(rows.example)
        depth = stored_values_per_row(rows.example)
        self.most_exact_rows = math.sqrt(MOST_EXACT_WORK / (depth + 16))
        self.may_be_exact = rows.n_rows <= self.most_exact_rows
        each_pass = self.value_cost / 2 + count + 8
        self.exact_cost = rows.n_rows**2 * EXACT_PASSES * each_pass
        if engine.is_worth_storing(rows.example, rows.n_rows):
            self.exact_cost = rows.n_rows**2 * (self.value_cost + EXACT_PASSES * (count + 28))
        self.exact_cost += rows.n_rows * 200 * (count + 8) ** 2

        # While the landmarks are fewer than the probes, they cost less than the check does.
        size = max(min(160, 2 * math.sqrt(rows.n_rows)), 4 * (count + 8))
        size *= (1e-2 / min(tol, 1e-2)) ** 0.25
        # Its feature space is no wider than the rows. Few rows are left to the exact solver.
        if engine.kernel.is_linear and rows.n_rows > 500:
            size = min(size, max(rows.points.shape[1], count) + 24)
        self.size = self.forecast = min(round(size), MOST_LANDMARKS, rows.n_rows)
        self.n_witnesses = 0  # that a try may take, once one has been left in doubt
        self._last: tuple[int, float] | None = None

    @property
    def is_last(self) -> bool:
        return self.size >= MOST_LANDMARKS and not self.may_be_exact

    def check_count(self) -> None:
        if self.count > MOST_COMPONENTS:
            raise ValueError(
                f"n_components calls for {self.count:,} components of {self.n_rows:,} rows, and "
                f'n_landmarks="auto" stops at {MOST_COMPONENTS:,}. Lower n_components, or fix '
                "n_landmarks."
            )

    def exact_is_cheaper(self) -> bool:
        if not self.may_be_exact:
            return False
        m, k = self.forecast, self.count
        passes = self.n_rows * ((3 * m + N_PROBES) * self.value_cost + (4 * m + N_PROBES) * (k + 4))
        placing = 3 * m * min(self.n_rows, ROWS_PER_LANDMARK * m) * self.value_cost
        passes += DOUBTFUL_PASSES * self.n_witnesses**2 * (self.value_cost / 2 + 12)
        lapack = 4 * m**3 + 3000 * m**2
        return (
            max(m, 4 * k) > min(MOST_LANDMARKS, self.n_rows - 1)
            or passes + placing + lapack > self.exact_cost
        )

    def grow(self, excess: float) -> None:
        """Takes the error to fall as a power of the size, which two tries measure."""
        rate = 1.0
        if self._last is not None and self._last[0] < self.size:
            rate = math.log(self._last[1] / excess) / math.log(self.size / self._last[0])
        factor = max(1.5, min(1.2 * excess, 1e6) ** (1 / min(max(rate, 0.5), 2)))
        # One try says little of the rate, so it forecasts no further than the next.
        self.forecast = round(self.size * (factor if self._last else min(factor, 4)))
        if self.size >= MOST_LANDMARKS:
            self.forecast = MOST_LANDMARKS + 1
        self._last = self.size, excess
        self.size = min(round(self.size * min(factor, 4)), MOST_LANDMARKS)
