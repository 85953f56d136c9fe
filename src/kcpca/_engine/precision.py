"""Every decision to work in float32, and the levels below which a result is only rounding.

Work runs in float32 only where its rounding is far below what was asked for.
"""

from typing import Any

import numpy as np

from kcpca._engine.kernel import Kernel
from kcpca._typing import Array, Points

FLOAT32_EPS = float(np.finfo(np.float32).eps)
FLOAT32_NOISE, FLOAT64_NOISE = 5e-8, 1e-15  # of a product, relative to the uncentred matrix


def rounding_floor(kernel: Kernel, points: Points, magnitude: float) -> float:
    """For the eigenvalues of a kernel matrix of that size. Others may have made it in float32."""
    is_ours = kernel.name not in ("precomputed", "callable")
    return 4 * float(np.finfo(np.float64 if is_ours else points.dtype).eps) * magnitude


def zero_level(largest: float, dtype: np.dtype[Any]) -> float:
    """Eigenvalues up to this count as zero, as in scikit-learn."""
    return float(largest) * (2e-7 if dtype == np.float32 else 1e-12)


def value_tolerance(float32: bool) -> float:
    """What a short cut may add to the error of a kernel value, within the manual's bound."""
    return 1e-6 if float32 else 5e-13


def whitening_floor(largest_value: float, dtype: np.dtype[Any]) -> float:
    """For the eigenvalues of a kernel matrix, whose inverse root will multiply such values."""
    return float(largest_value) * (1e-6 if dtype == np.float32 else 1e-12)


def float32_as_given(*arrays: Points) -> bool:
    """For results that are exact but for rounding: only the user's own data may make it coarse."""
    return all(array.dtype == np.float32 for array in arrays)


def float32_for_distances(pilot_gram: Array) -> bool:
    """Whether it tells ordinary rows apart."""
    return _resolves(np.abs(pilot_gram).mean(), 1e-4 * _variance(pilot_gram))


def float32_beside_outliers(kernel: Kernel, pilot_gram: Array, largest_diagonal: float) -> bool:
    """Whether it still does beside the largest row. Without its constant, a kernel hides that."""
    is_shown = not (kernel.drop_constant or kernel.drop_limit)
    return is_shown and _resolves(largest_diagonal, 1e-3 * _variance(pilot_gram))


def float32_for_landmarks(
    kernel: Kernel, rows: Points, magnitude: float, smallest: float, tol: float | None
) -> bool:
    """For passes that find an eigenvalue as small as that, to `tol` or else unrefined."""
    may_be_exact = tol is None or kernel.drop_constant
    is_allowed = not may_be_exact or float32_as_given(rows)
    return is_allowed and _resolves(magnitude, (tol or 1e-2) * smallest / 10)


def float32_for_krylov(magnitude: float, smallest: float, tol: float) -> bool:
    """For all the passes of the exact solver."""
    return tol > 1e-6 and _resolves(magnitude, tol * smallest)


def float32_for_corrections(magnitude: float, smallest: float) -> bool:
    """For those that only bring its vectors close, or correct them."""
    return _resolves(magnitude, 1e-2 * smallest)


def float32_for_exact_model(rows: Points, magnitude: float, smallest: float) -> bool:
    """For an exact model of float32 rows, which needs only float32's accuracy."""
    return float32_as_given(rows) and _resolves(magnitude, 1e-4 * smallest)


def float64_for_scores(magnitude: float, smallest: float) -> bool:
    """For scores that are not made orthogonal afterwards: the error magnifies their rounding."""
    return smallest > 1e-6 * magnitude


def float32_for_preimages(kernel: Kernel, coefficients: Array) -> bool:
    """Small coefficients do not cancel, and then the rounding is far below the last step."""
    is_bounded = kernel.name == "rbf" and not kernel.drop_constant
    return is_bounded and bool(np.einsum("ij,ij->j", coefficients, coefficients).max() < 10)


def float32_for_affinities(degrees: Array) -> bool:
    """For the rough passes over a graph, which need only be in range."""
    return bool(degrees.min() > 1e-20 and degrees.max() < 1e20)


def float32_for_screening(squared_distances: Array, errors: Array) -> bool:
    """For neighbours, unless errors that large would let many pairs through."""
    return bool(((squared_distances > 0) & (squared_distances < errors)).mean() < 0.01)


def float32_for_filtering(cutoff: float) -> bool:
    """For a correction to eigenvectors, below that share of the largest eigenvalue."""
    return cutoff > 300 * FLOAT32_EPS


def _resolves(magnitude: float, resolution: float) -> bool:
    return bool(1e-15 < magnitude < 1e20 and magnitude * FLOAT32_EPS <= resolution)


def _variance(gram: Array) -> float:
    return gram.diagonal().mean() - gram.mean()
