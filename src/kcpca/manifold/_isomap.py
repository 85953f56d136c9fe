"""The Isomap estimator."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from kcpca import _checks
from kcpca._checks.narrowing import saturated
from kcpca._eigen.recurrence import CompiledGraph
from kcpca._engine import Progress, own_copy
from kcpca._graph.edges import refuse_lone_rows
from kcpca._graph.geodesics import connected_graph, path_lengths
from kcpca._graph.mds import LandmarkMDS, classical_scaling, minus_half_squared
from kcpca._graph.paths import extend_paths
from kcpca._neighbours import ALGORITHMS, Index, check_metric
from kcpca._typing import Array, Matrix, Seed
from kcpca.manifold._embedding import Embedding


class Isomap(Embedding):
    """An embedding that keeps distances along the data: kernel PCA of shortest paths.

    A drop-in for :class:`sklearn.manifold.Isomap`.

    Parameters
    ----------
    n_neighbors : int or None, default=5
    radius : float or None, default=None
        Links all the rows within this distance instead. `n_neighbors` must then be None.
    n_components : int, default=2
    eigen_solver : {"auto", "arpack", "dense"}, default="auto"
        Accepted for compatibility, as are `max_iter`, `path_method` and `neighbors_algorithm`.
    tol : float, default=0
        As for :class:`kcpca.decomposition.KernelPCA`.
    max_iter : int, default=None
    path_method : {"auto", "FW", "D"}, default="auto"
    neighbors_algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
    n_jobs : int, default=None
        Threads. None takes all that the process is allowed.
    metric : str or callable, default="minkowski"
        As in :func:`kcpca.pairwise.kneighbors`. With "precomputed", X holds distances.
    p : float, default=2
        Of the Minkowski metric.
    metric_params : dict, default=None
    n_landmarks : int, default=None
        Find paths from only so many random rows, and place the rest by triangulation. The lengths
        then take ``4 * n_samples * n_landmarks`` bytes. A few hundred are usually enough.
    random_state : int, Generator, RandomState or None, default=None
        For the landmarks. None is a fixed seed.
    verbose : bool, default=False
        Whether to draw a progress bar on stderr.
    recall : float, default=None
        The least share of the true neighbours to find, as in :func:`kcpca.pairwise.kneighbors`.
        None is exact.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    dist_matrix_ : ndarray of shape (n_samples, n_samples) or (n_samples, n_landmarks)
        The lengths of the shortest paths: with landmarks, to those, in float32.
    landmark_indices_ : ndarray of shape (n_landmarks,)
        Every row, without `n_landmarks`.
    kernel_pca_ : KernelPCA
        Of the lengths between the landmarks. It is fitted each time that it is read.
    nbrs_ : sklearn.neighbors.NearestNeighbors
        Of the training rows. It is built each time that it is read.
    recall_ : float
        The share of the true neighbours that was found, as measured; 1 for an exact search.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_swiss_roll
    >>> from kcpca.manifold import Isomap
    >>> X, turn = make_swiss_roll(1000, random_state=0)
    >>> Z = Isomap(n_neighbors=10).fit_transform(X)
    >>> bool(abs(np.corrcoef(Z[:, 0], turn)[0, 1]) > 0.99)
    True
    """

    _built_on_read = ("kernel_pca_", "nbrs_")
    _mds: LandmarkMDS
    _saved_as: ClassVar = {"_index": "index", "_neighbourhood": "reach", "_mds": "scaling"}

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = None,
        n_components: int = 2,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        path_method: str = "auto",
        neighbors_algorithm: str = "auto",
        n_jobs: int | None = None,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_landmarks: int | None = None,
        random_state: Seed = None,
        verbose: bool = False,
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.n_components = n_components
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.path_method = path_method
        self.neighbors_algorithm = neighbors_algorithm
        self.n_jobs = n_jobs
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.verbose = verbose
        self.recall = recall

    def _fit(self, points: Matrix, n_jobs: int | None, progress: Progress) -> None:
        count, tol = _checks.check_count(self.n_components, "n_components"), self._check_solver()
        metric = check_metric(self.metric, self.metric_params, _checks.check_number(self.p, "p", 1))
        rng = _checks.check_random_state(0 if self.random_state is None else self.random_state)

        self._neighbourhood = self._check_neighbourhood()
        self.landmark_indices_ = sources = self._choose_sources(points.shape[0], count, rng)
        self.dist_matrix_ = lengths = _room_for_lengths(points, len(sources))
        self._index = index = Index(own_copy(points), *metric, _checks.check_recall(self.recall))

        graph, self.recall_ = index.graph(None, *self._neighbourhood, n_jobs, progress)
        graph = connected_graph(index, graph, sources, n_jobs)
        by_source = lengths if len(sources) == len(lengths) else lengths.T
        path_lengths(graph, sources, by_source, n_jobs, progress)
        self._mds, embedding = classical_scaling(lengths, sources, count, tol, n_jobs, progress)
        self.embedding_ = saturated(embedding, points.dtype)

    def _transform(self, points: Matrix, n_jobs: int | None) -> Array:
        """Places new rows, by the paths through their neighbours among the training rows."""
        links = self._index.graph(points, *self._neighbourhood, n_jobs).distances
        refuse_lone_rows(links, self._neighbourhood[1])

        def lengths(rows: slice) -> Array:
            return extend_paths(CompiledGraph(links[rows]), self.dist_matrix_, n_jobs)

        return saturated(self._mds.place(lengths, points.shape[0], n_jobs), points.dtype)

    def reconstruction_error(self) -> float:
        """Find ``|K(paths) - K(embedding)| / n``, where K(D) is ``-D**2 / 2``, centred.

        With landmarks, it is taken among those.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        return self._mds.error(self._among_landmarks(), self.n_jobs)

    @property
    def nbrs_(self) -> Any:
        check_is_fitted(self)
        count, radius = self._neighbourhood
        return self._index.scikit_learn(
            self.n_jobs, n_neighbors=count, radius=radius, algorithm=self.neighbors_algorithm
        )

    @property
    def kernel_pca_(self) -> Any:
        from kcpca.decomposition import KernelPCA  # for compatibility only

        check_is_fitted(self)
        lengths, count = self._among_landmarks(), self._n_features_out
        n_bytes = lengths.nbytes + 8 * lengths.size
        _checks.check_memory(n_bytes, "kernel_pca_", "Nothing else needs it.")
        model = KernelPCA(count, kernel="precomputed", copy_X=False, n_jobs=self.n_jobs)
        return model.set_output(transform="default").fit(minus_half_squared(lengths.astype(float)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _among_landmarks(self) -> Array:
        lengths = self.dist_matrix_
        return lengths if lengths.shape[0] == lengths.shape[1] else lengths[self.landmark_indices_]

    def _check_neighbourhood(self) -> tuple[int | None, float | None]:
        if self.radius is None:
            return _checks.check_count(self.n_neighbors, "n_neighbors"), None
        if self.n_neighbors is not None:
            raise ValueError(
                "Both n_neighbors and radius are provided. For a radius, set n_neighbors=None."
            )
        return None, _checks.check_radius(self.radius)

    def _check_solver(self) -> float:
        _checks.check_word(self.eigen_solver, "eigen_solver", ("auto", "arpack", "dense"))
        _checks.check_word(self.path_method, "path_method", ("auto", "FW", "D"))
        _checks.check_word(self.neighbors_algorithm, "neighbors_algorithm", ALGORITHMS)
        if self.max_iter is not None:
            _checks.check_count(self.max_iter, "max_iter")
        return _checks.check_tol(self.tol, "tol", 1e-7)

    def _choose_sources(self, n_rows: int, n_components: int, rng: np.random.Generator) -> Array:
        count = n_rows
        if self.n_landmarks is not None:
            count = _checks.check_count(self.n_landmarks, "n_landmarks")
        if count >= n_rows:
            return np.arange(n_rows)
        if count <= n_components:
            raise ValueError(f"n_landmarks={count} must be above n_components={n_components}.")
        return np.sort(rng.choice(n_rows, count, replace=False))


def _room_for_lengths(points: Matrix, n_sources: int) -> Array:
    n_rows = points.shape[0]
    dtype = np.dtype(points.dtype if n_sources == n_rows else np.float32)
    _checks.check_memory(
        1.1 * n_rows * n_sources * dtype.itemsize,
        f"The lengths of {n_rows:,} x {n_sources:,} paths",
        "Set n_landmarks, to a few hundred.",
    )
    return np.empty((n_rows, n_sources), dtype)
