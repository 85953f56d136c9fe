"""The whole kernel matrix as the landmarks see it: a start, and a preconditioner."""

import math

import numpy as np

from kcpca._eigen import all_eigenpairs, whitener
from kcpca._kpca.problem import Problem
from kcpca._rows import Pool, Rows
from kcpca._subsets import distance_from_pilot, draw_landmarks
from kcpca._typing import Array, Points

MOST_BYTES = 400e6
ROWS_PER_LANDMARK = 6
RIDGE = 1e-8  # balances what is left out against the rounding of K_LX K_XL


class Sketch:
    """U diag(values) U', the problem's matrix with each row projected on the landmarks' span."""

    def __init__(self, problem: Problem, count: int, rng: np.random.Generator) -> None:
        landmarks, engine = _choose_landmarks(problem, count, rng), problem.engine
        among = engine.gram(landmarks, landmarks)
        self._products = products = engine.gram(landmarks, problem.points)
        floor = 1e-14 * len(among) * np.abs(among).max()
        if problem.center:
            among -= among.mean(axis=0)
            among -= among.mean(axis=1, keepdims=True)
            products -= products.mean(axis=0)
            products -= (products @ problem.mean)[:, None]
        if (problem.roots != 1).any():
            products *= problem.roots.T

        directions = whitener(among, max(RIDGE * np.linalg.norm(among), floor, 1e-300))
        pairs = all_eigenpairs(directions.T @ (products @ products.T) @ directions)
        self.values, vectors = pairs.above(RIDGE * pairs.values[:1].sum())
        self._mixing = directions @ (vectors / np.sqrt(self.values))  # U is products' mixing

    def leading(self, count: int) -> Array:
        """The first columns of U."""
        return (self._mixing[:, :count].T @ self._products).T

    def scaled(self, columns: Array, gains: Array) -> Array:
        """The columns, with their parts along U multiplied by the gains."""
        parts = columns.T @ self._products.T @ self._mixing  # BLAS is quicker this way round
        return columns + (parts * (gains - 1).T @ self._mixing.T @ self._products).T

    def correct(self, residuals: Array, values: Array) -> Array:
        """Each residual times value / (value - the sketch), kept positive near its value."""
        shares = self.values[:, None] / np.maximum(np.abs(values), 1e-300)
        shares[: len(values)] = 0  # those directions are in hand
        return self.scaled(residuals, 1 / np.maximum(1 - shares, 0.05))


def _choose_landmarks(problem: Problem, count: int, rng: np.random.Generator) -> Points:
    """About as many as cost half a pass over K: more would not save one."""
    n_rows, pilot = len(problem.mean), problem.pilot
    size = round(max(min(2.2 * math.sqrt(n_rows), MOST_BYTES / 8 / n_rows), 3 * count + 16))
    pool = Pool(Rows(*problem.whole[:2]), distance_from_pilot(pilot), rng)
    if not isinstance(problem.points, np.ndarray) or pilot.engine.kernel.function:
        problem.store(single=False)  # such values are too dear to make twice
    problem.engine.progress.start("landmarks", (n_rows + 3 * ROWS_PER_LANDMARK * size) * size)
    engine = problem.engine._replace(single=pilot.engine.single)
    rows, sample = (
        Rows(problem.points, problem.whole.weights),
        pool.sample(ROWS_PER_LANDMARK * size),
    )
    return draw_landmarks(engine, rows, sample, size, True, rng).points
