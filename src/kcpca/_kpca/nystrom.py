"""The Nyström approximation of the whole kernel matrix: a start, and a preconditioner."""

from functools import partial

import numpy as np

from kcpca._eigen import all_eigenpairs, whitener
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._parallel.threads import over_blocks
from kcpca._rows import Pool, Rows
from kcpca._subsets import distance_from_pilot, draw_landmarks
from kcpca._typing import Array, Points

ROWS_PER_NYSTROM_LANDMARK = 6


class NystromPreconditioner:
    """U diag(values) U', the matrix with each row projected on the landmarks' span.

    It reaches down to 1e-8 of the largest value, or if it `is_deep`, to 1e-13 in thrice the time.
    """

    def __init__(
        self,
        matrix: CentredKernelMatrix,
        size: int,
        rng: np.random.Generator,
        is_deep: bool = False,
    ) -> None:
        landmarks, reach = _choose_landmarks(matrix, size, rng), 1e-13 if is_deep else 1e-8
        among = matrix.engine.gram(landmarks, landmarks)
        self._factor = factor = matrix.engine.gram(landmarks, matrix.points)
        rounding = 1e-15 * len(among) * np.abs(among).max()
        if matrix.center:
            among -= among.mean(axis=0)
            among -= among.mean(axis=1, keepdims=True)
            factor -= factor.mean(axis=0)
            factor -= (factor @ matrix.mean)[:, None]
        if matrix.is_weighted:
            factor *= matrix.roots.T
        unit = max(np.abs(among).max(), rounding) or 1.0  # keeps the squares below in range
        among /= unit
        factor /= unit

        directions = whitener(among, max(reach * np.linalg.norm(among), rounding / unit, 1e-20))
        n_blocks = 4 * (1 + factor.size * len(factor) // 10**10) if factor.size > 1e6 else 1
        self._by_rows = partial(
            over_blocks, length=factor.shape[1], n_blocks=n_blocks, n_jobs=matrix.engine.n_jobs
        )

        if is_deep:  # squares would lose half the digits, so small directions are scaled up first
            self._factor = factor[: directions.shape[1]]
            for rows, turned in self._by_rows(lambda rows: (rows, directions.T @ factor[:, rows])):
                self._factor[:, rows] = turned
            directions = np.eye(directions.shape[1])
        squares = sum(self._by_rows(lambda rows: self._factor[:, rows] @ self._factor[:, rows].T))
        pairs = all_eigenpairs(directions.T @ squares @ directions)
        values, vectors = pairs.above(reach * pairs.values[:1].sum())
        self.values = values * unit
        self._mixing = directions @ (vectors / np.sqrt(values))  # U is factor' mixing

    def leading(self, count: int) -> Array:
        """The first columns of U."""
        return self._times(self._mixing[:, :count])

    def scaled(self, columns: Array, gains: Array) -> Array:
        """The columns, with their parts along U multiplied by the gains."""
        parts = self._mixing.T @ sum(
            self._by_rows(lambda rows: self._factor[:, rows] @ columns[rows])
        )
        return columns + self._times(self._mixing @ (parts * (gains - 1)))

    def correct(self, residuals: Array, values: Array, n_in_hand: int = 0) -> Array:
        """Each residual times value / (value - the approximation), kept positive near its value."""
        sizes = np.maximum(np.abs(values), 1e-300)
        shares = np.minimum(self.values[:, None], 0.95 * sizes) / sizes
        shares[: n_in_hand or len(values)] = 0  # those directions are in hand
        return self.scaled(residuals, 1 / (1 - shares))

    def _times(self, weights: Array) -> Array:
        """factor' weights, which BLAS does quicker transposed."""
        return np.vstack(list(self._by_rows(lambda rows: (weights.T @ self._factor[:, rows]).T)))


def _choose_landmarks(matrix: CentredKernelMatrix, size: int, rng: np.random.Generator) -> Points:
    pilot, weights = matrix.pilot, matrix.whole.weights
    pool = Pool(Rows(matrix.whole.points, weights), distance_from_pilot(pilot), rng)
    sample = pool.sample(ROWS_PER_NYSTROM_LANDMARK * size)
    matrix.engine.progress.start("landmarks", (len(weights) + len(sample.indices)) * size)
    engine = matrix.engine.in_float32(pilot.engine.float32)
    return draw_landmarks(engine, Rows(matrix.points, weights), sample, size, True, rng).points
