"""What the estimators with plain components share."""

import numpy as np
from numpy.typing import ArrayLike

from kcpca._base import Transformer
from kcpca._conditioning import central_row
from kcpca._engine import Kernel, sparse_features
from kcpca._typing import Array

BLOCK_VALUES = 1 << 19


class LinearMap(Transformer):
    components_: Array
    mean_: Array

    def transform(self, X: ArrayLike) -> Array:
        """Project rows: ``(X - mean_) @ components_.T``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)

        Returns
        -------
        ndarray of shape (n_new, n_components)
            float32 if X is, and float64 otherwise.
        """
        points, axes = self._check_rows(X), self.components_.T
        if not isinstance(points, np.ndarray):  # only columns that are never zero can be far out
            origin = central_row(points[:64])
            rows = sparse_features(Kernel("linear", origin=origin), points)
            return (rows @ axes - (self.mean_ - origin) @ axes).astype(points.dtype, copy=False)
        scores, step = (
            np.empty((len(points), axes.shape[1]), points.dtype),
            1 + BLOCK_VALUES // len(axes),
        )
        for first in range(0, len(points), step):
            scores[first : first + step] = (points[first : first + step] - self.mean_) @ axes
        return scores

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
