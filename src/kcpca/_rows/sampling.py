"""A sample that is drawn half by weight and half by a score, in one pass.

Each row is in or out by itself. A block knows only its own total score, which is too low, so it
keeps too many rows; each merge raises the total and lets more of them go.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._rows.block import Block
from kcpca._rows.rows import Rows, Sample
from kcpca._typing import Array, Points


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
        self.takes_all = size >= rows.n_rows
        self.half, self.total_weight = size / 2, rows.total_weight
        self.seed = int(rng.integers(2**63))

    def draw(self, block: Block, scores: Array) -> Draw:
        scores = np.abs(scores)  # an indefinite kernel's can be negative
        scores *= block.weights
        stream = np.random.PCG64(self.seed)  # a row's luck goes by its number, not by its block
        luck = np.random.Generator(stream.advance(block.first)).random(len(scores))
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

    def _chances(self, weights: Array, scores: Array, total_score: float) -> Array:
        if self.takes_all:
            return np.ones(len(weights))
        chances = weights * (self.half / self.total_weight)
        if total_score > 1e-300:
            chances += scores * (self.half / total_score)
        return chances


class Pool:
    """Samples of the rows, by one score. A pass draws more than was asked, for next time."""

    def __init__(
        self, rows: Rows, score: Callable[[Points], Array], rng: np.random.Generator
    ) -> None:
        self._rows, self._score, self._rng = rows, score, rng
        self._size = 0

    def sample(self, size: int) -> Sample:
        """About `size` rows, or all of them if there are no more."""
        if size >= self._rows.n_rows:
            return self._rows.everything()
        self._fill(size)
        return self._thinned(size, self._rng.random(len(self._drawn.numbers)))

    def two_samples(self, size: int, other_size: int) -> tuple[Sample, Sample]:
        """They share only rows that one of them was likely to hold."""
        self._fill(size + other_size)
        luck = self._rng.random(len(self._drawn.numbers))
        return self._thinned(size, luck), self._thinned(other_size, 1 - luck)

    def flattened(self) -> "Pool":
        """By the root of the score."""
        score = self._score
        return Pool(self._rows, lambda points: np.sqrt(np.abs(score(points))), self._rng)

    def _fill(self, size: int) -> None:
        if size > self._size:
            self._size = min(2 * size, self._rows.n_rows - 1)
            sampler, score = Sampler(self._rows, self._size, self._rng), self._score
            draw = self._rows.reduce(
                lambda block: sampler.draw(block, score(block.points)), sampler.merge
            )
            self._drawn = sampler.sample(draw)
            self._rows.fetch(self._drawn.numbers)

    def _thinned(self, size: int, luck: Array) -> Sample:
        numbers, weights, chances = self._drawn
        lower = chances * min(1, size / self._size)
        share = np.minimum(lower, 1) / np.minimum(chances, 1)
        kept = luck <= share
        return Sample(numbers[kept], weights[kept] / share[kept], lower[kept])
