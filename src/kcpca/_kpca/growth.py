"""How many landmarks to try next, and when the exact solver is the cheaper way."""

import math

from kcpca._engine import Engine, costs, stored_values_per_row
from kcpca._kpca.subspace import Subspace
from kcpca._kpca.target import ALL, UNSURE
from kcpca._kpca.witnesses import N_PROBES
from kcpca._rows import Rows
from kcpca._subsets import ROWS_PER_LANDMARK

MOST_LANDMARKS = 4096
MOST_COMPONENTS = MOST_LANDMARKS // 4
UNLIMITED_ROWS = 10_000  # of which a fraction may take any number of components
MOST_EXACT_WORK = 1e12  # N^2 (d + 16)


def most_components(n_rows: int) -> int:
    """That a share of the variance may call for."""
    return MOST_COMPONENTS if n_rows > UNLIMITED_ROWS else ALL


class Growth:
    def __init__(self, rows: Rows, engine: Engine, count: int, tol: float) -> None:
        self.n_rows, self.count, self.tol = rows.n_rows, count, tol
        self.value_cost = costs.value_cost(engine.kernel, rows.example)
        n_features = stored_values_per_row(rows.example)
        self.most_exact_rows = math.sqrt(MOST_EXACT_WORK / (n_features + 16))
        self.may_be_exact = rows.n_rows <= self.most_exact_rows
        self._is_stored = engine.would_store(rows.example, rows.n_rows)

        size = costs.first_landmarks(rows.n_rows, count, tol)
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
        n_rows, value, n_sampled = self.n_rows, self.value_cost, ROWS_PER_LANDMARK * m
        cost = costs.landmark_fit_cost(n_rows, m, k, n_sampled, N_PROBES, self.n_witnesses, value)
        is_beyond = max(m, 4 * k) > min(MOST_LANDMARKS, n_rows - 1)
        return is_beyond or costs.prefers_exact_solver(n_rows, k, value, self._is_stored, cost)

    def doubt(self, subspace: Subspace) -> float:
        """The excess of a fit that may have missed a component, though it is otherwise good."""
        self.n_witnesses = len(subspace.candidates.draw.indices)
        return UNSURE

    def most_distinct_rows(self, n_placed: int) -> float:
        """To solve exactly. Rows that left landmarks unused repeat, and may be few enough."""
        if self.is_last:
            return self.most_exact_rows
        return MOST_LANDMARKS if 2 * n_placed <= self.size else 0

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
