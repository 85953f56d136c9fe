"""The whole kernel matrix as some landmarks see it: a start, and a preconditioner."""

import numpy as np

from kcpca._eigen import all_eigenpairs, whitener
from kcpca._kpca.problem import Problem
from kcpca._rows import Pool, Rows
from kcpca._subsets import distance_from_pilot, draw_landmarks
from kcpca._typing import Array, Points

MOST_VALUES = 50_000_000  # rows times landmarks, unless the components need more
ROWS_PER_LANDMARK = 6


class Sketch:
    """U diag(values) U', the problem's matrix with each row projected on the landmarks' span.

    It reaches down to 1e-8 of the largest value, or if it `is_deep`, to 1e-13 in thrice the time.
    """

    def __init__(
        self, problem: Problem, size: int, rng: np.random.Generator, is_deep: bool = False
    ) -> None:
        landmarks, depth = _choose_landmarks(problem, size, rng), 1e-13 if is_deep else 1e-8
        among = problem.engine.gram(landmarks, landmarks)
        self._factor = factor = problem.engine.gram(landmarks, problem.points)
        rounding = 1e-15 * len(among) * np.abs(among).max()
        if problem.center:
            among -= among.mean(axis=0)
            among -= among.mean(axis=1, keepdims=True)
            factor -= factor.mean(axis=0)
            factor -= (factor @ problem.mean)[:, None]
        if problem.is_weighted:
            factor *= problem.roots.T
        unit = max(np.abs(among).max(), rounding) or 1.0  # keeps the squares below in range
        among /= unit
        factor /= unit

        directions = whitener(among, max(depth * np.linalg.norm(among), rounding / unit, 1e-20))
        if is_deep:  # squares would lose half the digits, so small directions are scaled up first
            rank = directions.shape[1]
            for part in np.array_split(factor, 1 + factor.size // 2_000_000, axis=1):
                part[:rank] = directions.T @ part
            self._factor, directions = factor[:rank], np.eye(rank)
        pairs = all_eigenpairs(directions.T @ _squared(self._factor) @ directions)
        values, vectors = pairs.above(depth * pairs.values[:1].sum())
        self.values = values * unit
        self._mixing = directions @ (vectors / np.sqrt(values))  # U is factor' mixing

    def leading(self, count: int) -> Array:
        """The first columns of U."""
        return (self._mixing[:, :count].T @ self._factor).T

    def scaled(self, columns: Array, gains: Array) -> Array:
        """The columns, with their parts along U multiplied by the gains."""
        parts = columns.T @ self._factor.T @ self._mixing  # BLAS is quicker this way round
        return columns + (parts * (gains - 1).T @ self._mixing.T @ self._factor).T

    def correct(self, residuals: Array, values: Array) -> Array:
        """Each residual times value / (value - the sketch), kept positive near its value."""
        sizes = np.maximum(np.abs(values), 1e-300)
        shares = np.minimum(self.values[:, None], 0.95 * sizes) / sizes
        shares[: len(values)] = 0  # those directions are in hand
        return self.scaled(residuals, 1 / (1 - shares))


def _choose_landmarks(problem: Problem, size: int, rng: np.random.Generator) -> Points:
    pilot, weights = problem.pilot, problem.whole.weights
    pool = Pool(Rows(problem.whole.points, weights), distance_from_pilot(pilot), rng)
    sample = pool.sample(ROWS_PER_LANDMARK * size)
    if not isinstance(problem.points, np.ndarray) or pilot.engine.kernel.function:
        problem.store(single=False)  # such values are too dear to make twice
    problem.engine.progress.start("landmarks", (len(weights) + len(sample.numbers)) * size)
    engine = problem.engine._replace(single=pilot.engine.single)
    return draw_landmarks(engine, Rows(problem.points, weights), sample, size, True, rng).points


def _squared(factor: Array) -> Array:
    """factor factor', in parts that are short enough for Ctrl-C."""
    parts = np.array_split(factor, 1 + factor.size * len(factor) // 10**10, axis=1)
    return sum((part @ part.T for part in parts[1:]), parts[0] @ parts[0].T)
