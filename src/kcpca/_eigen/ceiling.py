"""Shows that an operator has no eigenvalue above a level, or finds a vector that is above it."""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from kcpca._typing import Array

RISK = 1 / 70_000  # that the starts have next to nothing along a given vector


def vectors_above(
    level: float,
    apply: Callable[[Array], Array],
    order: int,
    most_passes: int,
    rng: np.random.Generator,
    precondition: Callable[[Array], Array] = lambda residuals: residuals,
    n_starts: int = 12,
) -> Array | None:
    """Columns whose Rayleigh quotients are above the level. None if the passes run out.

    Conjugate gradients on (level - operator), from random starts, cannot shrink a start's part
    along an eigenvector above the level without meeting negative curvature. So once the residuals
    are smaller than such a part would be, there is none. `precondition` must shorten no vector.
    """
    residuals = rng.standard_normal((order, n_starts))
    directions, previous = np.zeros_like(residuals), np.ones(n_starts)
    least = chdtri(n_starts, 1 - RISK)  # the sum of the squares of those parts
    for _ in range(most_passes):
        steps = precondition(residuals)
        squares = np.einsum("ij,ij->j", residuals, steps)
        if squares.max() < least and np.linalg.norm(residuals.T @ steps, 2) < least:
            return directions[:, :0]
        directions = steps + directions * (squares / previous)
        images = directions - apply(directions) / level
        curvatures = np.einsum("ij,ij->j", directions, images)
        if (curvatures < 0).any():
            return directions[:, curvatures < 0]
        residuals = residuals - images * (squares / (curvatures + 1e-300))
        previous = squares + 1e-300
    return None
