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
from kcpca._kpca.fit import Fit
from kcpca._kpca.power_step import PowerStep
from kcpca._kpca.probing import noise_excess
from kcpca._kpca.regression import regress
from kcpca._kpca.subspace import CONTENDING, Subspace
from kcpca._kpca.witnesses import Witnesses
from kcpca._typing import Array

REGRESSION_ROWS, SPARE_ROWS = 5, 400  # for each landmark, and besides
OPTIMISM = 1.2  # of a forecast, as measured
RIDGE = 3e-3  # of the last component's variance
ANCHOR_SHARE = 0.02  # of its weight, with which a landmark joins the regression
NOISY_COLUMNS = 12  # on which the witnesses' noise is measured


class Refined(NamedTuple):
    directions: Directions
    forecast: Fit  # of the fit that they will give, once they have met all the rows
    drift: float  # the error that they have besides, from having met only a sample
    n_taken: int  # of the witnesses
    n_witnesses: float  # that make the noise in E's share small


def galerkin(step: PowerStep, tol: float, n_witnesses: float, rng: np.random.Generator) -> Refined:
    subspace, floor = step.subspace, step.span.blocks.floor
    to_unit, images, variances = step.within_span()

    # E's share, for the directions that matter.
    count = min(step.scores.n_components, len(variances))
    last = variances[:count][-1:].sum()
    width = int(np.count_nonzero(variances >= CONTENDING * last))
    witnesses = subspace.witnesses(max(n_witnesses, 2 * _regression_rows(len(images))))
    unit_scores = witnesses.scores @ to_unit
    share = _share_beyond(step, witnesses, unit_scores[:, :width], RIDGE * last, rng)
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
    drift = _sampling_noise(subspace, witnesses, unit_scores, variances, count)
    drift += ((share.fitted_noise @ in_r)[:count]).sum()
    n_witnesses = len(unit_scores) * noise_excess(noise, values, tol)
    return Refined(
        directions, forecast, math.sqrt(drift / (values.sum() or 1)), len(unit_scores), n_witnesses
    )


class Share(NamedTuple):
    """E U as coefficients of the landmarks, and some sums of squares for each of its columns."""

    coefficients: Array
    left: Array  # that the coefficients will leave of it
    noise: Array  # from taking it on witnesses
    fitted_noise: Array  # the part of that which got into the coefficients


def _regression_rows(size: int) -> int:
    return REGRESSION_ROWS * size + SPARE_ROWS


def _share_beyond(
    step: PowerStep, witnesses: Witnesses, scores: Array, ridge: float, rng: np.random.Generator
) -> Share:
    blocks, width = step.span.blocks, scores.shape[1]
    size = len(blocks.mean)
    if not width:
        return Share(np.empty((size, 0)), *np.empty((3, 0)))
    probes = witnesses.probes(_regression_rows(size), step.subspace.n_contenders, rng)
    noisy = np.unique(np.linspace(0, width - 1, NOISY_COLUMNS).round().astype(int))
    targets = witnesses.beyond(step.span, scores, noisy, probes, rng)
    points, (_, weights, chances) = witnesses.points[probes.places], probes.sample
    means = blocks.center * weights @ targets / weights.sum()
    targets -= means
    # E is zero at the landmarks. Without that, rare rows that no probe has met could get any score.
    coefficients, left = regress(
        witnesses.engine,
        blocks.landmarks,
        stack([points, blocks.landmarks.points]),
        np.append(weights, ANCHOR_SHARE * blocks.landmarks.weights),
        np.vstack([targets, np.tile(-means, (size, 1))]),
        ridge,
        blocks.center,
    )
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
) -> float:
    """In |R|^2, if the rows are a sample: it mixes the spare directions into the components."""
    if subspace.row_chances is None:
        return 0.0
    indices, weights, _ = witnesses.sample
    chances, squares = np.minimum(subspace.row_chances[indices], 1), np.square(unit_scores)
    spare = squares[:, count:] @ (variances[count:] ** 2)
    own = squares[:, :count] @ (1 / variances[:count])
    return float((weights * subspace.rows.weights()[indices] * (1 - chances)) @ (spare * own))
