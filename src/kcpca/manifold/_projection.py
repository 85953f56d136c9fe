"""What LPP, NPE and LDE share: one generalised eigenproblem."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcpca import _checks
from kcpca._base.linear_map import LinearMap
from kcpca._graph.projection import RowSpace
from kcpca._graph.weights import WEIGHTS, Weighting
from kcpca._typing import Array, Matrix, Sparse


class Projection(LinearMap):
    n_components: int
    _fit: Callable[..., None]

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the projection.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        with self._fitting_rows(X, _checks.check_points) as (points, n_jobs, progress):
            self._fit(self._checked_size(points), n_jobs, progress)
        return self

    def _checked_size(self, points: Matrix) -> Matrix:
        _checks.check_count(self.n_components, "n_components")
        _checks.check_graph_rows(_checks.check_scale(points))
        _checks.check_memory(
            56 * min(points.shape) ** 2,
            f"A projection of rows of shape {points.shape}",
            "Reduce the columns first, for example with KernelPCA.",
        )
        return points

    def _solve(
        self, points: Matrix, weights: Array, A: Sparse, B: Sparse, largest: bool = False
    ) -> None:
        """X' A X a = lambda X' B X a, for the rows X about their weighted mean."""
        space = RowSpace(points, weights, self._n_jobs())
        self.eigenvalues_, axes = space.solve(A, B, self.n_components, largest)
        self.components_, self.mean_ = axes.T, space.mean
        if points.dtype == np.float32:
            reach = np.abs(self.components_).sum(axis=1).max() * _checks.largest_entry(points)
            if 2 * reach > np.finfo(np.float32).max:
                raise ValueError(
                    "The affinities are so small that the projection is beyond float32's range. "
                    "Lower gamma, or pass float64 rows."
                )


def check_weighting(weight: Any, gamma: Any) -> Weighting:
    name = _checks.check_word(weight, "weight", WEIGHTS)
    if isinstance(gamma, str):
        _checks.check_word(gamma, "gamma", ("auto",), " or a number")
        return Weighting(name)
    return Weighting(name, _checks.check_number(gamma, "gamma", 0))


def refuse_empty(affinity: Sparse, way_out: str) -> None:
    if not affinity.data.any():
        raise ValueError(f"No two rows have any affinity. {way_out}")
