"""From a power step to better directions: more from each landmark.

Write K = K_XL K_LL^-1 K_LX + E, for the rows X and the landmarks L. A power step applies the first
term to the scores exactly. E is small, so witnesses suffice for its share, and a regression on the
columns of K_XL writes that share on the landmarks too.
"""

import math
from typing import NamedTuple

import numpy as np

from kcpca._eigen import all_eigenpairs
from kcpca._engine import precision, stack
from kcpca._kpca.contenders import Contenders
from kcpca._kpca.expansion import Directions
from kcpca._kpca.fit import Fit, residual
from kcpca._kpca.power_step import PowerStep
from kcpca._kpca.probing import NOISY_COLUMNS, noise_excess
from kcpca._kpca.regression import regress
from kcpca._kpca.subspace import CONTENDING, Subspace
from kcpca._kpca.witnesses import Witnesses
from kcpca._typing import Array

REGRESSION_ROWS, SPARE_ROWS = 5, 400  # for each landmark, and besides
OPTIMISM = 1.2  # of a forecast, as measured
RIDGE = 3e-3  # of the last component's variance
ANCHOR_SHARE = 0.01  # of a landmark's weight, with which its own row joins the regression
GLIMPSED_WITNESSES = 320
COLUMN_DRIFT = 0.08  # by which one column's drift counts, for its eigenvalue's sake


class Refined(NamedTuple):
    directions: Directions
    forecast: Fit  # of the fit that they will give, once they have met all the rows
    drift: float  # the error that they have besides, from having met only a sample
    n_taken: int  # of the witnesses
    n_witnesses: float  # that make the noise in E's share small


def galerkin(
    step: PowerStep, tol: float, n_witnesses: float, rng: np.random.Generator, corrects: bool = True
) -> Refined:
    """If it corrects nothing, a few witnesses only show how large E's share is."""
    subspace, floor = step.subspace, step.span.blocks.floor
    to_unit, images, variances = step.within_span()

    # E's share, for the directions that matter.
    count = min(step.scores.n_components, len(variances))
    last = variances[:count][-1:].sum()
    width = int(np.count_nonzero(variances >= CONTENDING * last))
    least = 2 * _regression_rows(len(images)) if corrects else GLIMPSED_WITNESSES
    witnesses = subspace.witnesses(max(n_witnesses, least))
    unit_scores = witnesses.scores @ to_unit
    if corrects and width:
        share = _share_beyond(step, witnesses, unit_scores[:, :width], RIDGE * last, rng)
    else:
        share = _share_left(step, witnesses, unit_scores[:, :width], rng)
    images[:, :width] += share.coefficients

    # With Y = K U, the matrix K is close to Y (U'Y)^-1 Y'.
    squares, added = np.diag(variances), (step.products @ to_unit).T @ share.coefficients
    squares[:, :width] += added
    squares[:width, :width] -= (added[:width] - added[:width].T) / 2
    values, turn = all_eigenpairs(squares).above(floor)
    coefficients, old = images @ (turn / np.sqrt(values)), subspace.directions.expansion
    expansion = old._replace(coefficients=coefficients, offset=step.means @ coefficients)
    directions = Directions(expansion, values)

    in_r = turn[:width, :width] ** 2 / values[:width]  # from squares in Y to squares in R
    forecast = _forecast(subspace, directions, OPTIMISM**2 * share.left @ in_r, floor)
    forecast = forecast.first(min(count, int((values > forecast.floor).sum())))
    count, values = len(forecast.eigenvalues), forecast.eigenvalues
    noise = (share.noise @ in_r)[:count]
    drifts = _sampling_noise(subspace, witnesses, unit_scores, variances, count)
    overall = (drifts + (share.fitted_noise @ in_r)[:count]).sum() / (values.sum() or 1)
    drift = math.sqrt(max(overall, COLUMN_DRIFT**2 * (drifts / values).max(initial=0)))
    n_witnesses = len(unit_scores) * noise_excess(noise, values, tol)
    return Refined(directions, forecast, drift, len(unit_scores), n_witnesses)


class Share(NamedTuple):
    """E U as coefficients of the landmarks, and some sums of squares for each of its columns."""

    coefficients: Array
    left: Array  # that the coefficients will leave of it
    noise: Array  # from taking it on witnesses
    fitted_noise: Array  # the part of that which got into the coefficients


def _regression_rows(size: int) -> int:
    return REGRESSION_ROWS * size + SPARE_ROWS


def _share_left(
    step: PowerStep, witnesses: Witnesses, scores: Array, rng: np.random.Generator
) -> Share:
    """Without coefficients, so that all of it is left. Its noise counts as part of it."""
    blocks, width = step.span.blocks, scores.shape[1]
    left = np.zeros(width)
    if width:
        probes = witnesses.probes(GLIMPSED_WITNESSES // 4, step.subspace.n_contenders, rng)
        targets = witnesses.beyond(step.span, scores, 1, np.arange(0), probes, rng)
        centring = probes.sample if blocks.center else None
        left = probes.sample.weights @ residual(targets, np.ones(width), 0, centring) ** 2
    return Share(np.zeros((len(blocks.mean), width)), left, *np.zeros((2, width)))


def _share_beyond(
    step: PowerStep, witnesses: Witnesses, scores: Array, ridge: float, rng: np.random.Generator
) -> Share:
    blocks, width = step.span.blocks, scores.shape[1]
    size = len(blocks.mean)
    probes = witnesses.probes(_regression_rows(size), step.subspace.n_contenders, rng)
    noisy = np.unique(np.linspace(0, width - 1, NOISY_COLUMNS).round().astype(int))
    targets = witnesses.beyond(step.span, scores, 1, noisy, probes, rng)
    points, (_, weights, chances) = witnesses.points[probes.places], probes.sample
    means = blocks.center * weights @ targets / weights.sum()
    targets -= means
    # Each landmark's own row is an anchor, or rare rows that no probe has met could get any score.
    # Before centring, E is zero at those that the landmark has not moved from.
    engine, landmarks = witnesses.engine, blocks.landmarks
    anchors, pulls = landmarks.origins, ANCHOR_SHARE * landmarks.weights
    aims = -np.outer(landmarks.have_stayed(), means)
    both = stack([points, anchors]), np.append(weights, pulls), np.vstack([targets, aims])
    coefficients, left = regress(engine, landmarks, *both, ridge, blocks.center)
    held = engine.matmul(anchors, landmarks.points, coefficients)
    held -= aims + blocks.center * blocks.mean @ held
    left = np.maximum(left - pulls @ held**2, left / 4)
    noise, left_noise = (
        left[:width] * np.interp(np.arange(width), noisy, squares / (left[noisy] + 1e-300))
        for squares in (weights @ targets[:, width:] ** 2, left[width:])
    )
    if witnesses.engine.kernel.is_indefinite:  # E holds its negative part, which is not small
        coefficients[:] = 0
    # Other rows are fitted less well than these, as generalised cross-validation has it.
    overfit = np.mean(1 - chances) * min(size / len(weights), 0.5)
    signal = np.maximum(left[:width] - left_noise, left[:width] / 5) / (1 - overfit) ** 2
    return Share(coefficients[:, :width], signal, noise, np.maximum(noise - left_noise, 0))


def _forecast(subspace: Subspace, directions: Directions, squares: Array, floor: float) -> Fit:
    """With those squares in R for the contenders, and the margins that a measurement would add."""
    (expansion, variances), width = directions, len(squares)
    values, total = variances[:width], subspace.total_variance
    floor = max(floor, precision.zero_level(values[:1].sum(), subspace.rows.points.dtype))
    lengths = np.sqrt(squares * values)
    rest = min(total - values.sum(), variances[: width + 1][-1:].sum())
    fit = Fit(subspace.engine, expansion, values, total, floor, squares[None], np.ones(1), None)
    tilts, residuals = np.diag(lengths / 4), np.diag(np.square(1.15 * lengths))
    energies = None if subspace.engine.kernel.is_indefinite else rest * residuals
    return fit._replace(contenders=Contenders(values, tilts, residuals, energies, rest))


def _sampling_noise(
    subspace: Subspace, witnesses: Witnesses, unit_scores: Array, variances: Array, count: int
) -> Array:
    """In the squares of R, if the rows are a sample: it mixes spare directions into components."""
    if subspace.row_chances is None:
        return np.zeros(count)
    indices, weights, _ = witnesses.sample
    chances, squares = np.minimum(subspace.row_chances[indices], 1), np.square(unit_scores)
    spare = squares[:, count:] @ (variances[count:] ** 2)
    noise = weights * subspace.rows.weights()[indices] * (1 - chances) * spare
    return noise @ squares[:, :count] / variances[:count]
