"""The smallest eigenpairs of a sparse positive semi-definite matrix, past known null vectors."""

import math

import numpy as np
from scipy.linalg import qr

from kcpca._checks import check_memory, usable_memory
from kcpca._eigen.cholesky import Cholesky
from kcpca._eigen.dense import Eigenpairs, all_eigenpairs, leading_eigenpairs, outside
from kcpca._eigen.dissection import renumbered
from kcpca._eigen.fronts import breadth_first_order
from kcpca._eigen.krylov import Operator, block_krylov, warn_of_slow_convergence
from kcpca._eigen.recurrence import LANES, CompiledGraph
from kcpca._engine import Progress, as_dense, costs
from kcpca._typing import Array, Matrix, Sparse, is_dense

SPARSE_NOISE = 2e-15  # relative to the largest eigenvalue
MOST_FILTER_STEPS = 200_000
STEPS_PER_HOP = 3  # at the least, across the graph


def smallest_eigenpairs(
    matrix: Matrix,
    known: Array,
    count: int,
    tol: float,
    n_jobs: int | None,
    progress: Progress,
    bound: float | None = None,
) -> Eigenpairs:
    """Smallest first, orthogonal to the orthonormal `known`, with vectors that err by about `tol`.

    `bound` is on the eigenvalues. A Chebyshev filter serves where the graph is short and wide, as
    for many columns; it hands over to a Cholesky factor as soon as that promises to be cheaper.
    """
    order = matrix.shape[0]
    if not bound:  # Gershgorin's
        sizes = np.abs(matrix) if is_dense(matrix) else abs(matrix)
        bound = float(sizes.sum(axis=1).max()) or 1.0
    if is_dense(matrix) or costs.prefers_dense_graph(order, count + LANES):
        check_memory(48 * order**2, f"Finding {count:,} components", "Lower n_components.")
        negated = known @ (-2 * bound * known.T)
        negated -= as_dense(matrix)
        values, vectors = leading_eigenpairs(negated.T, count, n_jobs)
        return Eigenpairs(-values, vectors)

    ordering, n_hops = breadth_first_order(CompiledGraph(matrix))  # for the cache
    matrix, known = renumbered(matrix, ordering), known[ordering]
    subspace = _SubspaceIteration(matrix, known, count, tol, bound, n_jobs)
    n_steps, cholesky = STEPS_PER_HOP * n_hops + 1, None
    while n_steps and subspace.n_steps < MOST_FILTER_STEPS:
        if n_steps > costs.STEPS_TO_PLAN:
            cholesky = cholesky or Cholesky(matrix, n_jobs)
            by_filter = costs.filter_cost(order, matrix.nnz, subspace.width, n_steps)
            if cholesky.n_bytes < usable_memory() / 2 and costs.prefers_factor(
                order, subspace.width, cholesky.cost, cholesky.n_values, by_filter
            ):
                cholesky.factor(SPARSE_NOISE * bound, progress)
                subspace.shift_invert(cholesky, progress)
                break
        progress.start("filtering", n_steps)
        n_steps = subspace.filter(n_steps)
    if subspace.n_steps >= MOST_FILTER_STEPS:
        warn_of_slow_convergence(MOST_FILTER_STEPS)
    vectors = np.empty((order, count))
    vectors[ordering] = subspace.vectors[:, :count]
    return Eigenpairs(subspace.values[:count], vectors)


class _SubspaceIteration:
    """A block of vectors, improved by a Chebyshev filter or by shift-and-invert."""

    def __init__(
        self, matrix: Sparse, known: Array, count: int, tol: float, bound: float, n_jobs: int | None
    ) -> None:
        self.matrix, self.known, self.count = CompiledGraph(matrix), known, count
        self.tol, self.bound, self.n_jobs, self.n_steps = tol, bound, n_jobs, 0
        self.width = LANES * math.ceil((1.3 * count + 3) / LANES)
        self.vectors = np.random.default_rng(0).random((len(known), self.width)) - 0.5
        self.values = np.full(self.width, bound / 10)

    def filter(self, n_steps: int) -> int:
        """By a Chebyshev polynomial, small above the block's values. Gives the steps to go."""
        # The values are still falling, and the known vectors must not come back out of rounding.
        cutoff = self._cutoff()
        centre, radius = (self.bound + cutoff) / 2, (self.bound - cutoff) / 2
        rate_at_zero = max(math.acosh(max(1, centre / radius)), 1e-7)
        n_steps = max(2, min(n_steps, 2 * self.n_steps or 24, int(22 / rate_at_zero)))
        factors = np.tile([-2 / radius, 2 * centre / radius, -1], (n_steps, 1))
        factors[0] /= 2
        filtered = self.matrix.recur(outside(self.vectors, self.known), factors, self.n_jobs)
        excess = self._rayleigh_ritz(outside(filtered, self.known))
        self.n_steps += n_steps
        cutoff = self._cutoff()
        rates = np.arccosh(1 + 2 * np.maximum(cutoff - self.values, 0) / (self.bound - cutoff))
        steps = np.log(3 * np.maximum(excess, 1)) / np.maximum(rates[: self.count], 1e-7)
        return math.ceil(steps[excess > 1].max(initial=0))

    def shift_invert(self, cholesky: Cholesky, progress: Progress) -> None:
        """To the end, by block Krylov on the inverse."""

        def apply(columns: Array) -> Array:
            progress.start("solving", 1)
            return outside(cholesky.solve(outside(columns, self.known)), self.known)

        inverse = Operator(apply, lambda largest: 1e-14 * largest)
        start = self.vectors[:, : max(LANES, self.count + 3 + self.count // 4)]
        ritz = block_krylov(inverse, start, self.count, lambda values: self.tol * values)
        assert ritz.images is not None
        self.vectors = qr(ritz.images[:, : self.count], mode="economic", check_finite=False)[0]
        self.values = 1 / ritz.values - cholesky.shift

    def _cutoff(self) -> float:
        """From where the filter damps."""
        return float(min(self.values[-1], 0.9 * self.bound))

    def _rayleigh_ritz(self, block: Array) -> Array:
        """Takes the Ritz pairs of the block. Gives by what factor each misses the tolerance."""
        basis = qr(block, mode="economic", overwrite_a=True, check_finite=False)[0]
        images = self.matrix.recur(basis, np.array([[1.0, 0, 0]]), self.n_jobs)
        values, rotation = all_eigenpairs(-basis.T @ images)
        self.values, self.vectors = -values, basis @ rotation
        residuals = (images @ rotation - self.vectors * self.values)[:, : self.count]
        allowed = self.tol * (self.values[-1] - self.values) + 10 * SPARSE_NOISE * self.bound
        return np.linalg.norm(residuals, axis=0) / allowed[: self.count]
