"""What the nonlinear embeddings share: the training rows' result is kept, as `embedding_`."""

from collections.abc import Callable
from typing import Self

from numpy.typing import ArrayLike

from kcpca import _checks
from kcpca._base.estimator import Transformer
from kcpca._typing import Array


class Embedding(Transformer):
    embedding_: Array
    _fit: Callable[..., None]
    _transform: Callable[..., Array]

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Embed the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For precomputed distances or affinities, of shape (n_samples, n_samples).
        y : ignored

        Returns
        -------
        self
        """
        with self._fitting_rows(X, _checks.check_points) as (points, n_jobs, progress):
            self._fit(points, n_jobs, progress)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Array:
        """Embed the rows.

        Parameters
        ----------
        X, y
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self.fit(X).embedding_.copy()

    def transform(self, X: ArrayLike) -> Array:
        """Place new rows by their neighbours among the training rows, which keep their places.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)
            For precomputed distances or affinities, those to the training rows.

        Returns
        -------
        ndarray of shape (n_new, n_components)
        """
        return self._transform(self._check_rows(X, _checks.check_points), self._n_jobs())

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]
