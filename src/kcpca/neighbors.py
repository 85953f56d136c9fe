"""The neighbour search as a transformer, for other libraries' pipelines."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils import Tags

from kcpca import _checks
from kcpca._base.estimator import Transformer
from kcpca._checks.narrowing import with_short_indices
from kcpca._engine import Progress, own_copy
from kcpca._neighbours import ALGORITHMS, Index, Nearest, check_metric, graph_of
from kcpca._typing import Array

__all__ = ["KNeighborsTransformer"]

MODES = ("distance", "connectivity")


class KNeighborsTransformer(Transformer):
    """Turns rows into the sparse graph of their nearest training rows.

    A drop-in for :class:`sklearn.neighbors.KNeighborsTransformer`, whose search can be approximate.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds its length, or 1.
    n_neighbors : int, default=5
        A training row is its own first neighbour. With ``mode="distance"``, each row gets one more.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Accepted for compatibility, as is `leaf_size`. The search is chosen from the rows.
    leaf_size : int, default=30
    metric : str or callable, default="minkowski"
        As in :func:`kcpca.pairwise.kneighbors`. With "precomputed", X holds distances.
    p : float, default=2
        Of the Minkowski metric.
    metric_params : dict, default=None
    n_jobs : int, default=None
        Threads. None takes all that the process is allowed.
    recall : float, default=None
        The least share of the true neighbours to find, as in :func:`kcpca.pairwise.kneighbors`.
        None is exact. Each call measures its own rows.
    verbose : bool, default=False
        Whether fitting draws a progress bar on stderr.

    Attributes
    ----------
    recall_ : float
        The share of the training rows' true neighbours that was found, as measured; 1 for an exact
        search. To measure it, `fit` searches those rows, so `fit_transform` costs no more.
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from kcpca.neighbors import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0.0], [1.0], [5.0]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    """

    _saved_as: ClassVar = {"_index": "index"}

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Keep the training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For precomputed distances, of shape (n_samples, n_samples).
        y : ignored

        Returns
        -------
        self
        """
        self._fit(X, searches=self.recall is not None)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> Any:
        """Keep the training rows, and give their graph.

        Parameters
        ----------
        X, y
            As for :meth:`fit`.

        Returns
        -------
        sparse matrix of shape (n_samples, n_samples)
            In CSR form, with each row's edges in order of distance, and the diagonal stored.
        """
        return self._fit(X, searches=True)

    def transform(self, X: ArrayLike) -> Any:
        """Link rows to their nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)

        Returns
        -------
        sparse matrix of shape (n_new, n_samples)
            In CSR form, with each row's edges in order of distance.
        """
        return self.kneighbors_graph(X, self._n_edges(), self.mode)

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Array | tuple[Array, Array]:
        """Find the nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features), default=None
            None takes the training rows, and leaves each out of its own neighbours.
        n_neighbors : int, default=None
            None is the model's.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_new, n_neighbors)
            Only if asked for.
        indices : ndarray of shape (n_new, n_neighbors)
        """
        distances, indices, _ = self._nearest(X, n_neighbors)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Give the result of :meth:`kneighbors` as a graph.

        Parameters
        ----------
        X, n_neighbors
            As for :meth:`kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"

        Returns
        -------
        sparse matrix of shape (n_new, n_samples)
        """
        mode = _checks.check_word(mode, "mode", MODES)
        return self._as_graph(self._nearest(X, n_neighbors), mode)

    def _fit(self, X: ArrayLike, searches: bool) -> Any:
        _checks.check_word(self.algorithm, "algorithm", ALGORITHMS)
        _checks.check_count(self.leaf_size, "leaf_size")
        p = self.p if self.p in (None, np.inf) else _checks.check_number(self.p, "p", 0, True)
        metric, params = check_metric(self.metric, self.metric_params, p)
        count, recall = self._n_edges(), _checks.check_recall(self.recall)
        with self._fitting_rows(X, _checks.check_points) as (points, n_jobs, progress):
            if metric == "precomputed":
                _checks.check_square(points, "distances")
            self._index = Index(own_copy(points), metric, params, recall)
            self.effective_metric_, self.effective_metric_params_ = self._index.effective_metric()
            self.n_samples_fit_, self.recall_ = points.shape[0], 1.0
            if not searches:
                return None
            nearest = _with_own_rows(self._index, count, n_jobs, progress)
            self.recall_ = nearest.recall
            return self._as_graph(nearest, self.mode)

    def _n_edges(self) -> int:
        mode = _checks.check_word(self.mode, "mode", MODES)
        return _checks.check_count(self.n_neighbors, "n_neighbors") + (mode == "distance")

    def _nearest(self, X: ArrayLike | None, n_neighbors: int | None) -> Nearest:
        self._check_fitted()
        points = None if X is None else self._check_rows(X, _checks.check_points)
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        return self._index.nearest(
            points, _checks.check_count(count, "n_neighbors"), self._n_jobs()
        )

    def _as_graph(self, nearest: Nearest, mode: str) -> Any:
        values = nearest.distances if mode == "distance" else np.ones(nearest.indices.shape)
        graph = with_short_indices(graph_of(values, nearest.indices, self.n_samples_fit_))
        is_array = get_config()["sparse_interface"] == "sparray"
        return graph if is_array else scipy.sparse.csr_matrix(graph)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


def _with_own_rows(index: Index, count: int, n_jobs: int | None, progress: Progress) -> Nearest:
    """Each row first, even among its equals, and then its nearest others."""
    n_rows = index.points.shape[0]
    if index.metric == "precomputed" or count > n_rows:
        return index.nearest(index.points, count, n_jobs, progress)
    distances, indices = np.zeros((n_rows, count)), np.empty((n_rows, count), np.intp)
    indices[:, 0], recall = np.arange(n_rows), 1.0
    if count > 1:
        distances[:, 1:], indices[:, 1:], recall = index.nearest(None, count - 1, n_jobs, progress)
    return Nearest(distances, indices, recall)
