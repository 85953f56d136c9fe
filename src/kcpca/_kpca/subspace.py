"""What a pass over the rows knows of some directions, and of what lies outside them."""

import math
from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, costs
from kcpca._kpca.expansion import Directions
from kcpca._kpca.witnesses import FEWEST_HITS, MOST_HITS, Witnesses, hits_needed, probe_count
from kcpca._rows import Drawn, Rows, Sample, Sampler
from kcpca._typing import Array

WITNESSES_PER_LANDMARK, MOST_WITNESSES = 64, 100_000
EVEN_PER_LANDMARK = 8  # further ones, drawn by weight alone
CONTENDING = 0.4  # of the last component's variance
UNSEEN = 1.4  # the largest variance beyond the directions, over the last one's, as a rule
FEWEST_SPARE = 7  # directions in a power step, which they help to converge
PROBES_PER_CONTENDER = 10
TILE_WIDTH = 6


def leverage_sampler(
    rows: Rows, directions: Directions, count: int, rng: np.random.Generator
) -> tuple[Sampler, Array]:
    """For the score k(x, x) - 2 m - sum(gains z^2), with those gains.

    That is the row's ridge leverage, times the ridge: the variance of component `count`.
    """
    variances, size = directions.variances, len(directions.expansion.mean)
    ridge = variances[count - 1] if count else 0.0
    most = min(WITNESSES_PER_LANDMARK * max(size, 128), MOST_WITNESSES)
    by_weight = probe_count(count) + EVEN_PER_LANDMARK * size
    sampler = Sampler(rows, by_weight, most, rng, most * ridge / MOST_HITS)
    return sampler, variances / (variances + ridge)


class Subspace(NamedTuple):
    rows: Rows
    engine: Engine
    directions: Directions
    n_needed: int  # of them, as components
    total_variance: float
    candidates: Drawn  # for witnesses, by `leverage_sampler`
    row_chances: Array | None = None  # that the rows had, if they are themselves a sample
    is_corrected: bool = True  # by a regression, whose faults can lie on very few rows

    @property
    def last_variance(self) -> float:
        return float(self.directions.variances[: self.n_needed].min(initial=math.inf))

    @property
    def n_contenders(self) -> int:
        """The directions that are needed, and those that witnesses could not tell from the last."""
        return self.count_above(CONTENDING)

    @property
    def n_candidates(self) -> int:
        return len(self.candidates.draw.indices)

    @property
    def n_probes(self) -> int:
        """Far more than the contenders, or their noise would seem to couple those."""
        usual = (1 + self.is_corrected) * probe_count(self.n_needed)
        return max(usual, PROBES_PER_CONTENDER * self.n_contenders)

    def count_above(self, share: float) -> int:
        """The directions up to the last that has this share of the last component's variance."""
        is_above = self.directions.variances >= share * self.last_variance
        return int(np.flatnonzero(is_above).max(initial=-1)) + 1

    def size_for(self, hits: float, variance: float) -> float:
        """How many witnesses give that many to any component with this variance."""
        return hits * self.candidates.draw.total_score / max(variance, 1e-300)

    def witnesses(self, size: float) -> Witnesses:
        """About so many by leverage, if there are that many, and some more by weight."""
        total = self.candidates.draw.total_score
        by_score = min(size, self.candidates.sampler.rate(total) * total)
        by_weight = max(probe_count(self.n_needed) / 2, size / 8, size - by_score)
        indices, weights, chances = self.candidates.sample(by_score / (total or 1), by_weight)
        chances = np.minimum(chances, 1)
        if self.row_chances is not None:
            chances *= np.minimum(self.row_chances[indices], 1)
        sample = Sample(indices, weights, chances)
        return Witnesses.of(self.rows, sample, self.engine, self.directions)

    def fewest_witnesses(self) -> float:
        """To choose probes from."""
        by_hits = self.size_for(FEWEST_HITS, self.last_variance)
        return min(max(by_hits, 4 * self.n_probes), self.n_candidates * 8)

    def rules_out(self, level: float, n_settled: int, rng: np.random.Generator) -> bool:
        """Whether no direction apart from the first `n_settled` has that much variance.

        It takes more witnesses until they are sure, or there are no more.
        """
        variances = self.directions.variances
        left = self.total_variance - variances.sum() + variances[n_settled:][:1].sum()
        if 0 <= left <= level and not self.engine.kernel.is_indefinite and self.row_chances is None:
            return True
        beyond = min(variances[-1:].sum(), abs(self.total_variance - variances.sum()))
        size, n_before = self.size_for(float(hits_needed(level, UNSEEN * beyond)), level), 0
        while n_before < len((witnesses := self.witnesses(size)).scores):
            if witnesses.rule_out(level, n_settled, rng):
                return True
            size, n_before = 2.5 * size, len(witnesses.scores)
        return False

    def cheapest_width(self, n_rows: int, value_cost: float, level: float) -> int:
        """Each direction makes a power step over that many rows dearer, and the witnesses fewer."""
        expansion, variances = self.directions
        widths = np.arange(self.n_needed + FEWEST_SPARE, len(variances))
        widths = np.append(widths[(widths + 1) % TILE_WIDTH == 0], len(variances))  # and the mean
        if len(widths) == 1:
            return len(variances)
        hits = hits_needed(level, UNSEEN * variances[widths - 1])
        n_witnesses = np.minimum(hits * self.size_for(1, level), n_rows)
        cost = costs.width_cost(n_rows, len(expansion.mean), widths, n_witnesses, value_cost)
        cost[:-1][hits[:-1] >= MOST_HITS] = np.inf
        return int(widths[cost.argmin()])
