"""The CCIPCA estimator."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr

from kcpca import _checks
from kcpca._base.linear_map import LinearMap
from kcpca._eigen import signs
from kcpca._engine import Progress, as_dense
from kcpca._parallel.turns import writing
from kcpca._rows import Chunks, each_chunk, map_rows, open_rows
from kcpca._typing import Array, Matrix, Points
from kcpca.decomposition._ccipca_update import update

DENSIFIED_VALUES = 1 << 17


class CCIPCA(LinearMap):
    """Candid covariance-free incremental PCA (Weng, Zhang and Hwang, 2003).

    Each row updates the components in turn, in time and memory proportional to
    ``n_components * n_features``. The result approaches PCA's as rows go by, provided that they
    come in no particular order. It does not depend on how they are split into batches.

    Parameters
    ----------
    n_components : int, default=2
        At most the number of columns.
    amnesia : float, default=2.0
        How much more a new row counts than in a plain average. From 2 to 4 forgets the first, poor
        estimates in good time.
    verbose : bool, default=False
        Whether to draw a progress bar on stderr.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal. Those that the rows have not yet shown are zeros.
    explained_variance_ : ndarray of shape (n_components,)
        The method's own estimates, which need not be in order until they settle.
    explained_variance_ratio_ : ndarray of shape (n_components,)
    mean_ : ndarray of shape (n_features,)
    n_samples_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> import numpy as np
    >>> from kcpca.decomposition import CCIPCA
    >>> rng, model = np.random.default_rng(0), CCIPCA(n_components=1)
    >>> for _ in range(100):
    ...     model = model.partial_fit(rng.normal(size=(100, 3)) * [1, 5, 1])
    >>> abs(model.components_).round(1)
    array([[0., 1., 0.]])
    """

    _saved_as: ClassVar = {"_directions": "directions", "_squares": "squares"}

    def __init__(
        self, n_components: int = 2, *, amnesia: float = 2.0, verbose: bool = False
    ) -> None:
        self.n_components = n_components
        self.amnesia = amnesia
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Start again, and go through the rows once.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        count = _checks.check_count(self.n_components, "n_components")
        with self._fitting_rows(X, self._open) as (points, _, progress):
            n_features = points.shape[1]
            if count > n_features:
                raise ValueError(f"n_components={count} must be at most n_features={n_features}.")
            self.mean_, self.explained_variance_ = np.zeros(n_features), np.zeros(count)
            self._directions = np.zeros((count, n_features))
            self._squares, self.n_samples_seen_ = 0.0, 0
            self._learn(points, progress)
        return self

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Go on with more rows, however few. A batch that is refused changes nothing.

        Parameters
        ----------
        X, y
            As for :meth:`fit`.

        Returns
        -------
        self
        """
        with writing(self):
            if "_directions" not in self.__dict__:
                return self.fit(X)
            if self.n_components != len(self._directions):
                raise ValueError(
                    f"n_components was {len(self._directions)} in earlier batches. Call fit."
                )
            points = self._check_rows(X, self._open)
            with Progress.shown(self.verbose) as progress:
                self._learn(points, progress)
        return self

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Go back to rows: ``X @ components_ + mean_``.

        Parameters
        ----------
        X : array-like of shape (n_new, n_components)

        Returns
        -------
        ndarray of shape (n_new, n_features)
        """
        model = self._snapshot()
        model._check_fitted()
        count = len(model.components_)
        scores = open_rows(X, None) if _checks.is_dask(X) else _checks.check_scores(X, count)
        _checks.check_score_width(scores.shape[1], count)
        # With the mean as one more component, the result is written once.
        rebuild = partial(_rebuilt_rows, np.vstack([model.components_, model.mean_]))
        return map_rows(scores, rebuild, scores.dtype, len(model.mean_))

    def _learn(self, points: Matrix | Chunks, progress: Progress) -> None:
        amnesia = _checks.check_number(self.amnesia, "amnesia", 0)
        mean = self.mean_.copy()
        directions = self._directions.copy()
        variances = self.explained_variance_.copy()
        n_seen, squares = self.n_samples_seen_, self._squares
        progress.start("updating", np.nan_to_num(points.shape[0] * points.shape[1]))
        largest = 0.0
        for rows in _dense_blocks(points):
            largest = max(largest, 0 if self.n_samples_seen_ else _checks.largest_entry(rows))
            squares += update(rows, mean, directions, variances, n_seen, amnesia)
            n_seen += len(rows)
            progress.advance(rows.size)
        _checks.check_scale(np.array(largest))
        if not np.isfinite(squares + variances.sum()):
            raise ValueError("The variance of X overflows. Scale X down.")

        n_shown = np.count_nonzero(variances)
        axes = np.zeros(directions.shape[::-1])
        axes[:, :n_shown] = qr(directions[:n_shown].T, mode="economic", check_finite=False)[0]
        self.__dict__.update(
            mean_=mean,
            _directions=directions,
            _squares=squares,
            n_samples_seen_=n_seen,
            components_=(axes * signs(axes)).T.copy(),
            explained_variance_=variances,
            explained_variance_ratio_=variances * (n_seen - 1) / (squares or 1),
        )


def _rebuilt_rows(components_and_mean: Array, scores: Points) -> Array:
    padded = np.ones((scores.shape[0], scores.shape[1] + 1))
    padded[:, :-1] = as_dense(scores)
    return (padded @ components_and_mean).astype(scores.dtype, copy=False)


def _dense_blocks(points: Matrix | Chunks) -> Iterator[Array]:
    step = 1 + DENSIFIED_VALUES // points.shape[1]
    for part, _ in each_chunk(points):
        for first in range(0, part.shape[0], step):
            rows = part[first : first + step]
            yield np.ascontiguousarray(as_dense(rows), np.float64)
