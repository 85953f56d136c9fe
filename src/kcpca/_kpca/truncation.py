"""What the engine's short cuts may leave out of K, for the exact solver; and what they did."""

import numpy as np

from kcpca._checks import usable_memory
from kcpca._eigen import Ritz
from kcpca._engine import Engine, costs, foreseen_share
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._rows import Pool, Rows
from kcpca._typing import Array

N_PROBES, N_SAMPLED = 256, 1000


def allowed_share(tol: float) -> float:
    """Of the last eigenvalue. A tight `tol` is on residuals, and eigenvalues are to be closer."""
    return tol * (0.5 if tol > 1e-4 else 0.01)


def pass_share(engine: Engine, rows: Rows, width: int, tol: float) -> float:
    """What a pass over K may cost, as a share of a plain one."""
    indices = np.sort(rows.choose(N_SAMPLED, np.random.default_rng(0)))
    sample = rows.take(indices)[np.random.default_rng(0).permutation(N_SAMPLED)]
    usual = engine._replace(tolerance=max(allowed_share(tol) / 100, 5e-13))
    return foreseen_share(usual, sample, rows.n_rows, width)


def measured_share(engine: Engine, rows: Rows, width: int, tol: float, smallest: float) -> float:
    """The same, by a look at all the rows, for a decaying kernel with such a last eigenvalue."""
    n_bytes = 8 * rows.n_rows * rows.points.shape[1]
    if not engine.kernel.decays or not rows.is_in_memory or n_bytes > usable_memory() / 8:
        return 1
    points, value = rows.whole().points, costs.value_cost(engine.kernel, rows.example)
    engine = engine._replace(tolerance=allowed_share(tol) * smallest / rows.n_rows)
    if (shortcut := engine.with_shortcut(points, width).shortcut) is None:
        return 1
    return min(1, shortcut.cost / costs.product_cost(rows.n_rows, rows.n_rows, True, value, width))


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
