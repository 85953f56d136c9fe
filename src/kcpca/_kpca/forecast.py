"""How many components a share of the variance will take, from the spectra of small samples."""

import math

import numpy as np
from scipy.linalg import eigvalsh

from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._kpca.target import ALL, Target
from kcpca._rows import Pool, Rows
from kcpca._rows.conditioning import Pilot

SAMPLE_SIZES = 256, 512, 1024
DOUBT = 1.5  # by which a forecast must pass the limit


def with_forecast(target: Target, rows: Rows, pilot: Pilot, pool: Pool, center: bool) -> Target:
    """Skips the counts that are sure to be too few, and refuses one that will be too many.

    A sample needs fewer components than all the rows. Its count grows with its size, ever more
    slowly, until it holds all the rows that have variance.
    """
    if target.fraction is None or target.most == ALL or pilot.engine.kernel.is_indefinite:
        return target

    def look_at(size: int) -> tuple[int, int, float]:
        """The sample's size, its count, and the typical chance of the rows that have variance."""
        indices, weights, chances = pool.sample(size)
        matrix = CentredKernelMatrix(pilot, Rows(rows.take(indices), weights), center).dense()
        values = eigvalsh(matrix, check_finite=False)[::-1]
        shares = np.abs(matrix.diagonal()) + 1e-300
        chance = np.quantile(chances, 0.5, weights=shares, method="inverted_cdf")
        return len(indices), target.count_among(values, values.sum()), chance

    sizes, counts, chances = zip(*map(look_at, SAMPLE_SIZES), strict=True)
    doublings = np.maximum(np.diff(np.log2(sizes)), 0.5)
    earlier, growth = np.maximum(np.diff(np.log(counts)) / doublings, 1e-9)
    slowing, n_doublings = min(growth / earlier, 0.95) ** 2, -math.log2(chances[-1])
    forecast = counts[-1] * math.exp(growth * (slowing ** np.arange(1, n_doublings)).sum())
    if forecast > DOUBT * target.most:
        target.refuse_count(f"about {round(min(forecast, target.fraction * rows.n_rows), -2):,.0f}")
    return target._replace(n_components=max(target.n_components, counts[-1]))
