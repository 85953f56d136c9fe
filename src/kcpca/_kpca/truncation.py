"""What the engine's short cuts may leave out of K, for the exact solver; and what they did."""

import numpy as np

from kcpca._checks import usable_memory
from kcpca._eigen import Ritz
from kcpca._engine import Engine, costs, find_shortcut, foreseen_share
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._rows import Pool, Rows
from kcpca._typing import Array

N_PROBES, N_SAMPLED = 256, 1000
NARROW_MEAN = 6e-4  # of the kernel's values, below which the most landmarks are as a rule too few


def allowed_share(tol: float) -> float:
    """Of the last eigenvalue. A tight `tol` is on residuals, and eigenvalues are to be closer."""
    return tol * (0.5 if tol > 1e-4 else 0.01)


def pass_share(engine: Engine, rows: Rows, width: int, tol: float) -> float:
    """What a pass over K may cost, as a share of a plain one."""
    indices = np.sort(rows.choose(N_SAMPLED, np.random.default_rng(0)))
    sample = rows.take(indices)[np.random.default_rng(0).permutation(N_SAMPLED)]
    usual = engine._replace(tolerance=max(allowed_share(tol) / 100, 5e-13))
    return foreseen_share(usual, sample, rows.n_rows, width)


def narrow_share(engine: Engine, rows: Rows, width: int, tol: float) -> tuple[float, float]:
    """The same, for a kernel that is too narrow for landmarks; and a usual row's sum.

    Many eigenvalues of such a kernel are above that sum. Any other kernel gives 1 and 0.
    """
    n_bytes = 8 * rows.n_rows * rows.points.shape[1]
    if not (engine.kernel.decays and rows.is_in_memory and n_bytes < usable_memory() / 8):
        return 1, 0
    rng, engine = np.random.default_rng(0), engine.in_float64()
    some, others = (rows.take(np.sort(rows.choose(N_SAMPLED // 2, rng))) for _ in range(2))
    if engine.kernel.drop_constant or engine.gram(some, others).mean() > NARROW_MEAN:
        return 1, 0
    points, weights, _ = rows.whole()
    usual = float(np.median(engine.for_parts().matmul(some, points, weights[:, None])))
    engine = engine._replace(tolerance=allowed_share(tol) * usual / rows.n_rows)
    if (shortcut := find_shortcut(engine, points, points, width, costs.USUAL_USES)) is None:
        return 1, usual
    value = costs.value_cost(engine.kernel, points)
    return shortcut.cost / costs.product_cost(rows.n_rows, rows.n_rows, True, value, width), usual


def truncation_errors(matrix: CentredKernelMatrix, ritz: Ritz, rng: np.random.Generator) -> Array:
    """How far the images are from those under the whole of K, by rows drawn for their entries."""
    assert ritz.images is not None
    engine, points = matrix.engine.for_parts(), matrix.points
    pool = Pool(Rows(ritz.vectors), Engine.euclidean(engine.n_jobs).diagonal, rng)
    probes, weights, _ = pool.sample(N_PROBES)
    roots = matrix.roots[probes]
    gaps = engine.matmul(points[probes], points, matrix.coefficients(ritz.vectors))
    gaps -= ritz.images[probes] / roots
    weights = weights * roots[:, 0] ** 2
    gaps -= matrix.center * (weights @ gaps) / weights.sum()
    return np.sqrt(weights @ gaps**2)
