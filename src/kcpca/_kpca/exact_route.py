"""KCKPCA by the exact solver. The paper's steps then only give the subsets, or fewer landmarks."""

import math

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kcpca._checks.warning import warn
from kcpca._kpca.compression import OnRows, can_compress, fewest_landmarks, with_mean_of
from kcpca._kpca.exact import exact
from kcpca._kpca.fit import Fit, residual
from kcpca._kpca.forecast import with_forecast
from kcpca._kpca.growth import MOST_UNCOMPRESSED_ROWS, TIGHT_TOL, Growth, most_components
from kcpca._kpca.skeleton import on_skeleton
from kcpca._kpca.start import Approximation, Start
from kcpca._kpca.steps import Holdout, Steps
from kcpca._rows import Rows
from kcpca._subsets import Span
from kcpca._typing import Array


def solve_exactly(
    steps: Steps,
    rows: Rows,
    start: Start | None = None,
    compresses: bool = True,
    growth: Growth | None = None,
    least: float = 0,
) -> Approximation:
    """On the steps' rows, or the distinct ones among them.

    `least` is as for `exact`. Only a narrow kernel has one, and no fewer landmarks would serve it.
    """
    growth, are_ours = growth or steps.growth(), rows is steps.rows
    most = growth.most_compressed(rows.n_rows) if compresses and not least else 0
    target = steps.target._replace(keeps_scores=most > 0 or steps.target.keeps_scores)
    if are_ours:
        target = with_forecast(target, rows, steps.pilot, steps.pool, steps.recipe.center)
    else:
        target = target._replace(most=max(target.most, most_components(rows.n_rows)))
    steps.announce(growth.exact_cost(rows.n_rows, target.n_components), "exactly")
    center = steps.recipe.center
    fit = exact(rows, steps.pilot, target, steps.rng, center=center, measured=True, least=least)
    if (error := target.kept(fit).error()) > (target.tol or math.inf):
        warn(
            f"The exact solver reached an error of {error:.2g}, not tol={target.tol:g}: the "
            "last components are close to rounding. Lower n_components, or raise tol.",
            ConvergenceWarning,
        )
    is_tight = steps.tol < TIGHT_TOL and growth.pass_share < 1 and steps.recipe.is_automatic
    result = (
        on_skeleton(target.kept(fit), rows, steps.tol, steps.rng) if most and is_tight else None
    )
    result = result or _compressed(steps, target.kept(fit), rows, most)
    result = result or _whole(steps, fit, rows, start)
    keeps_scores = steps.target.keeps_scores and are_ours
    return result if keeps_scores else result._replace(fit=result.fit._replace(scores=None))


def _whole(steps: Steps, fit: Fit, rows: Rows, start: Start | None) -> Approximation:
    """With every row as a landmark. They are one subset, unless the user has said how to split."""
    if steps.recipe.is_automatic:
        return Approximation.of_one_subset(fit, rows.weights(), is_exact=True)
    if steps.rows.n_rows <= MOST_UNCOMPRESSED_ROWS:
        start = steps.block_matrix(steps.landmarks(steps.rows.n_rows))
    blocks = (start or steps.block_matrix(steps.landmarks(min(steps.growth().size, 128)))).blocks
    if not isinstance(steps.recipe.partition, str):
        labels = steps.recipe.partition
    elif rows is steps.rows and len(blocks.labels) == rows.n_rows:
        labels = blocks.labels
    else:  # each row joins the subset of its nearest landmark
        engine, points = steps.engine.in_float64(), blocks.landmarks.points
        nearest = engine.assign(fit.expansion.points, points, None, engine.diagonal(points))
        labels = blocks.labels[nearest.labels]
    known = dict(zip(np.unique(blocks.labels), blocks.ranks, strict=True))
    ranks = np.array([known.get(label, 0) for label in np.unique(labels)])
    return Approximation(fit, labels, ranks, rows.weights(), fit.directions, True)


def _compressed(steps: Steps, fit: Fit, rows: Rows, most: int) -> Approximation | None:
    """On at most that many landmarks, if they can hold `tol`."""
    if not most or fit.scores is None or not can_compress(fit):
        return None
    held, scores = Rows(*rows.whole()[:2]), fit.scores[:, : len(fit.eigenvalues)]
    compression = OnRows(fit, held, scores, steps.tol, steps.may_move)
    found = fewest_landmarks(compression, most, steps.rng, math.inf, steps.growth().size)
    if found is None or steps.target.is_short(found[1]) > steps.target.is_short(fit):
        return None
    landmarks, new = found[0], found[1].in_order()
    steps = steps.anew(steps.target._replace(n_components=len(new.eigenvalues)))
    start = steps.block_matrix(landmarks, earlier=new.directions)
    step = steps.power_step(start, Holdout(held, held.everything().chances))
    new = new._replace(nystrom_errors=_nystrom_errors(new, held, step.span))
    return start.result(with_mean_of(fit, new, step.span), step.nystrom_directions())


def _nystrom_errors(fit: Fit, rows: Rows, span: Span) -> Array:
    """The error of each column of the scores, if the landmarks' share of K were all of it."""
    assert fit.scores is not None
    (points, weights, _), landmarks = rows.whole(), span.blocks.landmarks.points
    engine, centring = fit.engine.in_float64(), rows.everything() if span.blocks.center else None
    products = engine.matmul(landmarks, points, fit.scores * weights[:, None])
    images = engine.matmul(points, landmarks, span.projected(products))
    residuals = residual(images, fit.eigenvalues, fit.scores, centring)
    return np.sqrt(weights @ residuals**2 / fit.eigenvalues)
