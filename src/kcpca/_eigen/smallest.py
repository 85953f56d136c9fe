"""The smallest eigenpairs of a sparse positive semi-definite matrix, past known null vectors."""

import numpy as np
from scipy.linalg import qr

from kcpca._checks import check_memory, usable_memory
from kcpca._eigen.block_lanczos import block_lanczos
from kcpca._eigen.chebyshev import SPARSE_NOISE, ChebyshevFilter
from kcpca._eigen.cholesky import Cholesky
from kcpca._eigen.dense import Eigenpairs, leading_eigenpairs, outside
from kcpca._eigen.dissection import renumbered
from kcpca._eigen.fronts import breadth_first_order
from kcpca._eigen.krylov import Operator, block_krylov, warn_of_slow_convergence
from kcpca._eigen.recurrence import LANES, CompiledGraph
from kcpca._engine import Progress, as_dense, costs
from kcpca._typing import Array, Matrix, is_dense

LANCZOS_WIDTH = 8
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
    matrix.data /= bound  # so that float32 can hold it
    subspace = ChebyshevFilter(matrix, known, count, tol, n_jobs)
    n_steps, cholesky = STEPS_PER_HOP * n_hops + 1, None
    while n_steps and subspace.n_steps < MOST_FILTER_STEPS:
        by_filter = costs.filter_cost(order, matrix.nnz, subspace.width, n_steps)
        if costs.may_factor(order / (n_hops + 1), n_steps, by_filter):
            cholesky = cholesky or Cholesky(matrix, n_jobs)
            if cholesky.n_bytes < usable_memory() / 2 and costs.prefers_factor(
                order, count, cholesky.cost, cholesky.n_values, by_filter
            ):
                cholesky.factor(SPARSE_NOISE, progress)
                found = _shift_invert(cholesky, known, count, tol, n_jobs, progress)
                break
        progress.start("filtering", n_steps)
        n_steps = subspace.run(n_steps)
    else:
        found = Eigenpairs(subspace.values, subspace.vectors).first(count)
        if n_steps:
            warn_of_slow_convergence(MOST_FILTER_STEPS)
    vectors = np.empty((order, count))
    vectors[ordering] = found.vectors
    return Eigenpairs(found.values * bound, vectors)


def _shift_invert(
    cholesky: Cholesky, known: Array, count: int, tol: float, n_jobs: int | None, progress: Progress
) -> Eigenpairs:
    """By Lanczos on the inverse; or if that cannot be sure, by block Krylov."""

    def apply(columns: Array) -> Array:
        progress.start("solving", 1)
        return outside(cholesky.solve(outside(columns, known)), known)

    inverse, rng = Operator(apply, lambda largest: 1e-14 * largest), np.random.default_rng(0)
    start = outside(rng.random((len(known), LANCZOS_WIDTH)) - 0.5, known)
    ritz = block_lanczos(inverse, start, count, tol, n_jobs)
    if not ritz.is_converged:
        fresh = rng.random((len(known), count + 3 + count // 4)) - 0.5
        ritz = block_krylov(inverse, outside(fresh, known), count, lambda values: tol * values)
    assert ritz.images is not None
    vectors = ritz.images[:, :count]  # one more step, for nothing
    vectors = qr(vectors, mode="economic", overwrite_a=True, check_finite=False)[0]
    return Eigenpairs(1 / ritz.values[:count] - cholesky.shift, vectors)
