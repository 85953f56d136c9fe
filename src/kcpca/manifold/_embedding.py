"""What the nonlinear embeddings share: the training rows' result is kept, as `embedding_`."""

from typing import Any

from numpy.typing import ArrayLike

from kcpca._base.estimator import Transformer
from kcpca._typing import Array


class Embedding(Transformer):
    embedding_: Array
    fit: Any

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

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]
