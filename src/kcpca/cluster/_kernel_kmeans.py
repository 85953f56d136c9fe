"""The KernelKMeans estimator."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from kcpca import _checks
from kcpca._base.kernel_estimator import KernelEstimator, check_row_labels, diagonal_of
from kcpca._checks.warning import warn
from kcpca._engine import Engine, Progress, own_copy, precision
from kcpca._rows import Chunks, Rows, is_dask, map_rows, sum_rows
from kcpca._rows.conditioning import condition, for_all_rows
from kcpca._subsets import Clustering, Exemplars, KMeansParams, cluster_all_rows, landmark_kmeans
from kcpca._typing import Array, Gamma, Points, Seed

MOST_EXACT_ROWS = 20_000


class KernelKMeans(ClusterMixin, KernelEstimator):
    """K-means in a kernel's feature space, without the N x N matrix.

    Parameters
    ----------
    n_clusters : int, default=8
    kernel, gamma, gamma_scale, degree, coef0
        As for :class:`kcpca.KCKPCA`.
    init : "k-means++", "random" or array-like of shape (n_samples,), default="k-means++"
        Seeds drawn by their distance in feature space; seeds drawn at random; or each row's first
        cluster, from 0 to ``n_clusters - 1``.
    n_init : int or "auto", default="auto"
        The number of starts, of which the one with the least inertia is kept. "auto" is 10 for
        "random", and for "k-means++", 1 when exact and 3 on landmarks, where a start costs little.
        Given labels are one start. Otherwise, if the clusters are weak, as among many columns, one
        more start comes from the kernel principal components of a sample.
    max_iter : int, default=300
    tol : float, default=1e-4
        On landmarks, stop when moving the centres would gain less than this share of the variance,
        which counts as at most six times the inertia. The exact method goes on until no row
        moves, as its last steps cost next to nothing.
    n_landmarks : int, "auto" or "all", default="auto"
        "all" is exact, in time proportional to the square of the rows. A count writes the centres
        on at most that many landmarks, in time proportional to the rows. "auto" is exact up to
        20,000 rows; above that, it takes up to 2,048 landmarks, as the centres need.
    random_state, n_jobs, verbose
        As for :class:`kcpca.KCKPCA`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Lazy if X was a Dask array, and then left out of a pickle.
    inertia_ : float
        The weighted sum of squared distances in feature space from each row to its centre.
    exemplars_ : ndarray or sparse array of shape (n_clusters, n_features)
        For each cluster, its training row that is nearest to its centre. An empty cluster repeats
        another's. For a precomputed kernel, their indices.
    exemplar_indices_ : ndarray of shape (n_clusters,)
        Where those rows are in X.
    n_iter_ : int
        The steps taken over all the rows.
    gamma_ : float, ndarray or None
        The gamma in use; None for a kernel without one.
    n_landmarks_ : int
        How many points a new row is compared with.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from kcpca import KernelKMeans
    >>> X = [[0.0, 0.1], [0.1, 0.0], [5.0, 5.1], [5.1, 5.0]]
    >>> model = KernelKMeans(n_clusters=2, init=[0, 0, 0, 1]).fit(X)
    >>> model.labels_
    array([0, 0, 1, 1])
    >>> model.predict([[4.0, 4.0]])
    array([1])
    """

    _saved_as: ClassVar = {"_centres": "centres"}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        kernel: str | Callable[..., float] = "rbf",
        gamma: Gamma | str = "variance",
        gamma_scale: float = 1.0,
        degree: float = 3,
        coef0: float = 1,
        init: str | ArrayLike = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        n_landmarks: int | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.gamma = gamma
        self.gamma_scale = gamma_scale
        self.degree = degree
        self.coef0 = coef0
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            A memory map is read in blocks, and a Dask array where its chunks are.
            For a precomputed kernel, the symmetric matrix of shape (n_samples, n_samples).
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as the row given twice.

        Returns
        -------
        self
        """
        with self._fitting(X, sample_weight) as (rows, engine):
            params = self._check_kmeans(rows)
            rng = _checks.check_random_state(self.random_state)
            pilot = for_all_rows(condition(rows, engine, rng), rows)
            engine = pilot.engine

            if params.n_landmarks == "all":
                float32 = engine.float32 and precision.float32_as_given(rows.example)
                engine = engine.in_float32(float32)
                result = cluster_all_rows(rows, pilot, engine, params, rng)
            else:
                result = landmark_kmeans(rows, pilot, params, rng)

            self._kernel, self._float32 = engine.kernel, engine.float32
            self._centres = result.centres._replace(points=own_copy(result.centres.points))
            self.n_landmarks_, self.n_iter_ = len(result.centres.coefficients), result.n_iter
            self.inertia_ = result.inertia * rows.unit_weight
            self.labels_ = result.labels
            if rows.is_remote or not rows.has_all:
                self.labels_ = self._labels(engine._replace(progress=Progress()), rows.points)
            self._keep_exemplars(result.exemplars, rows)
            self._warn_if_degenerate(result, rows)
        return self

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Find the clusters, and each row's distance from their centres.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
        """
        self._refuse_to_gather(X)
        points, engine = self.fit(X, sample_weight=sample_weight)._check_new_rows(X)
        return self._distances(engine, points, engine.diagonal)

    def predict(self, X: ArrayLike) -> Array:
        """Find each row's nearest cluster.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)
            For a precomputed kernel, its values between the new rows and the training rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        points, engine = self._check_new_rows(X)
        return self._labels(engine, points)

    def transform(self, X: ArrayLike, diagonal: ArrayLike | None = None) -> Array:
        """Find each row's distance in feature space from each centre.

        Parameters
        ----------
        X
            As for :meth:`predict`.
        diagonal : array-like of shape (n_new,), default=None
            k(x, x) for each row: for a precomputed kernel only, whose X does not hold it.

        Returns
        -------
        ndarray of shape (n_new, n_clusters)
        """
        self._refuse_to_gather(X)
        points, engine = self._check_new_rows(X)
        return self._distances(engine, points, diagonal_of(engine, points, diagonal))

    def score(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        diagonal: ArrayLike | None = None,
    ) -> float:
        """Find the inertia of these rows, negated so that more is better.

        Parameters
        ----------
        X, diagonal
            As for :meth:`transform`.
        y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
        """
        points, engine = self._check_new_rows(X)
        centres, own_values = self._centres, diagonal_of(engine, points, diagonal)

        def squares(rows: Points) -> Array:
            return own_values(rows) + engine.assign(rows, *centres).least

        return -sum_rows(points, squares, sample_weight)[0]

    @property
    def _n_features_out(self) -> int:
        return len(self._centres.norms)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]  # ClusterMixin clears it
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Lazy labels hold the data and perhaps a cluster. `predict` makes them again."""
        return {name: value for name, value in super().__getstate__().items() if not is_dask(value)}

    def _keep_exemplars(self, exemplars: Exemplars, rows: Rows) -> None:
        distances, indices = exemplars
        indices = np.where(np.isfinite(distances), indices, indices[distances.argmin()])
        self.exemplars_ = own_copy(rows.take(indices))
        self.exemplar_indices_ = rows.given_indices(indices)

    def _labels(self, engine: Engine, points: Points | Chunks) -> Array:
        centres = self._centres
        return map_rows(points, lambda rows: engine.assign(rows, *centres).labels, np.intp)

    def _distances(
        self, engine: Engine, points: Points | Chunks, diagonal: Callable[[Points], Array]
    ) -> Array:
        # An empty cluster has no centre, and borrows the first that there is.
        landmarks, coefficients, norms, _ = self._centres
        is_used = np.isfinite(norms)
        columns = np.where(is_used, np.arange(len(norms)), np.argmax(is_used))
        factors, offset = -2 * coefficients[:, columns], -norms[columns]

        def distances(rows: Points) -> Array:
            squares = engine.matmul(rows, landmarks, factors, offset)
            squares += diagonal(rows)[:, None]
            np.maximum(squares, 0, out=squares)
            return np.sqrt(squares, out=squares).astype(rows.dtype, copy=False)

        return map_rows(points, distances, points.dtype, self._n_features_out)

    def _check_n_landmarks(self, rows: Rows) -> int | str:
        """A count, "auto" for as many as the centres need, or "all" for the exact method."""
        n_clusters = _checks.check_count(self.n_clusters, "n_clusters")
        count = _checks.check_count(self.n_landmarks, "n_landmarks", ("auto", "all"))
        if count == "auto" and rows.n_rows > MOST_EXACT_ROWS:
            return count
        if isinstance(count, str) or count >= rows.n_rows:
            _checks.check_memory(
                32 * rows.n_rows * n_clusters, "Summing over each cluster", "Lower n_clusters."
            )
            return "all"
        if count < n_clusters:
            raise ValueError(f"n_landmarks={count} must be at least n_clusters={n_clusters}.")
        return count

    def _check_kmeans(self, rows: Rows) -> KMeansParams:
        n_landmarks = self._check_n_landmarks(rows)
        if rows.n_given < self.n_clusters:
            raise ValueError(f"n_samples={rows.n_given} should be >= n_clusters={self.n_clusters}.")
        init: str | Array
        n_init = _checks.check_count(self.n_init, "n_init", ("auto",))
        if isinstance(self.init, str):
            init = _checks.check_word(self.init, "init", ("k-means++", "random"), " or labels")
            if n_init == "auto":
                n_init = 10 if init == "random" else 1 if n_landmarks == "all" else 3
        else:
            labels = check_row_labels(self.init, "init", rows)
            if labels.dtype.kind not in "biuf" or not np.isin(labels, range(self.n_clusters)).all():
                raise ValueError(f"init must hold labels from 0 to {self.n_clusters - 1}.")
            init, n_init = rows.of_kept(labels).astype(np.intp), 1
        max_iter = _checks.check_count(self.max_iter, "max_iter")
        tol = _checks.check_number(self.tol, "tol", 0)
        return KMeansParams(int(self.n_clusters), init, n_init, max_iter, tol, n_landmarks)

    def _warn_if_degenerate(self, result: Clustering, rows: Rows) -> None:
        if result.inertia < -100 * result.centres.margin * rows.total_weight:
            warn(
                "The inertia is negative: the kernel is not positive semi-definite on X, so its "
                "distances mean little and K-means need not converge. Use another kernel.",
                ConvergenceWarning,
            )
        elif result.n_used < self.n_clusters:
            warn(
                f"Found {result.n_used} clusters, fewer than n_clusters={self.n_clusters}: X may "
                "have no more rows than that which the kernel tells apart.",
                ConvergenceWarning,
            )
