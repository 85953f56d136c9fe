"""What the estimators with plain components share."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from kcpca._base.estimator import Transformer
from kcpca._engine import Engine, Kernel, sparse_features
from kcpca._rows import map_rows
from kcpca._rows.conditioning import central_row
from kcpca._typing import Array, Points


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
        self._refuse_to_gather(X)
        model = self._snapshot()
        points = model._check_rows(X, in_parts=True)
        project = partial(_project, model.mean_, model.components_.T, model._n_jobs())
        return map_rows(points, project, points.dtype, len(model.components_))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def _project(mean: Array, axes: Array, n_jobs: int | None, points: Points) -> Array:
    if not isinstance(points, np.ndarray):  # only columns that are never zero can be far out
        origin = central_row(points[:64])
        rows = sparse_features(Kernel("linear", origin=origin), points)
        return (rows @ axes - (mean - origin) @ axes).astype(points.dtype, copy=False)
    return Engine(Kernel("linear"), n_jobs=n_jobs).dot(points, axes, origin=mean)
