"""Rows and a metric, and the quickest way to search them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from kcpca._checks import check_memory, check_params, largest_entry
from kcpca._checks.narrowing import with_short_indices
from kcpca._engine import Kernel, Progress, features, sparse_features
from kcpca._neighbours.copies import nearest_despite_copies
from kcpca._neighbours.planning import Planner
from kcpca._neighbours.search import Found, check_edges, graph_of
from kcpca._parallel.openmp import allowed_threads
from kcpca._typing import Array, Matrix, Sparse, is_dense, saved_as

OWN_METRICS = ("euclidean", "cosine")
ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")  # scikit-learn's, which are only hints here
QUIET = Progress()


class Nearest(NamedTuple):
    """Each row's neighbours, nearest first."""

    distances: Array
    indices: Array
    recall: float = 1.0  # the share of the true ones, as measured


class Graph(NamedTuple):
    distances: Sparse  # of which a stored zero is still an edge
    recall: float = 1.0


@saved_as("index", "points metric params recall")
class Index(NamedTuple):
    """Its searches take checked rows; or None for its own, each among the others."""

    points: Matrix  # for a precomputed metric, the distances
    metric: str | Callable[..., float] = "euclidean"
    params: dict[str, Any] | None = None
    recall: float | None = None  # the least share of the true neighbours; None for all of them

    def nearest(
        self, X: Matrix | None, count: int, n_jobs: int | None, progress: Progress = QUIET
    ) -> Nearest:
        n_edges = (self.points if X is None else X).shape[0] * count
        most = self.points.shape[0] - (X is None)
        if count > most:
            raise ValueError(
                f"n_neighbors={count} is more than the {most} rows there are to choose from "
                f"(n_samples={self.points.shape[0]})."
            )
        check_memory(32 * n_edges, f"Finding {n_edges:,} neighbours", "Lower n_neighbors.")
        if self.metric not in OWN_METRICS:
            with self._scikit_learn_search(n_jobs) as search:
                found = Nearest(*search.kneighbors(self._converted(X), count))
            if not np.isfinite(found.distances).all():
                row = np.isfinite(found.distances).all(axis=1).argmin()
                raise ValueError(f"metric={self.metric!r} gives NaN or infinity for row {row}.")
            return found
        x, y, unit = self._euclidean_rows(X)
        squares, indices, recall = nearest_despite_copies(
            lambda x, y, _: Planner(x, y, n_jobs, progress).nearest(count, self.recall), x, y, count
        )
        distances = self._distances(squares, unit)
        if self.metric == "cosine":  # an empty row is at 1 from every other, and ties go by index
            empty, firsts = np.flatnonzero(_is_empty(x)), np.arange(count)
            distances[empty] = 1
            indices[empty] = firsts + (firsts >= empty[:, None]) if X is None else firsts
        return Nearest(distances, indices, recall)

    def within(
        self, X: Matrix | None, radius: float, n_jobs: int | None, progress: Progress = QUIET
    ) -> Sparse:
        """The distances up to the radius, of which a stored zero is still an edge."""
        if self.metric not in OWN_METRICS:
            with self._scikit_learn_search(n_jobs) as search:
                graph = search.radius_neighbors_graph(self._converted(X), radius, "distance")
            return scipy.sparse.csr_array(graph, dtype=np.float64)
        x, y, unit = self._euclidean_rows(X, scatters_empty=radius < 1)
        # A little wider, so that a pair at just the radius is not lost in the squaring.
        reach = 2 * radius if self.metric == "cosine" else min(radius / unit, 1e150) ** 2
        graph = Planner(x, y, n_jobs, progress).within(reach * (1 + 1e-15))
        graph.data = self._distances(graph.data, unit)
        if self.metric == "cosine":
            graph.data[np.repeat(_is_empty(x), np.diff(graph.indptr))] = 1
        graph.sort_indices()
        return graph

    def graph(
        self,
        X: Matrix | None,
        count: int | None,
        radius: float | None,
        n_jobs: int | None,
        progress: Progress = QUIET,
    ) -> Graph:
        """Of the radius if there is one, and otherwise of the count."""
        if radius is not None:
            return Graph(self.within(X, radius, n_jobs, progress))
        assert count is not None
        check_edges((self.points if X is None else X).shape[0] * count, "n_neighbors")
        distances, indices, recall = self.nearest(X, count, n_jobs, progress)
        return Graph(graph_of(distances, indices, self.points.shape[0]), recall)

    def nearest_by_class(
        self, classes: Array, count: int, is_same: bool, n_jobs: int | None, progress: Progress
    ) -> Graph:
        """Euclidean distances to up to `count` of each row's own class, or of the others."""
        points, n_rows = self.points, len(classes)
        check_edges(n_rows * min(count, n_rows), "the counts of neighbours")
        count = min(count, n_rows - 1)
        if is_same:
            count = min(count, int(np.bincount(classes).max()) - 1)
            distances, indices = np.zeros((n_rows, count)), np.full((n_rows, count), n_rows)
            by_class, recall = np.argsort(classes, kind="stable"), 1.0
            for members in np.split(by_class, np.cumsum(np.bincount(classes))[:-1]):
                if k := min(count, len(members) - 1):
                    own = self._replace(points=points[members]).nearest(None, k, n_jobs, progress)
                    distances[members, :k], indices[members, :k] = own[0], members[own.indices]
                    recall -= (1 - own.recall) * len(members) / n_rows
        else:

            def search(x: Matrix, y: Matrix, kept: Array | slice) -> Found:
                return Planner(x, y, n_jobs, progress, classes[kept]).nearest(count, self.recall)

            squares, indices, recall = nearest_despite_copies(
                search, points, points, count, classes
            )
            distances = np.sqrt(squares)
        is_found = indices < n_rows
        edges = np.nonzero(is_found)[0], indices[is_found]
        return Graph(scipy.sparse.csr_array((distances[is_found], edges), (n_rows,) * 2), recall)

    def effective_metric(self) -> tuple[Any, dict[str, Any]]:
        """With its parameters, as scikit-learn names them. It refuses what it does not know."""
        if self.metric in (*OWN_METRICS, "precomputed"):
            return self.metric, dict(self.params or {})
        search = self._replace(points=self.points[:2]).scikit_learn(1)
        return search.effective_metric_, search.effective_metric_params_

    def scikit_learn(self, n_jobs: int | None, **settings: Any) -> Any:
        from sklearn.neighbors import NearestNeighbors

        params = dict(self.params or {})
        settings = {"metric": self.metric, "p": params.pop("p", 2), "n_jobs": n_jobs} | settings
        search = NearestNeighbors(metric_params=params or None, **settings)
        return search.fit(self._converted(self.points))

    @contextmanager
    def _scikit_learn_search(self, n_jobs: int | None) -> Iterator[Any]:
        """scikit-learn's search, on no more threads than ours may have.

        Its own n_jobs counts Python's threads only, and they are slow to start unless asked for.
        """
        from kcpca._parallel.blas import one_blas_thread  # slow to import

        n_threads = allowed_threads(n_jobs)
        with one_blas_thread, _openmp_runtimes().limit(limits=n_threads):
            yield self.scikit_learn(1 if n_jobs is None else n_threads)

    def _converted(self, X: Matrix | None) -> Matrix | None:
        """For scikit-learn: truth values as such, and a graph's rows in order of distance."""
        from sklearn.metrics.pairwise import PAIRWISE_BOOLEAN_FUNCTIONS
        from sklearn.neighbors import sort_graph_by_row_values

        if is_dense(X) and self.metric in PAIRWISE_BOOLEAN_FUNCTIONS:
            truths = X.astype(bool)
            return truths if np.array_equal(truths, X) else X
        if self.metric == "precomputed" and scipy.sparse.issparse(X):
            return sort_graph_by_row_values(X, copy=True, warn_when_not_sorted=False)
        return None if X is None else with_short_indices(X)

    def _euclidean_rows(
        self, X: Matrix | None, scatters_empty: bool = False
    ) -> tuple[Matrix, Matrix, float]:
        """X and the points, for a Euclidean search; and a unit that keeps its squares in range."""
        both, unit = [self.points] if X is None else [X[:], self.points], 1.0
        if self.metric == "cosine":
            poles = (3, -3) if scatters_empty else (0, 0)
            both = list(map(_on_the_sphere, both, poles, strict=False))
        elif 0 < (size := max(map(largest_entry, both))) < 1e-100 or size > 1e140:
            unit = 2.0 ** np.floor(np.log2(size if size < 1 else size / 1e140))
            both = [points / unit for points in both]
        return both[0], both[-1], unit

    def _distances(self, squares: Array, unit: float) -> Array:
        if self.metric == "cosine":
            return squares / 2
        distances = np.sqrt(squares, out=squares)
        return distances if unit == 1 else distances * unit


def check_metric(
    metric: Any, params: Any = None, p: float = 2
) -> tuple[Any, dict[str, Any] | None]:
    """The metric under our own name if it has one, and its parameters."""
    if not (isinstance(metric, str) or callable(metric)):
        raise TypeError(f"metric must be a name or a callable, not {metric!r}.")
    params = ({"p": p} if metric == "minkowski" else {}) | check_params(params, "metric_params")
    if metric == "l2" or (metric == "minkowski" and params.keys() == {"p"} and params["p"] == 2):
        return "euclidean", None
    return metric, params or None


def _on_the_sphere(points: Matrix, step: int) -> Matrix:
    """Unit rows. Empty rows get a last column to themselves, at a cosine of 0 from the others.

    Along it they are `step` apart, which can put them beyond a radius of each other too.
    """
    rows = (features if is_dense(points) else sparse_features)(Kernel("cosine"), points)
    is_empty = ~rows.any(axis=1) if is_dense(rows) else abs(rows).sum(axis=1) == 0
    column = (is_empty * (1.0 + step * np.cumsum(is_empty)))[:, None]
    if is_dense(rows):
        return np.hstack([rows, column])
    return scipy.sparse.hstack([rows, scipy.sparse.csr_array(column)], "csr")


def _is_empty(on_the_sphere: Matrix) -> Array:
    return on_the_sphere[:, -1:].sum(axis=1) != 0


@cache
def _openmp_runtimes() -> Any:
    import sklearn.neighbors  # noqa: F401  (loads its own runtime, for the controller to find)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")
