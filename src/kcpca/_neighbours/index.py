"""Rows and a metric, and the quickest way to search them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from kcpca._checks import check_memory, check_params, largest_entry
from kcpca._engine import Kernel, Progress, features, sparse_features
from kcpca._neighbours.search import Search, check_edges, graph_of
from kcpca._typing import Array, Points, Sparse

OWN_METRICS = ("euclidean", "cosine")
ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")  # scikit-learn's, which are only hints here
QUIET = Progress()


class Nearest(NamedTuple):
    """Each row's neighbours, nearest first."""

    distances: Array
    indices: Array

    def graph(self, n_columns: int) -> Sparse:
        return graph_of(self.distances, self.indices, n_columns)


class Index(NamedTuple):
    """Its searches take checked rows; or None for its own, each among the others."""

    points: Points  # for a precomputed metric, the distances
    metric: str | Callable[..., float] = "euclidean"
    params: dict[str, Any] | None = None

    def nearest(
        self, X: Points | None, count: int, n_jobs: int | None, progress: Progress = QUIET
    ) -> Nearest:
        n_rows = (self.points if X is None else X).shape[0]
        most = self.points.shape[0] - (X is None)
        if count > most:
            raise ValueError(
                f"n_neighbors={count} is more than the {most} rows there are to choose from "
                f"(n_samples={self.points.shape[0]})."
            )
        check_memory(
            32 * n_rows * count, f"Finding {n_rows * count:,} neighbours", "Lower n_neighbors."
        )
        if self.metric not in OWN_METRICS:
            found = Nearest(*self.scikit_learn(n_jobs).kneighbors(self._as_given(X), count))
            if not np.isfinite(found.distances).all():
                row = np.isfinite(found.distances).all(axis=1).argmin()
                raise ValueError(f"metric={self.metric!r} gives NaN or infinity for row {row}.")
            return found
        search, unit = self._search(X, n_jobs, progress)
        squares, indices = search.nearest(count)
        return Nearest(self._distances(squares, unit), indices)

    def within(
        self, X: Points | None, radius: float, n_jobs: int | None, progress: Progress = QUIET
    ) -> Sparse:
        """The distances up to the radius, of which a stored zero is still an edge."""
        if self.metric not in OWN_METRICS:
            graph = self.scikit_learn(n_jobs).radius_neighbors_graph(
                self._as_given(X), radius, mode="distance"
            )
            return scipy.sparse.csr_array(graph, dtype=np.float64)
        search, unit = self._search(X, n_jobs, progress)
        # A little wider, so that a pair at just the radius is not lost in the squaring.
        reach = 2 * radius if self.metric == "cosine" else min(radius / unit, 1e150) ** 2
        graph = search.within(reach * (1 + 1e-15))
        graph.data = self._distances(graph.data, unit)
        graph.sort_indices()
        return graph

    def graph(
        self,
        X: Points | None,
        count: int | None,
        radius: float | None,
        n_jobs: int | None,
        progress: Progress = QUIET,
    ) -> Sparse:
        """Of the radius if there is one, and otherwise of the count."""
        if radius is not None:
            return self.within(X, radius, n_jobs, progress)
        assert count is not None
        check_edges((self.points if X is None else X).shape[0] * count, "n_neighbors")
        return self.nearest(X, count, n_jobs, progress).graph(self.points.shape[0])

    def nearest_by_class(
        self, classes: Array, count: int, is_same: bool, n_jobs: int | None, progress: Progress
    ) -> Sparse:
        """Euclidean distances to up to `count` of each row's own class, or of the others."""
        n_rows = len(classes)
        check_edges(n_rows * min(count, n_rows), "the counts of neighbours")
        if not is_same:
            squares, ids = Search(self.points, self.points, n_jobs, progress, classes).nearest(
                min(count, n_rows - 1)
            )
            rows, places = np.nonzero(ids < n_rows)
            return scipy.sparse.csr_array(
                (np.sqrt(squares[rows, places]), (rows, ids[rows, places])), (n_rows, n_rows)
            )
        parts = [(np.empty(0), classes[:0], classes[:0])]
        for members in np.split(
            np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1]
        ):
            if size := min(count, len(members) - 1):
                distances, ids = Index(self.points[members]).nearest(None, size, n_jobs, progress)
                parts.append((distances.ravel(), np.repeat(members, size), members[ids].ravel()))
        distances, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return scipy.sparse.csr_array((distances, (rows, columns)), (n_rows, n_rows))

    def scikit_learn(self, n_jobs: int | None, **settings: Any) -> Any:
        from sklearn.neighbors import NearestNeighbors

        params = dict(self.params or {})
        settings = {"metric": self.metric, "p": params.pop("p", 2), "n_jobs": n_jobs} | settings
        return NearestNeighbors(metric_params=params or None, **settings).fit(
            self._as_given(self.points)
        )

    def _as_given(self, X: Points | None) -> Points | None:
        """scikit-learn wants a precomputed graph's rows in order of distance."""
        if self.metric != "precomputed" or not scipy.sparse.issparse(X):
            return X
        from sklearn.neighbors import sort_graph_by_row_values

        return sort_graph_by_row_values(X, copy=True, warn_when_not_sorted=False)

    def _search(
        self, X: Points | None, n_jobs: int | None, progress: Progress
    ) -> tuple[Any, float]:
        """Also gives the unit of its distances, which keeps their squares in range."""
        both, unit = [self.points] if X is None else [X[:], self.points], 1.0
        if self.metric == "cosine":
            both = [_on_the_sphere(points) for points in both]
        elif 0 < (size := max(map(largest_entry, both))) < 1e-100 or size > 1e140:
            unit = 2.0 ** np.floor(np.log2(size if size < 1 else size / 1e140))
            both = [points / unit for points in both]
        return _quickest_search(both[0], both[-1], n_jobs, progress), unit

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


def _quickest_search(X: Points, Y: Points, n_jobs: int | None, progress: Progress) -> Any:
    n_rows, depth = min(X.shape[0], Y.shape[0]), X.shape[1]
    is_dense = isinstance(X, np.ndarray) and isinstance(Y, np.ndarray)
    if not (is_dense and depth <= 10 and n_rows > 200 * 2.2**depth):
        return Search(X, Y, n_jobs, progress)
    if X is Y and depth > 1 and n_rows < 100_000 * 2.2**depth:
        search = Search(X, Y, n_jobs, progress)
        if search.boxes is not None:
            return search
    from kcpca._neighbours.tree import TreeSearch  # SciPy's trees are slow to import

    return TreeSearch(X, Y, n_jobs, progress)


def _on_the_sphere(points: Points) -> Points:
    """Unit rows. Rows of zeros get a column to themselves, at a cosine of 0 from all others."""
    if isinstance(points, np.ndarray):
        rows = features(Kernel("cosine"), points)
        return np.column_stack([rows, ~rows.any(axis=1)])
    rows = sparse_features(Kernel("cosine"), points)
    is_zero = scipy.sparse.csr_array((abs(rows).sum(axis=1) == 0)[:, None].astype(float))
    return scipy.sparse.hstack([rows, is_zero], "csr")
