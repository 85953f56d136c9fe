"""Shows that an operator has no eigenvalue above a level, or finds a vector that is above it."""

from collections.abc import Callable

import numpy as np

from kcpca._typing import Array

N_STARTS = 12
# The starts' parts along any one vector have a smaller sum of squares once in 70,000 times.
LEAST_SQUARES = 1.0


def vectors_above(
    level: float,
    apply: Callable[[Array], Array],
    order: int,
    most_passes: int,
    rng: np.random.Generator,
    precondition: Callable[[Array], Array] = lambda residuals: residuals,
) -> Array | None:
    """Columns whose Rayleigh quotients are above the level. None if the passes run out.

    Conjugate gradients on (level - operator), from random starts, cannot shrink a start's part
    along an eigenvector above the level without meeting negative curvature. So once the residuals
    are smaller than such a part would be, there is none. `precondition` must shorten no vector.
    """
    residuals = rng.standard_normal((order, N_STARTS))
    directions, previous = np.zeros_like(residuals), np.ones(N_STARTS)
    for _ in range(most_passes):
        steps = precondition(residuals)
        squares = np.einsum("ij,ij->j", residuals, steps)
        if squares.sum() < LEAST_SQUARES:
            return directions[:, :0]
        directions = steps + directions * (squares / previous)
        images = directions - apply(directions) / level
        curvatures = np.einsum("ij,ij->j", directions, images)
        if (curvatures < 0).any():
            return directions[:, curvatures < 0]
        residuals = residuals - images * (squares / (curvatures + 1e-300))
        previous = squares + 1e-300
    return None
