"""What the estimators with plain components share."""

from functools import partial

from numpy.typing import ArrayLike

from kcpca._base.estimator import Transformer
from kcpca._engine import central_row, dot, shifted
from kcpca._rows import map_rows
from kcpca._typing import Array, Points, is_dense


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
        points = model._check_rows(X, model._open)
        project = partial(_project, model.mean_, model.components_.T, model._n_jobs())
        return map_rows(points, project, points.dtype, len(model.components_))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def _project(mean: Array, axes: Array, n_jobs: int | None, points: Points) -> Array:
    if not is_dense(points):  # only columns that are never zero can be far out
        origin = central_row(points[:64])
        rows = shifted(points, origin)
        return (rows @ axes - (mean - origin) @ axes).astype(points.dtype, copy=False)
    return dot(points, axes, n_jobs, origin=mean)
