"""The SpectralClustering estimator, and its function."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from kcpca import _checks
from kcpca._base.spectral import GRAPHS, SpectralEstimator
from kcpca._engine import TILED_KERNELS, check_kernel, own_copy
from kcpca._graph.labels import LABELLERS
from kcpca._graph.similarity import GivenSimilarity, Similarity, place
from kcpca._typing import Array, Matrix, Seed

OTHER_KERNELS = ("chi2", "additive_chi2")
CLUSTERING_TOL = 1e-5


class SpectralClustering(ClusterMixin, SpectralEstimator):
    """Clusters that a graph of the rows barely connects.

    A drop-in for :class:`sklearn.cluster.SpectralClustering`. It finds the smallest eigenvectors of
    the graph's Laplacian, and clusters their rows. A kernel's affinity is not stored.

    Parameters
    ----------
    n_clusters : int, default=8
    eigen_solver : {"arpack", "lobpcg", "amg"} or None, default=None
        Accepted for compatibility. The solver is chosen from the graph.
    n_components : int, default=None
        How many eigenvectors, the constant one among them. None is `n_clusters`.
    random_state : int, Generator, RandomState or None, default=None
        For the labels and the landmarks. The eigenvectors of a graph do not depend on it.
    n_init : int, default=10
        Starts of k-means.
    gamma : float or str, default=1.0
        Of the kernel, or of heat weights: a number, "variance" or "median". For heat weights,
        "auto" is 1 over the mean squared distance between neighbours.
    affinity : str or callable, default="rbf"
        - a kernel of :func:`kcpca.pairwise.gram`, "chi2", or a function of two rows
        - a kernel object of scikit-learn's, such as ``Matern()``
        - "nearest_neighbors" or "radius": a sparse graph
        - "precomputed": X is the affinity, dense or sparse
        - "precomputed_nearest_neighbors": X holds distances, dense or sparse
    n_neighbors : int, default=10
        Counting the row itself.
    eigen_tol : float or "auto", default="auto"
        About the error of an eigenvector. It can only tighten the usual 1e-5.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
        The last two use at most `n_clusters` eigenvectors.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=1
        Of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keyword arguments for a callable affinity.
    n_jobs : int, default=None
        Threads. None takes all that the process is allowed.
    verbose : bool, default=False
        Whether to draw a progress bar on stderr.
    laplacian : {"normalized", "unnormalized"}, default="normalized"
        The normalised cut, or the ratio cut.
    radius : float, default=None
        For ``affinity="radius"``.
    weight : {"connectivity", "heat", "cosine"}, default="connectivity"
        Of an edge between neighbours: 1, ``exp(-gamma distance^2)``, or their cosine if positive.
    metric : str or callable, default="euclidean"
        For neighbours, as in :func:`kcpca.pairwise.kneighbors`.
    n_landmarks : int, default=None
        For the rbf and laplacian kernels: solve on so many weighted landmarks, and place the rows
        from those, in time proportional to the rows. They must be closer together than the kernel
        is wide.
    recall : float, default=None
        The least share of the true neighbours to find, as in :func:`kcpca.pairwise.kneighbors`.
        None is exact.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    embedding_ : ndarray of shape (n_samples, n_components)
        The rows that were clustered.
    eigenvalues_ : ndarray of shape (n_components,)
        Of the Laplacian, from 0 up. A gap after the k-th suggests k clusters.
    affinity_matrix_ : ndarray or sparse array of shape (n_samples, n_samples)
        For a kernel, it is computed each time that it is read; with landmarks, between them.
    recall_ : float
        The share of the true neighbours that was found, as measured; 1 for an exact search.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from kcpca.cluster import SpectralClustering
    >>> X, ring = make_circles(500, factor=0.4, noise=0.04, random_state=0)
    >>> model = SpectralClustering(2, gamma=30, random_state=0).fit(X)
    >>> adjusted_rand_score(ring, model.labels_)
    1.0
    """

    _saved_as: ClassVar = {"_labeller": "labeller"}

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Seed = None,
        n_init: int = 10,
        gamma: float | str = 1.0,
        affinity: str | Callable[..., float] = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        laplacian: str = "normalized",
        radius: float | None = None,
        weight: str = "connectivity",
        metric: str | Callable[..., float] = "euclidean",
        n_landmarks: int | None = None,
        recall: float | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.laplacian = laplacian
        self.radius = radius
        self.weight = weight
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.recall = recall

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed affinity or distances, of shape (n_samples, n_samples).
        y : ignored

        Returns
        -------
        self
        """
        n_clusters = count = _checks.check_count(self.n_clusters, "n_clusters")
        if self.n_components is not None:
            count = _checks.check_count(self.n_components, "n_components")
        assign = LABELLERS[_checks.check_word(self.assign_labels, "assign_labels", LABELLERS)]
        n_init = _checks.check_count(self.n_init, "n_init")
        rng = _checks.check_random_state(self.random_state)

        with self._fitting_rows(X, _checks.check_points) as (points, n_jobs, progress):
            if (n_rows := points.shape[0]) < n_clusters:
                raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")
            similarity = self._choose_similarity(X, points, n_jobs, rng)
            self.embedding_ = self._embed(
                points, similarity, count, CLUSTERING_TOL, n_jobs, progress, n_clusters
            )
            self.eigenvalues_ = self._spectrum.values
            self._labeller = assign(self.embedding_, n_clusters, n_init, n_jobs, rng)
            self.labels_ = self._labeller.labels(self.embedding_)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Place new rows in the embedding, and label them as the training rows were.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)
            If the affinity is precomputed, its values (or distances) to the training rows.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        points = self._check_rows(X, _checks.check_points)
        embedding = place(self._similarity, self._spectrum, points, self._n_jobs())
        return self._labeller.labels(embedding)

    def _choose_similarity(
        self, X: Any, points: Matrix, n_jobs: int | None, rng: np.random.Generator
    ) -> Similarity:
        self._check_affinity((*TILED_KERNELS, "polynomial", *OTHER_KERNELS))
        params = _checks.check_params(self.kernel_params, "kernel_params")
        if self.affinity in GRAPHS:
            return self._graph_similarity(points, self.n_neighbors)
        if self.affinity in OTHER_KERNELS:
            gamma = _checks.check_number(self.gamma, "gamma", 0)
            return GivenSimilarity(own_copy(points), None, str(self.affinity), gamma)
        kernel = check_kernel(self.affinity, 1, self.degree, self.coef0).with_params(params)
        kernel = kernel._replace(gamma=self._resolve_gamma(points, kernel)).for_rows(X)
        return self._kernel_similarity(points, kernel, n_jobs, rng)


def spectral_clustering(
    affinity: ArrayLike,
    *,
    n_clusters: int = 8,
    n_components: int | None = None,
    eigen_solver: str | None = None,
    random_state: Seed = None,
    n_init: int = 10,
    eigen_tol: float | str = "auto",
    assign_labels: str = "kmeans",
    verbose: bool = False,
    laplacian: str = "normalized",
    n_jobs: int | None = None,
) -> Array:
    """Cluster the nodes of a graph, as :func:`sklearn.cluster.spectral_clustering` does.

    Parameters
    ----------
    affinity : array-like or sparse matrix of shape (n_samples, n_samples)
    n_clusters, n_components, eigen_solver, random_state, n_init, eigen_tol
        As for :class:`SpectralClustering`.
    assign_labels, verbose, laplacian, n_jobs
        The same.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> from kcpca.cluster import spectral_clustering
    >>> path = [[0, 9, 0, 0], [9, 0, 1, 0], [0, 1, 0, 9], [0, 0, 9, 0]]
    >>> labels = spectral_clustering(path, n_clusters=2)
    >>> labels == labels[0]
    array([ True,  True, False, False])
    """
    if isinstance(affinity, np.matrix):  # as in scikit-learn, whose tests a drop-in must pass
        raise TypeError("np.matrix is not supported. Please convert to a numpy array: np.asarray.")
    params: dict[str, Any] = locals() | {"affinity": "precomputed"}
    return SpectralClustering(**params).fit(affinity).labels_
