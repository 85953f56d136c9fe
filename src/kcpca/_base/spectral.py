"""What the spectral estimators share: from parameters to a spectrum."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from kcpca import _checks
from kcpca._base.estimator import Estimator
from kcpca._checks.narrowing import with_short_indices
from kcpca._engine import (
    AFFINITY_KERNELS,
    Engine,
    Kernel,
    Progress,
    given_gamma,
    own_copy,
    precision,
)
from kcpca._graph.anchors import AnchorSimilarity, between_landmarks
from kcpca._graph.diffusion import density_scales
from kcpca._graph.landmark_error import landmark_error
from kcpca._graph.links import columns_of
from kcpca._graph.similarity import (
    GivenSimilarity,
    KernelSimilarity,
    NeighbourSimilarity,
    Similarity,
    as_affinity,
    fingerprints_of,
    symmetrised,
)
from kcpca._graph.spectrum import Affinity, Spectrum, spectrum
from kcpca._graph.weights import WEIGHTS, AdaptiveWeighting, Weighting
from kcpca._neighbours import Index, check_metric
from kcpca._rows import Rows
from kcpca._rows.conditioning import condition
from kcpca._rows.gamma import RULES, gamma_by_rule
from kcpca._subsets import spread_landmarks
from kcpca._typing import Array, Gamma, Matrix, Sparse

GRAPHS = ("adaptive", "nearest_neighbors", "radius", "precomputed_nearest_neighbors", "precomputed")
LEAST_TYPICAL_DEGREE = 1e-16  # beside a row's affinity of 1 to itself


class BuiltGraph(NamedTuple):
    affinity: Affinity
    densities: Array  # the degree of a row at each node
    steps: Sparse | None = None  # from the rows to the nodes, in an anchor graph
    nodes: Array | None = None  # of each row, if equal rows share one


class SpectralEstimator(Estimator):
    affinity: str | Callable[..., Any]
    gamma: Gamma | str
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
    _matrix: Matrix | None
    _spectrum: Spectrum
    _node_scales: Array | None = None  # by which a diffusion weighs each node's affinities
    _optional_attributes: tuple[str, ...] = ("approximation_error_",)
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
        rng: np.random.Generator,
        n_clusters: int = 0,
    ) -> Array:
        """The rows' first `count` eigenvectors of the Laplacian, the constant among them."""
        laplacian = _checks.check_word(self.laplacian, "laplacian", ("normalized", "unnormalized"))
        tol = check_solver(self.eigen_solver, self.eigen_tol, tol)
        graph = self._build_graph(points, similarity, n_clusters or count, n_jobs, progress)
        if isinstance(similarity, KernelSimilarity):
            n_clusters = 0  # a lone row is only a far one, and no reason for a cluster
        # In an anchor graph every row's degree is 1, so the two cuts are the same.
        is_normalised = laplacian == "normalized" or graph.steps is not None
        self._spectrum = spectrum(graph.affinity, count, is_normalised, tol, n_clusters)
        return self._at_rows(points, graph, n_jobs, progress, rng)

    def _build_graph(
        self,
        points: Matrix,
        similarity: Similarity,
        n_needed: int,
        n_jobs: int | None,
        progress: Progress,
        keeps_diagonal: bool = False,
    ) -> BuiltGraph:
        _checks.check_graph_rows(points)
        self._similarity, self._matrix, self.recall_ = similarity, None, 1.0
        if isinstance(similarity, KernelSimilarity):
            affinity = similarity.affinity(n_jobs, progress, keeps_diagonal)
            n_rows_each = 1 if similarity.weights is None else similarity.weights
            _refuse_underflow(similarity.kernel, affinity.degrees - keeps_diagonal * n_rows_each**2)
            return BuiltGraph(affinity, affinity.degrees / n_rows_each)
        matrix: Matrix
        steps = nodes = n_copies = None
        if isinstance(similarity, AnchorSimilarity):
            steps, self.recall_ = similarity.steps(points, n_jobs, progress)
            matrix, keeps_diagonal = between_landmarks(steps, n_jobs), True
        elif isinstance(similarity, NeighbourSimilarity):
            if self.affinity == "adaptive" and self.metric != "precomputed":
                similarity, nodes = similarity.on_distinct_rows()
                n_copies = np.bincount(nodes)
            self._similarity, matrix, self.recall_ = similarity.fitted(n_jobs, progress, n_copies)
        else:
            matrix = symmetrised(similarity.matrix(points))
        if self.affinity == "adaptive":
            _refuse_few_nodes(matrix.shape[0], min(n_needed, points.shape[0]))
        self._matrix = with_short_indices(matrix)
        affinity = as_affinity(self._matrix, n_jobs, progress, keeps_diagonal)
        if steps is not None:
            return BuiltGraph(affinity, np.ones(steps.shape[1]), steps)
        return BuiltGraph(
            affinity, affinity.degrees / (1 if n_copies is None else n_copies), None, nodes
        )

    def _at_rows(
        self,
        points: Matrix,
        graph: BuiltGraph,
        n_jobs: int | None,
        progress: Progress,
        rng: np.random.Generator,
        alpha: float | None = None,
    ) -> Array:
        """The spectrum's vectors, which may be at landmarks. `alpha` is a diffusion's."""
        if self.n_landmarks is None:
            return self._spectrum.vectors[slice(None) if graph.nodes is None else graph.nodes]
        if graph.steps is not None:  # the rows' own eigenvectors then have unit length
            roots = np.sqrt(np.maximum(1 - self._spectrum.values, 0))
            self._spectrum = self._spectrum._replace(vectors=self._spectrum.vectors * roots)
            return graph.steps @ self._spectrum.extend(self._spectrum.vectors, graph.densities)
        similarity = self._similarity
        assert isinstance(similarity, KernelSimilarity)
        progress.start("placing the rows", 1)
        vectors, row_scales = self._place(points, n_jobs), None
        if alpha is not None:
            ones = np.ones((len(graph.densities), 1))
            densities = similarity.links(points, ones, n_jobs).sums[:, 0]
            row_scales = density_scales(np.maximum(densities, 1), alpha)  # a row has itself
        engine = Engine(similarity.kernel, False, n_jobs, progress)
        self.approximation_error_ = landmark_error(
            engine, points, vectors, self._spectrum, row_scales, rng
        )
        return vectors

    def _place(self, points: Matrix, n_jobs: int | None) -> Array:
        columns = columns_of(self._spectrum, self._node_scales)
        return self._similarity.links(points, columns, n_jobs).places(self._spectrum)

    def _graph_similarity(
        self, points: Matrix, n_neighbors: Any, n_jobs: int | None, rng: np.random.Generator
    ) -> Similarity:
        """For the affinities that are not kernels."""
        if self.affinity == "precomputed":
            square = _checks.check_square(points, "affinity")
            return GivenSimilarity(fingerprints=fingerprints_of(square, n_jobs))
        index = Index(points, *check_metric(self.metric), _checks.check_recall(self.recall))
        if self.affinity == "precomputed_nearest_neighbors":
            index = Index(_checks.check_square(points, "graph"), "precomputed")
        count, radius = None, None
        if self.affinity == "radius":
            radius = _checks.check_radius(self.radius)
        else:
            count = _checks.check_count(n_neighbors, "n_neighbors")
        if self.n_landmarks is None:
            index = index._replace(points=own_copy(points))
            return NeighbourSimilarity(index, count, radius, self._weighting(index))
        if index.metric == "precomputed":
            raise ValueError("n_landmarks needs the rows, so metric cannot be 'precomputed'.")
        size = _checks.check_count(self.n_landmarks, "n_landmarks")
        return AnchorSimilarity.among(index, size, max(2, n_neighbors // 2), n_jobs, rng)

    def _weighting(self, index: Index) -> Weighting | AdaptiveWeighting:
        if self.affinity == "adaptive":
            return AdaptiveWeighting()
        weight, gamma = _checks.check_word(self.weight, "weight", WEIGHTS), None
        if weight == "heat" and not (isinstance(self.gamma, str) and self.gamma == "auto"):
            found = self._resolve_gamma(index.points, Kernel("rbf"))
            gamma = _checks.check_number(found, "For heat weights, gamma")
        if weight == "cosine" and self.affinity == "precomputed_nearest_neighbors":
            raise ValueError("weight='cosine' needs the rows, not precomputed distances.")
        return Weighting(weight, gamma)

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
        if self.n_landmarks is not None and self.affinity not in (
            allowed := (*AFFINITY_KERNELS, "adaptive")
        ):
            raise ValueError(f"n_landmarks is for the affinities {allowed}, not {self.affinity!r}.")

    def _resolve_gamma(self, points: Matrix, kernel: Kernel) -> float | Array:
        if not isinstance(self.gamma, str):
            return given_gamma(self.gamma, kernel, points.shape[1])
        _checks.check_word(self.gamma, "gamma", RULES, ", a number, or for heat weights 'auto'")
        return gamma_by_rule(Rows(points), self.gamma, kernel, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.affinity in ("precomputed", "precomputed_nearest_neighbors")
        return tags


def check_solver(eigen_solver: Any, eigen_tol: Any, usual: float) -> float:
    """The solver's name is only a hint, and its tolerance can only be tightened."""
    if eigen_solver is not None:
        _checks.check_word(eigen_solver, "eigen_solver", ("arpack", "lobpcg", "amg"), " or None")
    return usual if eigen_tol == "auto" else _checks.check_tol(eigen_tol, "eigen_tol", usual)


def _refuse_few_nodes(n_nodes: int, n_needed: int) -> None:
    if n_nodes < n_needed:
        raise ValueError(
            f"The graph needs {n_needed} distinct rows or landmarks, but has only {n_nodes}. Lower "
            "n_components or n_clusters, or raise any n_landmarks."
        )


def _refuse_underflow(kernel: Kernel, degrees: Array) -> None:
    if kernel.distance_power and np.median(degrees) < LEAST_TYPICAL_DEGREE:
        raise ValueError(
            f"With gamma={kernel.gamma:g}, most rows have no affinity to any other, to sixteen "
            "digits. Lower gamma, or use gamma='variance' or affinity='nearest_neighbors'."
        )
