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
from kcpca._typing import Array, Sparse, is_dense

DENSE_ORDER = 250
ROUNDING = 2e-15  # relative to the largest eigenvalue
MOST_STEPS = 200_000
STEPS_PER_HOP = 3  # at the least, across the graph


def smallest_eigenpairs(
    matrix: Array | Sparse,
    known: Array,
    count: int,
    tol: float,
    n_jobs: int | None,
    progress: Progress,
    bound: float | None = None,
) -> Eigenpairs:
    """Smallest first, orthogonal to the orthonormal `known`, with vectors that err by about `tol`.

    `bound` is on the eigenvalues. A polynomial filter serves where the graph is short and wide, as
    for many columns; it hands over to a Cholesky factor as soon as that promises to be cheaper.
    """
    order = matrix.shape[0]
    bound = bound or float(abs(matrix).sum(axis=1).max()) or 1.0
    if is_dense(matrix) or order <= max(DENSE_ORDER, 6 * (count + LANES)):
        return _by_lapack(matrix, known, count, bound, n_jobs)

    nearby, n_hops = breadth_first_order(CompiledGraph(matrix))  # for the cache
    matrix, known = renumbered(matrix, nearby), known[nearby]
    search = _Search(matrix, known, count, tol, bound, n_jobs)
    n_steps, cholesky = STEPS_PER_HOP * n_hops + 1, None
    while n_steps and search.n_steps < MOST_STEPS:
        if n_steps > costs.STEPS_TO_PLAN:
            cholesky = cholesky or Cholesky(matrix, n_jobs)
            by_filter = costs.filter_cost(order, matrix.nnz, search.width, n_steps)
            if cholesky.n_bytes < usable_memory() / 2 and costs.prefers_factor(
                order, search.width, cholesky.cost, cholesky.n_values, by_filter
            ):
                cholesky.factor(ROUNDING * bound, progress)
                search.invert(cholesky, progress)
                break
        progress.start("filtering", n_steps)
        n_steps = search.filter(n_steps)
    if search.n_steps >= MOST_STEPS:
        warn_of_slow_convergence(MOST_STEPS)
    vectors = np.empty((order, count))
    vectors[nearby] = search.vectors[:, :count]
    return Eigenpairs(search.values[:count], vectors)


def _by_lapack(
    matrix: Array | Sparse, known: Array, count: int, bound: float, n_jobs: int | None
) -> Eigenpairs:
    check_memory(48 * len(known) ** 2, f"Finding {count:,} components", "Lower n_components.")
    negated = known @ (-2 * bound * known.T)
    negated -= as_dense(matrix)
    values, vectors = leading_eigenpairs(negated.T, count, n_jobs)
    return Eigenpairs(-values, vectors)


class _Search:
    """A block of vectors, and the two ways to improve it."""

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
        top = self._top()
        centre, radius = (self.bound + top) / 2, (self.bound - top) / 2
        rate_at_zero = max(math.acosh(max(1, centre / radius)), 1e-7)
        n_steps = max(2, min(n_steps, 2 * self.n_steps or 24, int(22 / rate_at_zero)))
        factors = np.tile([-2 / radius, 2 * centre / radius, -1], (n_steps, 1))
        factors[0] /= 2
        excess = self._extract(
            self.matrix.recur(outside(self.vectors, self.known), factors, self.n_jobs)
        )
        self.n_steps += n_steps
        top = self._top()
        rates = np.arccosh(1 + 2 * np.maximum(top - self.values, 0) / (self.bound - top))
        steps = np.log(3 * np.maximum(excess, 1)) / np.maximum(rates[: self.count], 1e-7)
        return math.ceil(steps[excess > 1].max(initial=0))

    def invert(self, cholesky: Cholesky, progress: Progress) -> None:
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

    def _top(self) -> float:
        """From where the filter damps."""
        return float(min(self.values[-1], 0.9 * self.bound))

    def _extract(self, block: Array) -> Array:
        """Takes the Ritz pairs of the block. Gives by what factor each misses the tolerance."""
        basis = qr(
            outside(block, self.known), mode="economic", overwrite_a=True, check_finite=False
        )[0]
        images = self.matrix.recur(basis, np.array([[1.0, 0, 0]]), self.n_jobs)
        values, mixing = all_eigenpairs(-basis.T @ images)
        self.values, self.vectors = -values, basis @ mixing
        residuals = np.linalg.norm(
            (images @ mixing - self.vectors * self.values)[:, : self.count], axis=0
        )
        gaps = self.values[-1] - self.values[: self.count]
        return residuals / (self.tol * gaps + 10 * ROUNDING * self.bound)
