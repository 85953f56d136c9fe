"""The SpectralClustering estimator, and its function."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from kcpca import _checks
from kcpca._base.spectral import GRAPHS, SpectralEstimator
from kcpca._checks.warning import warn
from kcpca._engine import TILED_KERNELS, check_kernel
from kcpca._graph.labels import LABELLERS
from kcpca._graph.similarity import Similarity
from kcpca._graph.spectrum import Spectrum, clusters_by_gap
from kcpca._graph.weights import AdaptiveWeighting
from kcpca._typing import Array, Gamma, Matrix, Seed

CLUSTERING_TOL = 1e-5
MOST_CLUSTERS = 20  # that "auto" considers
STRAY_SHARE = 0.02  # of the rows, in all the clusters but the largest


class SpectralClustering(ClusterMixin, SpectralEstimator):
    """Clusters that a graph of the rows barely connects.

    A drop-in for :class:`sklearn.cluster.SpectralClustering`. It finds the smallest eigenvectors of
    the graph's Laplacian, and clusters their rows. A kernel's affinity is not stored.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        "auto" takes from 2 to 20, by the largest gap between the roots of the eigenvalues.
    eigen_solver : {"arpack", "lobpcg", "amg"} or None, default=None
        Accepted for compatibility. The solver is chosen from the graph.
    n_components : int, default=None
        How many eigenvectors, the constant one among them. None is `n_clusters`. With
        ``n_clusters="auto"``, the most clusters to consider.
    random_state : int, Generator, RandomState or None, default=None
        For the labels and the landmarks. The eigenvectors of a graph do not depend on it.
    n_init : int, default=10
        Starts of k-means.
    gamma : float, array-like or str, default=1.0
        Of the kernel, or of heat weights: a number, "variance" or "median". A kernel also takes one
        for each column. For heat weights, "auto" is 1 over the mean squared distance between
        neighbours.
    affinity : str or callable, default="rbf"
        - a kernel of :func:`kcpca.pairwise.gram`, or a function of two rows
        - a kernel object of scikit-learn's, such as ``Matern()``
        - "nearest_neighbors" or "radius": a sparse graph
        - "adaptive": neighbours, weighted by their own scales, which needs no gamma
        - "precomputed": X is the affinity, dense or sparse
        - "precomputed_nearest_neighbors": X holds distances, dense or sparse
    n_neighbors : int, default=10
        Counting the row itself. With landmarks, a row is linked to half as many of them.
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
        For "adaptive", "rbf" and "laplacian": solve on so many landmarks, and place the rows from
        those, in time proportional to the rows. A kernel's must be closer together than it is wide.
    recall : float, default=None
        The least share of the true neighbours to find, as in :func:`kcpca.pairwise.kneighbors`.
        None is exact.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    embedding_ : ndarray of shape (n_samples, n_components)
        The rows that were clustered. For "adaptive", each has a length of 1.
    eigenvalues_ : ndarray of shape (n_components,)
        Of the Laplacian, from 0 up. A gap after the k-th suggests k clusters. With
        ``n_clusters="auto"``, all that were compared.
    affinity_matrix_ : ndarray or sparse array of shape (n_samples, n_samples)
        For a kernel, it is computed each time that it is read. It is between any landmarks, and
        for "adaptive", between the distinct rows.
    approximation_error_ : float
        Only for a kernel with `n_landmarks`. The relative change of the embedding if each row were
        placed by its affinities to all the rows, as measured on a sample.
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
        n_clusters: int | str = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Seed = None,
        n_init: int = 10,
        gamma: Gamma | str = 1.0,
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
        n_clusters = _checks.check_count(self.n_clusters, "n_clusters", ("auto",))
        count = MOST_CLUSTERS if (is_auto := n_clusters == "auto") else n_clusters
        if self.n_components is not None:
            count = _checks.check_count(self.n_components, "n_components")
        if is_auto and count < 2:
            raise ValueError('With n_clusters="auto", n_components must be at least 2.')
        assign = LABELLERS[_checks.check_word(self.assign_labels, "assign_labels", LABELLERS)]
        n_init = _checks.check_count(self.n_init, "n_init")
        rng = _checks.check_random_state(self.random_state)

        with self._fitting_rows(X, _checks.check_points) as (points, n_jobs, progress):
            if not is_auto and (n_rows := points.shape[0]) < n_clusters:
                raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")
            similarity = self._choose_similarity(X, points, n_jobs, rng)
            settings = CLUSTERING_TOL, n_jobs, progress, rng, 1 if is_auto else n_clusters
            vectors = self._embed(points, similarity, count + is_auto, *settings)
            values, nodes, is_normalised = self._spectrum
            if is_auto:
                n_clusters = count = clusters_by_gap(values)
                self._spectrum = Spectrum(values[:count], nodes[:, :count].copy(), is_normalised)
            self.eigenvalues_, self.n_clusters_ = values, n_clusters
            self.embedding_ = self._to_cluster(np.ascontiguousarray(vectors[:, :count]))
            self._labeller = assign(self.embedding_, n_clusters, n_init, n_jobs, rng)
            self.labels_ = self._labeller.labels(self.embedding_)
        self._warn_of_strays()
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
        return self._labeller.labels(self._to_cluster(self._place(points, self._n_jobs())))

    def _to_cluster(self, vectors: Array) -> Array:
        """For the adaptive affinity, rows of unit length (Ng, Jordan and Weiss, 2001)."""
        if not isinstance(getattr(self._similarity, "weighting", None), AdaptiveWeighting):
            return vectors
        return (
            vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-300)[:, None]
        )

    def _warn_of_strays(self) -> None:
        n_rows, n_largest = len(self.labels_), np.bincount(self.labels_).max()
        has_way_out = self.affinity not in (
            "adaptive",
            "precomputed",
            "precomputed_nearest_neighbors",
        )
        if has_way_out and 0 < n_rows - n_largest < STRAY_SHARE * n_rows:
            warn(
                f"One cluster holds {n_largest:,} of the {n_rows:,} rows, so the cut has only "
                "split off a few strays. affinity='adaptive' suits the scale to each row, and as a "
                "rule avoids that."
            )

    def _choose_similarity(
        self, X: Any, points: Matrix, n_jobs: int | None, rng: np.random.Generator
    ) -> Similarity:
        self._check_affinity((*TILED_KERNELS, "polynomial"))
        params = _checks.check_params(self.kernel_params, "kernel_params")
        if self.affinity in GRAPHS:
            return self._graph_similarity(points, self.n_neighbors, n_jobs, rng)
        kernel = check_kernel(self.affinity, self.degree, self.coef0).with_params(params)
        kernel = kernel.with_gamma(self._resolve_gamma(points, kernel)).for_rows(X)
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
