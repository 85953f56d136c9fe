"""K Z at a few rows, without a pass: the landmarks' share exactly, and the rest from witnesses."""

import math

import numpy as np

from kcpca._kpca.power_step import PowerStep
from kcpca._kpca.rayleigh_ritz import Probed
from kcpca._kpca.witnesses import Witnesses
from kcpca._typing import Array

NOISY_COLUMNS = 12  # on which the witnesses' noise is measured
MOST_NOISE = 0.4  # of what the residual may be


def noise_excess(noise: Array, variances: Array, tol: float) -> float:
    """How many times more witnesses would make this noise small. It is in the squares of R."""
    overall, by_column = noise.sum() / (variances.sum() or 1), (noise / variances).max(initial=0)
    return float(min(max(overall / tol**2, 2 * by_column / tol) / MOST_NOISE**2, 1e3))


def probed(step: PowerStep, tol: float, size: float, rng: np.random.Generator) -> Probed:
    """For the contenders, from at least that many witnesses."""
    subspace, span, count = step.subspace, step.span, step.scores.n_components
    width, size = max(count, subspace.n_contenders), max(size, subspace.fewest_witnesses())
    squares = np.maximum(subspace.directions.variances[:width], span.blocks.floor)
    variances, n_before = squares[:count], 0
    n_copies = math.ceil(NOISY_COLUMNS / max(count, 1))  # one alone can be small by chance
    noisy = np.tile(np.arange(count), n_copies)
    landmarks, within = span.blocks.landmarks.points, span.projected(step.products[:, :width])
    while True:
        witnesses = subspace.witnesses(size)
        nystrom = subspace.engine.matmul(witnesses.points, landmarks, within)
        misfits = _misfits(step, witnesses, nystrom[:, :count], variances)
        probes = witnesses.probes(subspace.n_probes, subspace.n_contenders, rng, misfits)
        beyond = witnesses.beyond(span, witnesses.scores[:, :width], squares, noisy, probes, rng)
        weights, flipped = probes.sample.weights, beyond[:, width:] / squares[noisy]
        flipped -= span.blocks.center * weights @ flipped / weights.sum()
        noise = (weights @ flipped**2).reshape(n_copies, count).mean(axis=0)
        excess, n_taken = noise_excess(noise, variances, tol), len(witnesses.scores)
        if excess <= 1.5 or n_taken <= n_before or n_taken >= subspace.n_candidates:
            break
        size, n_before = size * excess, n_taken
    points, scores = witnesses.points[probes.places], witnesses.scores[probes.places, :width]
    images = beyond[:, :width] + nystrom[probes.places]
    return Probed(probes.sample, scores, images, noise.sum(), points, beyond[:, :count])


def _misfits(step: PowerStep, witnesses: Witnesses, nystrom: Array, variances: Array) -> Array:
    """Each witness's square of R without the share beyond the landmarks, which should cancel it."""
    count, weights = len(variances), witnesses.sample.weights
    differences = nystrom - witnesses.scores[:, :count] @ step.scores.squares[:count, :count]
    differences -= step.span.blocks.center * weights @ differences / weights.sum()
    return np.square(differences / variances).sum(axis=1)
