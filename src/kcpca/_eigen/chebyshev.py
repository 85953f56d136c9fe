"""Subspace iteration with a Chebyshev filter, for the smallest eigenvalues of a sparse matrix."""

import math

import numpy as np

from kcpca._eigen.dense import all_eigenpairs, outside
from kcpca._eigen.krylov import column_norms, orthonormalise
from kcpca._eigen.recurrence import LANES, CompiledGraph
from kcpca._engine import precision
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array, Sparse

SPARSE_NOISE = 2e-15  # relative to the largest eigenvalue
MOST_GROWTH = 13  # the logarithm of what a round may amplify by, within float32's digits


class ChebyshevFilter:
    """Improves a block of vectors, apart from the known ones. No eigenvalue may be above 1.

    A polynomial p takes a Ritz vector x to p(value) x, plus a correction that is in proportion to
    its residual. Only that correction is made by sparse products, so float32 is enough for them.
    """

    def __init__(
        self, matrix: Sparse, known: Array, count: int, tol: float, n_jobs: int | None
    ) -> None:
        self.matrix, self.known, self.count = CompiledGraph(matrix), known, count
        self.tol, self.n_jobs, self.n_steps = tol, n_jobs, 0
        self.width = LANES * math.ceil((1.3 * count + 3) / LANES)
        self.values, self.rng = np.full(self.width, 0.1), np.random.default_rng(0)

    def run(self, n_steps: int) -> int:
        """One round, of at most so many steps. Gives the steps to go."""
        # The values are still falling, and the known vectors must not come back out of rounding.
        cutoff = self._cutoff()
        centre, radius = (1 + cutoff) / 2, (1 - cutoff) / 2
        rate_at_zero = max(math.acosh(max(1, centre / radius)), 1e-7)
        n_steps = max(2, min(n_steps, 2 * self.n_steps or 24, int(MOST_GROWTH / rate_at_zero)))
        factors = np.tile([-2 / radius, 2 * centre / radius, -1], (n_steps, 1))
        factors[0] /= 2
        if self.n_steps:
            block = self._filtered(factors, precision.float32_for_filtering(cutoff))
        else:
            start = outside(self._random(self.width), self.known).astype(np.float32)
            block = self.matrix.recur(start, factors, self.n_jobs).astype(float)
        with one_blas_thread.lifted_for(block.size * self.width, self.n_jobs):
            excess = self._rayleigh_ritz(block)
        self.n_steps += n_steps
        cutoff = self._cutoff()
        rates = np.arccosh(1 + 2 * np.maximum(cutoff - self.values, 0) / (1 - cutoff))
        steps = np.log(3 * np.maximum(excess, 1)) / np.maximum(rates[: self.count], 1e-7)
        return math.ceil(steps[excess > 1].max(initial=0))

    def _filtered(self, factors: Array, float32: bool) -> Array:
        at_values = [np.zeros(self.width), np.ones(self.width)]  # each polynomial in turn
        for a, b, c in factors:
            at_values.append((a * self.values + b) * at_values[-1] + c * at_values[-2])
        gains = factors[:, :1] * np.array(at_values[1:-1])
        sizes = column_norms(self.residuals) + 1e-300
        self.residuals /= sizes
        zeros = np.broadcast_to(np.float32(0) if float32 else np.float64(0), self.vectors.shape)
        corrections = self.matrix.recur(zeros, factors, self.n_jobs, self.residuals, gains)
        self.vectors *= at_values[-1] / sizes.clip(1e-100)
        self.vectors += corrections
        return self.vectors

    def _random(self, width: int) -> Array:
        return self.rng.random((len(self.known), width)) - 0.5

    def _cutoff(self) -> float:
        """From where the filter damps."""
        return float(min(self.values[-1], 0.9))

    def _rayleigh_ritz(self, block: Array) -> Array:
        """Takes the Ritz pairs of the block. Gives by what factor each misses the tolerance."""
        basis = orthonormalise(block, self.known)
        while (n_lost := self.width - basis.shape[1]) > 0:
            basis = orthonormalise(np.hstack([basis, self._random(n_lost)]), self.known)
        images = self.matrix.recur(basis, np.array([[1.0, 0, 0]]), self.n_jobs)
        values, rotation = all_eigenpairs(-basis.T @ images)
        self.values, self.vectors, self.residuals = -values, basis @ rotation, images @ rotation
        self.residuals -= np.multiply(self.vectors, self.values, out=images)
        allowed = self.tol * (self.values[-1] - self.values) + 10 * SPARSE_NOISE
        return (column_norms(self.residuals) / allowed)[: self.count]
