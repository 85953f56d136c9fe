"""Where landmarks go: some where the rows are, and the others where their scores differ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine, as_dense, stack
from kcpca._kpca.expansion import Directions
from kcpca._rows import Pool, Rows
from kcpca._subsets import ROWS_PER_LANDMARK, Landmarks, can_move, draw_landmarks, guided_landmarks
from kcpca._typing import Array, Points

GUIDING_ROWS = 32  # for each landmark that the scores place
GUIDING_SPARE = 6  # directions beyond the components
PLAIN_SHARE = 0.25


class Guide(NamedTuple):
    scores: Callable[[Array, Points], Array]  # of rows, from their indices and their values
    variances: Array
    last: float  # the last component's

    @classmethod
    def of(cls, engine: Engine, directions: Directions, count: int) -> Guide:
        expansion, variances = directions.first(count + GUIDING_SPARE)
        last = variances[:count][-1:].sum()
        return cls(lambda _, points: expansion.unrotated_scores(engine, points), variances, last)


def place_landmarks(
    engine: Engine,
    rows: Rows,
    pool: Pool,
    size: int,
    may_move: bool,
    rng: np.random.Generator,
    guide: Guide | None = None,
    plain_share: float = PLAIN_SHARE,
) -> Landmarks:
    engine.progress.start(f"placing {size} landmarks", 3 * ROWS_PER_LANDMARK * size**2)
    n_guided, parts = min(round(size * (1 - plain_share)), size - 1), []
    if guide and guide.last and n_guided and may_move and can_move(engine, rows.example):
        n_sampled = min(
            max(rows.n_rows // 4, ROWS_PER_LANDMARK * n_guided), GUIDING_ROWS * n_guided
        )
        sample = pool.sample(n_sampled)
        values = as_dense(rows.take(sample.indices))
        # The larger components are easy to draw, so they get less than their share.
        scales = np.minimum(1, guide.last / guide.variances) ** 0.375
        scores = guide.scores(sample.indices, values) * scales
        guided = guided_landmarks(values, sample, scores, n_guided, engine.n_jobs, rng)
        if 2 * len(guided.weights) > n_guided:  # or else the rows repeat
            parts, size = [guided], size - len(guided.weights)
    plain = draw_landmarks(engine, rows, pool.sample(ROWS_PER_LANDMARK * size), size, may_move, rng)
    if not parts:
        return plain
    points, weights, indices, origins = zip(plain, *parts, strict=True)
    halves = np.concatenate(weights) / 2
    return Landmarks(stack(points), halves, np.concatenate(indices), stack(origins))
