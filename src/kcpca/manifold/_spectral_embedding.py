"""The SpectralEmbedding estimator, and its function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcpca import _checks
from kcpca._base.spectral import SpectralEstimator, check_solver
from kcpca._checks.narrowing import saturated
from kcpca._engine import AFFINITY_KERNELS, Progress, check_kernel, own_copy
from kcpca._graph.similarity import GivenSimilarity, Similarity, as_affinity, symmetrised
from kcpca._graph.spectrum import spectrum
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array, Gamma, Matrix, Seed
from kcpca.manifold._embedding import Embedding

EMBEDDING_TOL = 1e-6
USUAL_NEIGHBOURS = 15


class GraphEmbedding(Embedding, SpectralEstimator):
    """The affinities that this embedding shares with the diffusion map."""

    _optional_attributes = ("approximation_error_", "gamma_", "n_neighbors_")

    def _choose_similarity(
        self, points: Matrix, n_jobs: int | None, rng: np.random.Generator
    ) -> Similarity:
        self._check_affinity(AFFINITY_KERNELS)
        if callable(self.affinity):
            if (kernel := check_kernel(self.affinity)).takes_blocks:
                return self._kernel_similarity(points, kernel, n_jobs, rng)
            return GivenSimilarity(own_copy(points), self.affinity)
        if self.affinity in AFFINITY_KERNELS:
            self.gamma_ = self._resolve_gamma(points, kernel := check_kernel(self.affinity))
            return self._kernel_similarity(points, kernel.with_gamma(self.gamma_), n_jobs, rng)
        count = self._usual_neighbours(points) if self.n_neighbors is None else self.n_neighbors
        if self.affinity.endswith(("neighbors", "adaptive")):
            self.n_neighbors_ = count
        return self._graph_similarity(points, count, n_jobs, rng)

    def _usual_neighbours(self, points: Matrix) -> int:
        return min(USUAL_NEIGHBOURS, points.shape[0])


class SpectralEmbedding(GraphEmbedding):
    """Laplacian eigenmaps: the smoothest functions on a graph of the rows.

    A drop-in for :class:`sklearn.manifold.SpectralEmbedding`, which can also place new rows.

    Parameters
    ----------
    n_components : int, default=2
        There are at most ``n_samples - 1``.
    affinity : str or callable, default="nearest_neighbors"
        - "nearest_neighbors" or "radius": a sparse graph
        - "adaptive": neighbours, weighted by their own scales, which needs no gamma
        - "rbf", "laplacian", a Matérn kernel, "chi2" or "tanimoto", which are not stored
        - "precomputed": X is the affinity, dense or sparse
        - "precomputed_nearest_neighbors": X holds distances, dense or sparse
        - a kernel object of scikit-learn's, such as ``Matern()``
        - a function that takes all the rows and returns their affinity
    gamma : float, array-like or str, default=None
        Of the kernel, or of heat weights: a number, "variance", "median", or None for
        ``1 / n_features``. A kernel also takes one for each column. For heat weights, "auto" is 1
        over the mean squared distance between neighbours.
    random_state : int, Generator, RandomState or None, default=None
        For the landmarks. The eigenvectors of a graph do not depend on it.
    eigen_solver : {"arpack", "lobpcg", "amg"} or None, default=None
        Accepted for compatibility. The solver is chosen from the graph.
    eigen_tol : float or "auto", default="auto"
        About the error of an eigenvector. It can only tighten the usual 1e-6.
    n_neighbors : int, default=None
        Counting the row itself. None is a tenth of the rows, which is slow for many: try 15.
        For "adaptive", None is 15.
    n_jobs : int, default=None
        Threads. None takes all that the process is allowed.
    laplacian, radius, weight, metric, n_landmarks, verbose, recall
        As for :class:`kcpca.cluster.SpectralClustering`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        A column that float32 cannot hold is scaled so that its largest entry is 1.
    eigenvalues_ : ndarray of shape (n_components,)
        Of the Laplacian, smallest first, without the constant's.
    affinity_matrix_ : ndarray or sparse array of shape (n_samples, n_samples)
        As for :class:`kcpca.cluster.SpectralClustering`.
    n_neighbors_ : int
        Only for the affinities that count neighbours.
    gamma_ : float
        Only for "rbf".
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
    >>> from sklearn.datasets import make_swiss_roll
    >>> from kcpca.manifold import SpectralEmbedding
    >>> X, _ = make_swiss_roll(1000, random_state=0)
    >>> model = SpectralEmbedding(n_neighbors=10).fit(X[:900])
    >>> model.transform(X[900:]).shape
    (100, 2)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: str | Callable[[Any], Any] = "nearest_neighbors",
        gamma: Gamma | str = None,
        random_state: Seed = None,
        eigen_solver: str | None = None,
        eigen_tol: float | str = "auto",
        n_neighbors: int | None = None,
        n_jobs: int | None = None,
        laplacian: str = "normalized",
        radius: float | None = None,
        weight: str = "connectivity",
        metric: str | Callable[..., float] = "euclidean",
        n_landmarks: int | None = None,
        verbose: bool = False,
        recall: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.affinity = affinity
        self.gamma = gamma
        self.random_state = random_state
        self.eigen_solver = eigen_solver
        self.eigen_tol = eigen_tol
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs
        self.laplacian = laplacian
        self.radius = radius
        self.weight = weight
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.verbose = verbose
        self.recall = recall

    def _fit(self, points: Matrix, n_jobs: int | None, progress: Progress) -> None:
        count = _checks.check_count(self.n_components, "n_components") + 1
        rng = _checks.check_random_state(self.random_state)
        similarity = self._choose_similarity(points, n_jobs, rng)
        vectors = self._embed(points, similarity, count, EMBEDDING_TOL, n_jobs, progress, rng)
        # An entry can reach 1 over the root of its row's degree, which float32 may not hold.
        sizes = np.abs(self._spectrum.vectors).max(axis=0)
        scales = np.where(sizes > np.finfo(points.dtype).max, sizes, 1)
        self.embedding_ = saturated(vectors[:, 1:] / scales[1:], points.dtype)
        self._spectrum = self._spectrum._replace(vectors=self._spectrum.vectors / scales)
        self.eigenvalues_ = self._spectrum.values[1:]

    def _transform(self, points: Matrix, n_jobs: int | None) -> Array:
        """Places new rows, each by its own row of the eigenproblem."""
        return saturated(self._place(points, n_jobs)[:, 1:].copy(), points.dtype)

    def _usual_neighbours(self, points: Matrix) -> int:
        if self.affinity == "adaptive":
            return super()._usual_neighbours(points)
        return max(1, points.shape[0] // 10)  # as in scikit-learn


def spectral_embedding(
    adjacency: ArrayLike,
    *,
    n_components: int = 8,
    eigen_solver: str | None = None,
    random_state: Seed = None,
    eigen_tol: float | str = "auto",
    norm_laplacian: bool = True,
    drop_first: bool = True,
    n_jobs: int | None = None,
) -> Array:
    """Embed the nodes of a graph, as :func:`sklearn.manifold.spectral_embedding` does.

    Parameters
    ----------
    adjacency : array-like or sparse matrix of shape (n_samples, n_samples)
    n_components : int, default=8
    eigen_solver, random_state, eigen_tol
        As for :class:`SpectralEmbedding`.
    norm_laplacian : bool, default=True
        Whether to solve ``L y = lambda D y``, and not ``L y = lambda y``.
    drop_first : bool, default=True
        Whether to leave out the constant eigenvector.
    n_jobs : int, default=None

    Returns
    -------
    ndarray of shape (n_samples, n_components)

    Examples
    --------
    >>> from kcpca.manifold import spectral_embedding
    >>> path = [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]
    >>> spectral_embedding(path, n_components=1).round(2).ravel()
    array([ 0.58,  0.29, -0.29, -0.58])
    """
    matrix = _checks.check_square(_checks.check_points(adjacency, "adjacency"), "affinity")
    count = _checks.check_count(n_components, "n_components")
    first = int(_checks.check_flag(drop_first, "drop_first"))
    is_normalised = _checks.check_flag(norm_laplacian, "norm_laplacian")
    tol = check_solver(eigen_solver, eigen_tol, EMBEDDING_TOL)
    _checks.check_random_state(random_state)
    with one_blas_thread:
        affinity = as_affinity(symmetrised(matrix), _checks.check_n_jobs(n_jobs), Progress())
        vectors = spectrum(affinity, first + count, is_normalised, tol).vectors
    return vectors[:, first:].astype(matrix.dtype)
