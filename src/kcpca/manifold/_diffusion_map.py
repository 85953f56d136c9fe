"""The DiffusionMap estimator."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from kcpca import _checks
from kcpca._base.spectral import check_solver
from kcpca._checks.narrowing import saturated
from kcpca._engine import Progress
from kcpca._graph.diffusion import ScaledAffinity, density_scales
from kcpca._graph.spectrum import spectrum
from kcpca._typing import Array, Gamma, Matrix, Seed
from kcpca.manifold._spectral_embedding import EMBEDDING_TOL, GraphEmbedding


class DiffusionMap(GraphEmbedding):
    """An embedding in which rows are close if random walks from them soon mingle.

    With q the row sums of the affinity, its diagonal included, each entry is divided by
    ``(q q') ** alpha``, and each row is then scaled to a sum of 1. The components are the leading
    right eigenvectors of that walk, without the constant (Coifman and Lafon, 2006).

    Parameters
    ----------
    n_components : int, default=2
    affinity : str or callable, default="adaptive"
        As for :class:`SpectralEmbedding`.
    alpha : float, default=1.0
        From 0 to 1. At 1, the result depends on the shape of the data, and not on how densely
        each part of it was sampled.
    diffusion_time : float, default=1
        The steps of the walk. Each component is multiplied by its eigenvalue's size to this power.
    n_neighbors : int, default=None
        Counting the row itself. None is 15.
    gamma, random_state, eigen_tol, n_jobs, radius, weight, metric, n_landmarks, verbose, recall
        As for :class:`SpectralEmbedding`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Before it is multiplied by its eigenvalue, each column has a mean square of 1 under the
        walk's stationary distribution. So distances between rows approach diffusion distances.
    eigenvalues_ : ndarray of shape (n_components,)
        Of the walk, largest first, without the constant's.
    affinity_matrix_, n_neighbors_, gamma_, recall_, approximation_error_
        As for :class:`SpectralEmbedding`. The affinity is that before `alpha`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_swiss_roll
    >>> from kcpca.manifold import DiffusionMap
    >>> X, turn = make_swiss_roll(2000, random_state=0)
    >>> model = DiffusionMap().fit(X[:1500])
    >>> bool(abs(np.corrcoef(model.transform(X[1500:])[:, 0], turn[1500:])[0, 1]) > 0.95)
    True
    """

    _saved_as: ClassVar = {"_node_scales": "node scales", "_decay": "decay"}

    def __init__(
        self,
        n_components: int = 2,
        *,
        affinity: str | Callable[[Any], Any] = "adaptive",
        alpha: float = 1.0,
        diffusion_time: float = 1,
        gamma: Gamma | str = None,
        random_state: Seed = None,
        eigen_tol: float | str = "auto",
        n_neighbors: int | None = None,
        n_jobs: int | None = None,
        radius: float | None = None,
        weight: str = "connectivity",
        metric: str | Callable[..., float] = "euclidean",
        n_landmarks: int | None = None,
        verbose: bool = False,
        recall: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.affinity = affinity
        self.alpha = alpha
        self.diffusion_time = diffusion_time
        self.gamma = gamma
        self.random_state = random_state
        self.eigen_tol = eigen_tol
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs
        self.radius = radius
        self.weight = weight
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.verbose = verbose
        self.recall = recall

    def _fit(self, points: Matrix, n_jobs: int | None, progress: Progress) -> None:
        count = _checks.check_count(self.n_components, "n_components") + 1
        if (alpha := _checks.check_number(self.alpha, "alpha", 0)) > 1:
            raise ValueError(f"alpha must be from 0 to 1, not {self.alpha!r}.")
        n_steps = _checks.check_number(self.diffusion_time, "diffusion_time", 0)
        tol = check_solver(None, self.eigen_tol, EMBEDDING_TOL)
        rng = _checks.check_random_state(self.random_state)

        similarity = self._choose_similarity(points, n_jobs, rng)
        graph = self._build_graph(points, similarity, count, n_jobs, progress, keeps_diagonal=True)
        self._node_scales = density_scales(graph.densities, alpha)
        walk = ScaledAffinity(graph.affinity, self._node_scales)
        self._spectrum = spectrum(walk, count, True, tol)
        vectors = self._at_rows(points, graph, n_jobs, progress, rng, alpha)
        self.eigenvalues_ = ((1 - self._spectrum.values) * self._spectrum.vectors.any(axis=0))[1:]
        self._decay = np.abs(self.eigenvalues_) ** n_steps / self._spectrum.vectors[0, 0]
        self.embedding_ = saturated(vectors[:, 1:] * self._decay, points.dtype)

    def _transform(self, points: Matrix, n_jobs: int | None) -> Array:
        """Places new rows, each by one step of the walk from it."""
        return saturated(self._place(points, n_jobs)[:, 1:] * self._decay, points.dtype)
