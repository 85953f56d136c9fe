"""An exact fit of low rank, on the rows that pivoted Cholesky picks.

A regression on landmarks squares their condition number, and so stalls far above a tight `tol`.
"""

import numpy as np

from kcpca._eigen.krylov import column_norms
from kcpca._engine import Skeleton, anchor_among, as_dense, costs, worst_and_others
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.fit import Fit
from kcpca._kpca.start import Approximation
from kcpca._rows import Rows
from kcpca._typing import Array, is_dense

FIRST_CANDIDATES, MOST_ROUNDS = 500, 6


def on_skeleton(fit: Fit, rows: Rows, tol: float, rng: np.random.Generator) -> Approximation | None:
    """Its candidates grow by the rows that it gets worst, until the scores hold `tol`."""
    engine, (points, weights, _) = fit.engine.in_float64(), rows.whole()
    if fit.scores is None or not (is_dense(points) and engine.kernel.may_have_low_rank):
        return None
    exact, scores = fit.expansion.with_mean(), fit.scores[:, : len(fit.eigenvalues)]
    candidates, roots = np.unique(rows.choose(FIRST_CANDIDATES, rng)), np.sqrt(weights)[:, None]
    anchor = anchor_among(points[candidates])
    for _ in range(MOST_ROUNDS):
        skeleton = Skeleton.among(engine, points[candidates], anchor, max(tol / 1e4, 1e-13))
        if skeleton.rank > min(2 * costs.MOST_SKELETON, len(points) // 4):
            return None
        columns, constants = skeleton.written(engine.for_parts(), points, exact.coefficients)
        offset, mean = exact.offset - constants, columns[:, -1] * fit.expansion.is_centred
        expansion = Expansion(skeleton.points, columns[:, :-1], offset[:-1], mean, 2 * offset[-1])
        new_scores = expansion.unrotated_scores(engine.for_parts(), points)
        gaps = (new_scores - scores) * roots
        errors = (fit.column_errors() * np.sqrt(fit.eigenvalues) + column_norms(gaps)) ** 2
        new = fit._replace(
            engine=engine, expansion=expansion, squared_residuals=errors[None], chances=np.ones(1)
        )
        if new.error() <= tol:
            new = new._replace(scores=new_scores.astype(scores.dtype, copy=False))
            return Approximation.of_one_subset(new, _shares(new, rows, rng))
        worst = worst_and_others(column_norms(gaps.T), len(candidates) // 2 + 200)
        candidates = np.union1d(candidates, worst)
    return None


def _shares(fit: Fit, rows: Rows, rng: np.random.Generator) -> Array:
    """Of the rows, that are nearest to each point. None is zero."""
    engine, points = fit.engine, as_dense(fit.expansion.points)
    sample = rows.take(np.sort(rows.choose(20 * len(points), rng)))
    nearest = engine.assign(sample, points, None, engine.diagonal(points)).labels
    counts = np.bincount(nearest, minlength=len(points)) + 0.01
    return counts / counts.sum()
