"""A sample that is drawn partly by weight and partly by a score, in one pass.

Each row is in or out by itself. A block knows only its own total score, which is too low, so it
keeps too many rows; each merge raises the total and lets more of them go.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._rows.block import Block
from kcpca._rows.rows import Rows, Sample
from kcpca._typing import Array, Points


class Draw(NamedTuple):
    """The rows that are still in the running."""

    total_score: float
    indices: Array
    uniforms: Array  # random numbers: a row stays while its own is below its chance
    weights: Array
    scores: Array  # weighted


class Sampler:
    """Draws about so many rows by weight and so many by score; or all, if they are few.

    Scores that add up to less than `least_total` draw fewer in proportion.
    """

    def __init__(
        self,
        rows: Rows,
        by_weight: float,
        by_score: float,
        rng: np.random.Generator,
        least_total: float = 0,
    ) -> None:
        self.takes_all = 2 * by_weight >= rows.n_rows
        self.weight_rate, self.by_score = by_weight / rows.total_weight, by_score
        self.least_total, self.seed = least_total, int(rng.integers(2**63))

    def draw(self, block: Block, scores: Array) -> Draw:
        scores = np.abs(scores)  # an indefinite kernel's can be negative
        scores *= block.weights
        stream = np.random.PCG64(self.seed)  # a row's uniform goes by its index, not its block
        uniforms = np.random.Generator(stream.advance(block.first)).random(len(scores))
        total = scores.sum()
        kept = np.flatnonzero(
            uniforms < self.chances(block.weights, scores, self.score_rate(total))
        )
        return Draw(total, block.first + kept, uniforms[kept], block.weights[kept], scores[kept])

    def merge(self, a: Draw, b: Draw) -> Draw:
        total = a.total_score + b.total_score
        both = Draw(total, *(np.concatenate(pair) for pair in zip(a[1:], b[1:], strict=True)))
        chances = self.chances(both.weights, both.scores, self.score_rate(total))
        kept = np.flatnonzero(both.uniforms < chances)
        return Draw(total, *(values[kept] for values in both[1:]))

    def score_rate(self, total_score: float) -> float:
        total = max(total_score, self.least_total)
        return self.by_score / total if total > 1e-300 else 0.0

    def chances(self, weights: Array, scores: Array, score_rate: float) -> Array:
        if self.takes_all:
            return np.ones(len(weights))
        return weights * self.weight_rate + scores * score_rate


class Drawn(NamedTuple):
    """What a whole pass drew. Its samples are nested, since a row has one uniform for all."""

    sampler: Sampler
    draw: Draw

    @property
    def score_rate(self) -> float:
        """The chance for each unit of weighted score."""
        return self.sampler.score_rate(self.draw.total_score)

    def sample(self, score_rate: float = math.inf) -> Sample:
        """At this rate, or at the one that was drawn if that is lower."""
        _, indices, _, weights, scores = self.draw
        chances = self.sampler.chances(weights, scores, min(score_rate, self.score_rate))
        return self._drawn_among(np.arange(len(indices)), chances)

    def thinned(self, sample: Sample, chances: Array) -> Sample:
        """One of these samples, with the chances lowered to those given."""
        places = np.searchsorted(self.draw.indices, sample.indices)
        lower = np.minimum(chances, sample.chances)
        return sample if self.sampler.takes_all else self._drawn_among(places, lower)

    def _drawn_among(self, places: Array, chances: Array) -> Sample:
        is_kept = self.draw.uniforms[places] < chances
        places, chances = places[is_kept], chances[is_kept]
        weights = self.draw.weights[places] / np.minimum(chances, 1)
        return Sample(self.draw.indices[places], weights, chances)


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
        return self._thinned(size, self._rng.random(len(self._drawn.indices)))

    def two_samples(self, size: int, other_size: int) -> tuple[Sample, Sample]:
        """They share only rows that one of them was likely to hold."""
        self._fill(size + other_size)
        uniforms = self._rng.random(len(self._drawn.indices))
        return self._thinned(size, uniforms), self._thinned(other_size, 1 - uniforms)

    def _fill(self, size: int) -> None:
        if size > self._size:
            self._size = min(2 * size, self._rows.n_rows - 1)
            half, score = self._size / 2, self._score
            sampler = Sampler(self._rows, half, half, self._rng)
            draw = self._rows.reduce(
                lambda block: sampler.draw(block, score(block.points)), sampler.merge
            )
            self._drawn = Drawn(sampler, draw).sample()
            self._rows.fetch(self._drawn.indices)

    def _thinned(self, size: int, uniforms: Array) -> Sample:
        indices, weights, chances = self._drawn
        lower = chances * min(1, size / self._size)
        share = np.minimum(lower, 1) / np.minimum(chances, 1)
        kept = uniforms <= share
        return Sample(indices[kept], weights[kept] / share[kept], lower[kept])
