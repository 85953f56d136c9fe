"""What a pass over the rows knows of some directions, and of what lies outside them."""

import math
from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._kpca.expansion import Directions
from kcpca._kpca.witnesses import FEWEST_HITS, MOST_HITS, Witnesses, hits_needed, probe_count
from kcpca._rows import Drawn, Rows, Sample, Sampler
from kcpca._typing import Array

WITNESSES_PER_LANDMARK, MOST_WITNESSES = 64, 100_000
CLOSE = 0.8  # of the last component's variance
FEWEST_SPARE = 7  # directions in a power step, which they help to converge
TILE_WIDTH = 6


def leverage_sampler(
    rows: Rows, directions: Directions, count: int, rng: np.random.Generator
) -> tuple[Sampler, Array]:
    """For the score k(x, x) - 2 m - sum(gains z^2), with those gains.

    That is the row's ridge leverage, times the ridge: the variance of component `count`.
    """
    variances = directions.variances
    ridge = variances[count - 1] if count else 0.0
    most = min(WITNESSES_PER_LANDMARK * len(directions.expansion.mean), MOST_WITNESSES)
    sampler = Sampler(rows, probe_count(count) / 2, most, rng, most * ridge / MOST_HITS)
    return sampler, variances / (variances + ridge)


class Subspace(NamedTuple):
    directions: Directions
    n_needed: int  # of them, as components
    total_variance: float
    candidates: Drawn  # for witnesses, by `leverage_sampler`

    @property
    def last_variance(self) -> float:
        return float(self.directions.variances[self.n_needed - 1]) if self.n_needed else math.inf

    @property
    def n_contenders(self) -> int:
        """The directions that are needed, and those that witnesses could not tell from the last."""
        return int(np.count_nonzero(self.directions.variances >= CLOSE * self.last_variance))

    def first(self, count: int) -> "Subspace":
        return self._replace(directions=self.directions.first(count))

    def probes(self, rows: Rows, engine: Engine) -> Sample:
        rows.fetch(self._sample(self._first_hits()).indices)
        few = Witnesses.of(rows, self._sample(FEWEST_HITS), engine, self.directions)
        return self.candidates.thinned(few.sample, few.probe_chances(self.n_contenders))

    def rules_out(
        self,
        ceiling: float,
        rows: Rows,
        engine: Engine,
        rng: np.random.Generator,
        row_chances: Array | None = None,
        n_settled: int | None = None,
    ) -> bool:
        """Whether no direction apart from the contenders has that much variance.

        It takes more witnesses until they are sure, or there are no more. Rows that are themselves
        a sample come with the chances that they had.
        """
        variances, n_settled = self.directions.variances, n_settled or self.n_contenders
        left = self.total_variance - variances.sum() + variances[n_settled:][:1].sum()
        if 0 <= left <= ceiling and not engine.kernel.is_indefinite and row_chances is None:
            return True
        hits, n_before = self._first_hits(), 0
        while len((sample := self._sample(hits)).indices) > n_before:
            if row_chances is not None:
                chances = np.minimum(sample.chances, 1) * row_chances[sample.indices]
                sample = sample._replace(chances=chances)
            if Witnesses.of(rows, sample, engine, self.directions).rule_out(
                ceiling, n_settled, rng
            ):
                return True
            hits, n_before = 4 * hits, len(sample.indices)
        return False

    def cheapest_width(self, n_rows: int, value_cost: float) -> int:
        """Each direction makes a power step over that many rows dearer, and the witnesses fewer."""
        (expansion, variances), last = self.directions, self.last_variance
        widths = np.arange(self.n_needed + FEWEST_SPARE, len(variances))
        widths = np.append(widths[(widths + 1) % TILE_WIDTH == 0], len(variances))  # and the mean
        if len(widths) == 1:
            return len(variances)
        hits = hits_needed(last, variances[widths - 1])
        n_witnesses = np.minimum(hits * self.candidates.draw.total_score / last, n_rows)
        costs = n_rows * len(expansion.mean) * widths + n_witnesses**2 * (value_cost + 24)
        costs[:-1][hits[:-1] >= MOST_HITS] = np.inf
        return int(widths[costs.argmin()])

    def _first_hits(self) -> float:
        variances = self.directions.variances
        beyond = min(variances[-1:].sum(), abs(self.total_variance - variances.sum()))
        return float(hits_needed(self.last_variance, beyond))

    def _sample(self, hits: float) -> Sample:
        """Enough to choose the probes from, at the least."""
        least_rate = 2 * probe_count(self.n_needed) / (self.candidates.draw.total_score or math.inf)
        return self.candidates.sample(max(hits / self.last_variance, least_rate))
