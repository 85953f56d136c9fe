"""A sample that is drawn half by weight and half by a score, in one pass.

Each row is in or out by itself. A block knows only its own total score, which is too low, so it
keeps too many rows; each merge raises the total and lets more of them go.
"""

from typing import NamedTuple

import numpy as np

from kcpca._rows.rows import Block, Rows
from kcpca._typing import Array


class Sample(NamedTuple):
    numbers: Array  # of the rows, in order
    weights: Array  # their own, over their chance: sums over the sample are unbiased
    chances: Array  # above 1 for rows that a smaller sample would also be sure to hold

    def split(self, share: float, rng: np.random.Generator) -> tuple["Sample", "Sample"]:
        """Two samples, with about `share` of the rows and the rest. Weighty rows are in both."""
        if share >= 1:
            return self, self
        luck = rng.random(len(self.numbers))
        return self._thinned(share, luck), self._thinned(1 - share, 1 - luck)

    def _thinned(self, share: float, luck: Array) -> "Sample":
        chances = share * self.chances
        kept_share = np.minimum(chances, 1) / np.minimum(self.chances, 1)
        kept = luck <= kept_share
        return Sample(self.numbers[kept], self.weights[kept] / kept_share[kept], chances[kept])


class Draw(NamedTuple):
    """The rows that are still in the running."""

    total_score: float
    numbers: Array
    luck: Array  # a row stays while this is below its chance
    weights: Array
    scores: Array  # weighted


class Sampler:
    """Draws about `size` rows, or all of them if there are no more."""

    def __init__(self, rows: Rows, size: int, rng: np.random.Generator) -> None:
        self.rows, self.takes_all = rows, size >= rows.n_rows
        self.half, self.total_weight = size / 2, rows.total_weight
        self.seed = int(rng.integers(2**63))

    def draw(self, block: Block, scores: Array) -> Draw:
        scores = np.abs(scores)  # an indefinite kernel's can be negative
        scores *= block.weights
        luck = np.random.default_rng([self.seed, block.first]).random(len(scores))
        total = scores.sum()
        kept = np.flatnonzero(luck < self._chances(block.weights, scores, total))
        return Draw(total, block.first + kept, luck[kept], block.weights[kept], scores[kept])

    def merge(self, a: Draw, b: Draw) -> Draw:
        total = a.total_score + b.total_score
        both = Draw(total, *(np.concatenate(pair) for pair in zip(a[1:], b[1:], strict=True)))
        kept = np.flatnonzero(both.luck < self._chances(both.weights, both.scores, total))
        return Draw(total, *(values[kept] for values in both[1:]))

    def sample(self, draw: Draw) -> Sample:
        chances = self._chances(draw.weights, draw.scores, draw.total_score)
        return Sample(draw.numbers, draw.weights / np.minimum(chances, 1), chances)

    def everything(self) -> Sample:
        n_rows = self.rows.n_rows
        return Sample(np.arange(n_rows), self.rows.weights(slice(0, n_rows)), np.ones(n_rows))

    def _chances(self, weights: Array, scores: Array, total_score: float) -> Array:
        if self.takes_all:
            return np.ones(len(weights))
        chances = weights * (self.half / self.total_weight)
        if total_score > 1e-300:
            chances += scores * (self.half / total_score)
        return chances
