"""A sample that is drawn partly by weight and partly by a score, in one pass.

Each row is in or out by itself. A block knows only its own total score, which is too low, so it
keeps too many rows; each merge raises the total and lets more of them go.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._rows.block import Block
from kcpca._rows.rows import Held, Rows, Sample, standing_rows, stratified_rows
from kcpca._typing import Array, Points


class Draw(NamedTuple):
    """The rows that are still in the running."""

    total_score: float
    indices: Array
    uniforms: Array  # random numbers: a row stays while its own is below its chance
    weights: Array
    scores: Array  # weighted
    carried: list[Held]  # their values and some others', where those are dear to read again


class Sampler:
    """Draws about so many rows by weight and so many by score.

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
        self.n_rows, self.total_weight, self.carries = rows.n_rows, rows.total_weight, rows.is_dear
        self.by_weight, self.by_score = by_weight, by_score
        self.least_total, self.seed = least_total, int(rng.integers(2**63))

    def draw(self, block: Block, scores: Array) -> Draw:
        scores = np.abs(scores)  # an indefinite kernel's can be negative
        scores *= block.weights
        stream = np.random.PCG64(self.seed)  # a row's uniform goes by its index, not its block
        uniforms = np.random.Generator(stream.advance(block.first)).random(len(scores))
        total = scores.sum()
        kept = np.flatnonzero(uniforms < self.chances(block.weights, scores, self.rate(total)))
        indices = block.first + kept
        carried = [Held(indices, block.points[kept])] if self.carries else []
        return Draw(total, indices, uniforms[kept], block.weights[kept], scores[kept], carried)

    def merge(self, a: Draw, b: Draw) -> Draw:
        total, carried = a.total_score + b.total_score, a.carried + b.carried
        indices, uniforms, weights, scores = map(np.append, a[1:-1], b[1:-1], strict=True)
        kept = np.flatnonzero(uniforms < self.chances(weights, scores, self.rate(total)))
        if sum(len(part.indices) for part in carried) > 2 * len(kept):
            carried = [Held.joined(carried).some(indices[kept])]
        return Draw(total, indices[kept], uniforms[kept], weights[kept], scores[kept], carried)

    def rate(self, total_score: float) -> float:
        """The chance for each unit of weighted score."""
        total = max(total_score, self.least_total)
        return self.by_score / total if total > 1e-300 else 0.0

    def chances(self, weights: Array, scores: Array, rate: float, most: float = math.inf) -> Array:
        """With at most so many by weight. If that is half the rows, they are all taken."""
        by_weight = min(self.by_weight, most)
        chances = weights * (by_weight / self.total_weight) + scores * rate
        return np.maximum(chances, 1) if 2 * by_weight >= self.n_rows else chances


class Drawn(NamedTuple):
    """What a whole pass drew. Its samples are nested, since a row has one uniform for all."""

    sampler: Sampler
    draw: Draw

    @classmethod
    def of(cls, rows: Rows, sampler: Sampler, draw: Draw) -> Drawn:
        """The rows keep the values that it carried."""
        if draw.carried:
            rows.fetched = Held.joined(draw.carried)
        return cls(sampler, draw._replace(carried=[]))

    def sample(self, rate: float = math.inf, by_weight: float = math.inf) -> Sample:
        """At this rate of the score and with so many by weight, or as drawn if that is fewer."""
        total, indices, uniforms, weights, scores, _ = self.draw
        rate = min(rate, self.sampler.rate(total))
        chances = self.sampler.chances(weights, scores, rate, by_weight)
        kept = np.flatnonzero(uniforms < chances)
        return Sample(indices[kept], weights[kept] / np.minimum(chances[kept], 1), chances[kept])


class Pool:
    """Samples of the rows, by one score. A pass draws more than was asked, for next time.

    That is at least the `foreseen` count. Without a score, rows of equal weight are drawn evenly,
    and that takes no pass.
    """

    def __init__(
        self,
        rows: Rows,
        score: Callable[[Points], Array] | None,
        rng: np.random.Generator,
        foreseen: int = 0,
    ) -> None:
        self._rows, self._score, self._rng, self._foreseen = rows, score, rng, foreseen
        self._size, self._largest = 0, (0, np.empty(0))

    def sample(self, size: int) -> Sample:
        """About `size` rows, or all of them if there are no more."""
        if size >= self._rows.n_rows:
            return self._rows.everything()
        self._fill(size)
        uniforms = self._rng.random(len(self._drawn.indices))
        if size > self._largest[0]:
            self._largest = size, uniforms
        return self._thinned(size, uniforms)

    def other_sample(self, size: int) -> Sample:
        """It has as few rows as it can in common with the largest sample since the last such."""
        self._fill(size)
        (n_largest, uniforms), self._largest = self._largest, (0, np.empty(0))
        return self._thinned(
            size, 1 - uniforms if n_largest else self._rng.random(len(self._drawn.indices))
        )

    def _fill(self, size: int) -> None:
        rows, score = self._rows, self._score
        if size <= self._size:
            return
        self._largest = 0, np.empty(0)
        if score is None:
            indices = standing_rows(rows.n_rows, rows.points.shape[1])
            if size > len(indices):
                indices = stratified_rows(rows.n_rows, 2 * size)
                rows.fetched = Held(indices, rows.take(indices)) if rows.is_dear else None
            self._size = len(indices)
            chances = np.full(self._size, self._size / rows.n_rows)
            self._drawn = Sample(indices, 1 / chances, chances)
            return
        self._size = min(max(2 * size, self._foreseen), rows.n_rows - 1)
        sampler = Sampler(rows, self._size / 2, self._size / 2, self._rng)
        draw = rows.reduce(lambda block: sampler.draw(block, score(block.points)), sampler.merge)
        self._drawn = Drawn.of(rows, sampler, draw).sample()

    def _thinned(self, size: int, uniforms: Array) -> Sample:
        indices, weights, chances = self._drawn
        lower = chances * min(1, size / self._size)
        share = np.minimum(lower, 1) / np.minimum(chances, 1)
        kept = np.flatnonzero(uniforms <= share)
        return Sample(indices[kept], weights[kept] / share[kept], lower[kept])
