"""The kinds of affinity that the spectral estimators offer: on their own rows, and to new ones."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from kcpca._checks import check_memory, check_points, check_square
from kcpca._checks.warning import warn
from kcpca._engine import PRECOMPUTED, Engine, Kernel, Progress, dot, row_blocks, stack
from kcpca._graph.anchors import AnchorSimilarity
from kcpca._graph.edges import refuse_lone_rows, segment_argmin, without_diagonal, without_zeros
from kcpca._graph.kernel_affinity import KernelAffinity
from kcpca._graph.links import LEAST_DEGREE, Links
from kcpca._graph.spectrum import Affinity, StoredAffinity
from kcpca._graph.weights import AdaptiveWeighting, Weighting
from kcpca._neighbours import Graph, Index, first_equals
from kcpca._typing import Array, GramRows, Matrix, Sparse, StoredGram, is_dense, saved_as

GIVEN_NOISE = 2e-6  # of a given distance or affinity, which may have been computed in float32


@saved_as("neighbour similarity", "search n_neighbors radius weighting")
class NeighbourSimilarity(NamedTuple):
    """Each row is linked to itself and its neighbours, and W is the mean of that and its mirror."""

    search: Index
    n_neighbors: int | None  # with the row itself
    radius: float | None
    weighting: Weighting | AdaptiveWeighting

    def on_distinct_rows(self) -> tuple[Self, Array]:
        """Since copies would fill each other's neighbourhoods. Also gives each row's node."""
        kept, nodes = np.unique(first_equals(self.search.points), return_inverse=True)
        if len(kept) == len(nodes):
            return self, nodes
        search = self.search._replace(points=self.search.points[kept])
        return self._replace(
            search=search, n_neighbors=min(self.n_neighbors or 1, len(kept))
        ), nodes

    def fitted(
        self, n_jobs: int | None, progress: Progress, n_copies: Array | None = None
    ) -> tuple[Self, Sparse, float]:
        """With its weighting suited to the distances; W; and the recall.

        A node that stands for several copies of a row chooses its neighbours so many times.
        """
        points, count = self.search.points, self.n_neighbors
        if count is not None and count > points.shape[0]:
            raise ValueError(f"n_neighbors={count} is more than n_samples={points.shape[0]}.")
        is_given = self.search.metric == "precomputed"
        if is_given:  # such a graph may or may not hold the row itself
            graph = self.search.graph(points, count, self.radius, n_jobs, progress)
        elif count == 1:
            graph = Graph(scipy.sparse.csr_array((points.shape[0],) * 2))
        else:
            graph = self.search.graph(None, count and count - 1, self.radius, n_jobs, progress)
        distances = graph.distances
        weighting = self.weighting.suited_to(without_diagonal(distances) if is_given else distances)
        half = weighting.affinities(distances, points, points) / 2
        if not is_given:
            half = half + scipy.sparse.eye_array(points.shape[0], format="csr") / 2
        if n_copies is not None:
            half.data *= np.repeat(n_copies, np.diff(half.indptr))
        return self._replace(weighting=weighting), (half + half.T).tocsr(), graph.recall

    def links(self, X: Matrix, columns: Array, n_jobs: int | None) -> Links:
        count = self.n_neighbors and max(1, self.n_neighbors - 1)
        distances = self.search.graph(X, count, self.radius, n_jobs).distances
        sums = self.weighting.affinities(distances, X, self.search.points) @ columns
        if self.search.metric not in ("euclidean", "precomputed"):  # others round their zeros
            nearest, is_node = _closest(self.search.points, X, n_jobs)
            refuse_lone_rows(distances, self.radius, is_node)
            return Links(sums, nearest, is_node)
        refuse_lone_rows(distances, self.radius)
        closest = segment_argmin(distances.data, distances.indptr)
        zero = _rounded_zero(self.search.points) if self.search.metric == "precomputed" else 0
        return Links(sums, distances.indices[closest], distances.data[closest] <= zero)


@saved_as("kernel similarity", "kernel points weights")
class KernelSimilarity(NamedTuple):
    kernel: Kernel
    points: Matrix
    weights: Array | None = None  # if the points are landmarks, the rows that each stands for

    def affinity(self, n_jobs: int | None, progress: Progress, keeps_diagonal: bool) -> Affinity:
        engine = Engine(self.kernel, False, n_jobs, progress)
        if self.weights is None:
            loops = engine.diagonal(self.points) if keeps_diagonal else None
            return KernelAffinity(engine, self.points, loops)
        matrix = engine.gram(self.points, self.points) * self.weights * self.weights[:, None]
        np.fill_diagonal(matrix, 0)
        n_others = self.weights if keeps_diagonal else np.maximum(self.weights - 1, 0)
        loops = engine.diagonal(self.points) * self.weights * n_others
        return KernelAffinity(engine._replace(kernel=PRECOMPUTED), StoredGram(matrix), loops)

    def links(self, X: Matrix, columns: Array, n_jobs: int | None) -> Links:
        engine = Engine(self.kernel, n_jobs=n_jobs)
        if self.weights is None:
            return Links(engine.matmul(X, self.points, columns), *_closest(self.points, X, n_jobs))
        sums = engine.matmul(X, self.points, columns * self.weights[:, None])
        nearest = np.zeros(X.shape[0], np.intp)
        far = np.flatnonzero(sums[:, -1] < LEAST_DEGREE)
        if len(far):
            nearest[far] = _closest(self.points, X[far], n_jobs)[0]
        return Links(sums, nearest, np.zeros(X.shape[0], bool))


@saved_as("given similarity", "points function marks")
class GivenSimilarity(NamedTuple):
    """W is the user's own: given outright, or made from the rows by a function."""

    points: Matrix | None = None
    function: Callable[[Any], Any] | None = None  # of all the rows at once
    fingerprints: Array | None = None  # a few sums of each given row, by which it is known again

    def matrix(self, X: Matrix) -> Matrix:
        if self.function is None:
            return X
        way_out = "Use affinity='rbf' or 'nearest_neighbors'."
        check_memory(16 * X.shape[0] ** 2, "This affinity", way_out)
        return check_square(check_points(self.function(X), "affinity"), "affinity")

    def links(self, X: Matrix, columns: Array, n_jobs: int | None) -> Links:
        if self.points is not None:
            between = self.matrix(stack([self.points, X]))[-X.shape[0] :, : self.points.shape[0]]
            return Links(between @ columns, *_closest(self.points, X, n_jobs))
        assert self.fingerprints is not None
        fingerprints = fingerprints_of(X, n_jobs)
        distances, nearest, _ = Index(self.fingerprints).nearest(fingerprints, 2, n_jobs)
        sizes = np.abs(self.fingerprints[nearest[:, 0]]).max(axis=1)
        # Rounding is allowed for only as far as it leaves no doubt which row this is.
        allowed = np.clip(distances[:, 1] / 100, 1e-12 * sizes, GIVEN_NOISE * sizes)
        return Links(X @ columns, nearest[:, 0], distances[:, 0] <= allowed)


Similarity = NeighbourSimilarity | AnchorSimilarity | KernelSimilarity | GivenSimilarity


def as_affinity(
    matrix: Matrix, n_jobs: int | None, progress: Progress, keeps_diagonal: bool = False
) -> Affinity:
    """Of a symmetric matrix."""
    if is_dense(matrix) and np.count_nonzero(matrix[:: 1 + len(matrix) // 50]) < 1.5 * len(matrix):
        matrix = scipy.sparse.csr_array(matrix)  # under a thirtieth of it is filled
    if not is_dense(matrix) and matrix.data.min(initial=0) >= 0:
        edges = without_zeros(matrix) if keeps_diagonal else without_diagonal(matrix)
        return StoredAffinity(edges.astype(float, copy=False), n_jobs, progress)
    rows = StoredGram(matrix) if is_dense(matrix) else GramRows(matrix)
    loops = matrix.diagonal().astype(float) if keeps_diagonal else None
    return KernelAffinity(Engine(PRECOMPUTED, False, n_jobs, progress), rows, loops)


def symmetrised(matrix: Matrix) -> Matrix:
    """A copy. As scikit-learn does, it warns of a matrix that is not symmetric, and averages it."""
    mean: Matrix
    if is_dense(matrix):
        mean, gap = np.empty(matrix.shape, matrix.dtype), 0.0
        for rows in row_blocks(len(matrix), 256):  # in squares, for the cache
            for columns in row_blocks(rows.stop, 256):
                own, mirrored = matrix[rows, columns], matrix[columns, rows].T
                square = mean[rows, columns] = own + (mirrored - own) / 2
                mean[columns, rows] = square.T
                gap = max(gap, np.abs(square - own).max())
    else:
        mirror = matrix.T.tocsr()
        parts = ((getattr(matrix, n), getattr(mirror, n)) for n in ("indptr", "indices", "data"))
        if all(np.array_equal(*pair) for pair in parts):
            return mirror
        mean = (matrix / 2 + mirror / 2).tocsr()
        gap = float(abs(mean - matrix).max())
    if gap > 500 * np.finfo(matrix.dtype).eps * abs(mean.max()):
        warn("The affinity is not symmetric, so it is averaged with its transpose.")
    return mean


def fingerprints_of(rows: Matrix, n_jobs: int | None) -> Array:
    probes = np.random.default_rng(0).random((rows.shape[1], 2))
    if not is_dense(rows):
        return rows @ probes
    return dot(rows, probes, n_jobs, out=np.empty((len(rows), 2)))


def _rounded_zero(distances: Matrix) -> float:
    """The most that may stand for a row's distance to itself, among these given distances."""
    sample = distances[:: 1 + distances.shape[0] // 4]
    values = sample if is_dense(sample) else sample.data
    typical = float(np.median(values[values > 0])) if values.any() else 0.0
    own = distances.diagonal()  # where a large value only keeps a row from being its own neighbour
    return float(own[own < typical / 100].max(initial=GIVEN_NOISE * typical))


def _closest(points: Matrix, X: Matrix, n_jobs: int | None) -> tuple[Array, Array]:
    """For each row of X, the nearest of the points, and whether the row is that point."""
    distances, nearest, _ = Index(points).nearest(X, 1, n_jobs)
    return nearest[:, 0], distances[:, 0] == 0
