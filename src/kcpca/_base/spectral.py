"""What spectral clustering and the spectral embedding share: from parameters to a spectrum."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from kcpca import _checks
from kcpca._base.estimator import Estimator
from kcpca._checks.narrowing import with_short_indices
from kcpca._engine import Engine, Kernel, Progress, own_copy, precision
from kcpca._graph.similarity import (
    GivenSimilarity,
    KernelSimilarity,
    NeighbourSimilarity,
    Similarity,
    as_affinity,
    fingerprints_of,
    place,
    symmetrised,
)
from kcpca._graph.spectrum import spectrum
from kcpca._graph.weights import WEIGHTS, Weighting
from kcpca._neighbours import Index, check_metric
from kcpca._rows import Rows
from kcpca._rows.conditioning import condition
from kcpca._rows.gamma import RULES, resolved_gamma
from kcpca._subsets import spread_landmarks
from kcpca._typing import Array, Matrix

GRAPHS = ("nearest_neighbors", "radius", "precomputed_nearest_neighbors", "precomputed")
LEAST_TYPICAL_DEGREE = 1e-16  # beside a row's affinity of 1 to itself


class SpectralEstimator(Estimator):
    affinity: str | Callable[..., Any]
    gamma: float | str | None
    eigen_solver: str | None
    eigen_tol: float | str
    n_neighbors: int | None
    radius: float | None
    weight: str
    metric: str | Callable[..., float]
    laplacian: str
    n_landmarks: int | None
    n_jobs: int | None
    recall: float | None
    _saved_as: ClassVar = {
        "_matrix": "matrix",
        "_similarity": "similarity",
        "_spectrum": "spectrum",
    }
    _built_on_read = ("affinity_matrix_",)

    @property
    def affinity_matrix_(self) -> Matrix:
        check_is_fitted(self)
        if self._matrix is not None:
            return self._matrix
        assert isinstance(self._similarity, KernelSimilarity)
        kernel, points, _ = self._similarity
        n_bytes = points.shape[0] ** 2 * points.dtype.itemsize
        _checks.check_memory(n_bytes, "affinity_matrix_", "Nothing else needs it.")
        return Engine(kernel, precision.float32_as_given(points), self.n_jobs).gram(points, points)

    def _embed(
        self,
        points: Matrix,
        similarity: Similarity,
        count: int,
        tol: float,
        n_jobs: int | None,
        progress: Progress,
        n_clusters: int = 0,
    ) -> Array:
        """The rows' first `count` eigenvectors, the constant among them."""
        _checks.check_graph_rows(points)
        laplacian = _checks.check_word(self.laplacian, "laplacian", ("normalized", "unnormalized"))
        tol = check_solver(self.eigen_solver, self.eigen_tol, tol)
        self._matrix: Matrix | None = None
        self.recall_ = 1.0
        if isinstance(similarity, KernelSimilarity):
            affinity = similarity.affinity(n_jobs, progress)
            _refuse_underflow(similarity.kernel, affinity.degrees)
            n_clusters = 0  # a lone row is only a far one, and no reason for a cluster
        else:
            matrix: Matrix
            if isinstance(similarity, NeighbourSimilarity):
                similarity, matrix, self.recall_ = similarity.fitted(n_jobs, progress)
            else:
                matrix = symmetrised(similarity.matrix(points))
            self._matrix = with_short_indices(matrix)
            affinity = as_affinity(self._matrix, n_jobs, progress)

        self._similarity = similarity
        self._spectrum = spectrum(affinity, count, laplacian == "normalized", tol, n_clusters)
        if self.n_landmarks is None:
            return self._spectrum.vectors
        progress.start("placing the rows", 1)
        return place(similarity, self._spectrum, points, n_jobs)

    def _graph_similarity(self, points: Matrix, n_neighbors: Any) -> Similarity:
        """For the affinities that are not kernels."""
        if self.affinity == "precomputed":
            square = _checks.check_square(points, "affinity")
            return GivenSimilarity(fingerprints=fingerprints_of(square, self._n_jobs()))
        weight, gamma = _checks.check_word(self.weight, "weight", WEIGHTS), None
        if weight == "heat" and self.gamma != "auto":
            gamma = self._resolve_gamma(points, Kernel("rbf"))
        index = Index(
            own_copy(points), *check_metric(self.metric), _checks.check_recall(self.recall)
        )
        if self.affinity == "precomputed_nearest_neighbors":
            if weight == "cosine":
                raise ValueError("weight='cosine' needs the rows, not precomputed distances.")
            index = Index(_checks.check_square(index.points, "graph"), "precomputed")
        if self.affinity == "radius":
            radius = _checks.check_radius(self.radius)
            return NeighbourSimilarity(index, None, radius, Weighting(weight, gamma))
        count = _checks.check_count(n_neighbors, "n_neighbors")
        return NeighbourSimilarity(index, count, None, Weighting(weight, gamma))

    def _kernel_similarity(
        self, points: Matrix, kernel: Kernel, n_jobs: int | None, rng: np.random.Generator
    ) -> Similarity:
        if self.n_landmarks is None:
            return KernelSimilarity(kernel, own_copy(points))
        count = _checks.check_count(self.n_landmarks, "n_landmarks")
        n_bytes = 24 * min(count, points.shape[0]) ** 2
        _checks.check_memory(n_bytes, "The landmarks' affinity", "Lower n_landmarks.")
        rows, euclidean = Rows(points), Engine.euclidean(n_jobs)
        landmarks = spread_landmarks(rows, condition(rows, euclidean, rng), count, rng)
        return KernelSimilarity(kernel, own_copy(landmarks.points), landmarks.weights)

    def _check_affinity(self, names: tuple[str, ...]) -> None:
        _checks.check_recall(self.recall)
        if not callable(self.affinity):
            _checks.check_word(self.affinity, "affinity", names + GRAPHS, " or a callable")
        if self.n_landmarks is not None and self.affinity not in ("rbf", "laplacian"):
            raise ValueError(
                f"n_landmarks is for affinity='rbf' or 'laplacian', not {self.affinity!r}."
            )

    def _resolve_gamma(self, points: Matrix, kernel: Kernel) -> float:
        if isinstance(self.gamma, str):
            _checks.check_word(self.gamma, "gamma", RULES, ", a number, or for heat weights 'auto'")
        return resolved_gamma(self.gamma, Rows(points), kernel, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.affinity in ("precomputed", "precomputed_nearest_neighbors")
        return tags


def check_solver(eigen_solver: Any, eigen_tol: Any, usual: float) -> float:
    """The solver's name is only a hint, and its tolerance can only be tightened."""
    if eigen_solver is not None:
        _checks.check_word(eigen_solver, "eigen_solver", ("arpack", "lobpcg", "amg"), " or None")
    return usual if eigen_tol == "auto" else _checks.check_tol(eigen_tol, "eigen_tol", usual)


def _refuse_underflow(kernel: Kernel, degrees: Array) -> None:
    if kernel.distance_power and np.median(degrees) < LEAST_TYPICAL_DEGREE:
        raise ValueError(
            f"With gamma={kernel.gamma:g}, most rows have no affinity to any other, to sixteen "
            "digits. Lower gamma, or use gamma='variance' or affinity='nearest_neighbors'."
        )
