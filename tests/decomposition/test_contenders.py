"""The bound on the exact eigenvalues, against LAPACK's."""

import numpy as np
import pytest
from scipy.linalg import eigh, null_space

from kcpca._kpca.contenders import Contenders
from kcpca._rows import Sample

ORDER, COUNT = 60, 6


def contenders_of(K, units, with_kernel):
    """Every row is a probe, so nothing is left to chance."""
    values = np.einsum("ij,ij->j", units, K @ units)
    scores = units * np.sqrt(values)
    residuals = K @ scores / values - scores
    rows = Sample(np.arange(ORDER), np.ones(ORDER), np.ones(ORDER))
    apply = K.__matmul__ if with_kernel else None
    return Contenders.measured(values, 0, rows, scores, residuals, apply)


def leaning(seed, next_largest):
    """Close eigenvalues, and directions that all lean toward one other eigenvector."""
    rng = np.random.default_rng(seed)
    values = np.r_[1 + 0.02 * rng.random(COUNT), next_largest, 0.05 * rng.random(ORDER - COUNT - 1)]
    units = np.eye(ORDER, COUNT) + 0.002 * rng.normal(size=(ORDER, COUNT))
    units[COUNT] += 0.1
    return np.diag(values), np.linalg.qr(units)[0]


@pytest.mark.parametrize("with_kernel", [False, True])
@pytest.mark.parametrize("next_largest", [0.05, 0.7])
@pytest.mark.parametrize("seed", range(5))
def test_residuals_on_the_same_rows_add_up(seed, next_largest, with_kernel):
    K, units = leaning(seed, next_largest)
    contenders, others = contenders_of(K, units, with_kernel), null_space(units.T)
    level = max(0.7, eigh(others.T @ K @ others, eigvals_only=True)[-1])
    # The bound holds wherever it stays within what is allowed, so it cannot stay within this.
    too_low = np.full(COUNT, K.max() - 1e-4)
    assert (contenders.values + contenders.rises(too_low, level))[0] > too_low[0]


def test_residuals_of_little_variance_count_for_less():
    K, units = leaning(0, 0.05)
    plain, measured = (contenders_of(K, units, with_kernel) for with_kernel in (False, True))
    allowed = 1.1 * plain.values
    assert measured.rises(allowed, 0.7).max() < plain.rises(allowed, 0.7).max() / 2
    assert measured.highest_level(allowed, 0) > plain.highest_level(allowed, 0)


def test_a_lean_toward_a_far_larger_component_costs_little():
    K = np.diag(np.r_[1000, 1, np.full(ORDER - 2, 0.3)])
    units = np.eye(ORDER, 2)
    units[:2] = np.array([[1, 1e-3], [-1e-3, 1]]) / np.hypot(1, 1e-3)
    contenders = contenders_of(K, units, with_kernel=True)
    highest = contenders.values + contenders.rises(1.05 * contenders.values, 0.7)
    np.testing.assert_allclose(highest, [1000, 1], rtol=1e-4)
