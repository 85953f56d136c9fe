"""Euclidean neighbours on the tile engine. Distances are squared here, and ties go by number."""

import numpy as np
import scipy.sparse

from kcpca._checks import check_memory
from kcpca._engine import Engine, Kernel, Progress
from kcpca._select import Selector
from kcpca._typing import Array, Points, Sparse

EXACT = Kernel("minus_sqeuclidean")
FIRST_ROOM = 48  # for each row's neighbours within a radius, before they have been counted


class Search:
    """The rows of X among those of Y; or if Y is X, among the others, or those of other classes."""

    def __init__(
        self,
        X: Points,
        Y: Points,
        n_jobs: int | None,
        progress: Progress,
        classes: Array | None = None,
    ) -> None:
        self.classes = classes
        self.engine = Engine(EXACT, False, n_jobs, progress, skips_diagonal=X is Y)
        self.x, self.y, self.y_ids, self.exact_rows = X, Y, np.arange(Y.shape[0]), None
        self.slack, self.scale = np.zeros(X.shape[0]), 1 + 1e-12
        if not (isinstance(X, np.ndarray) and isinstance(Y, np.ndarray)):
            return
        is_long = len(X) >= 32 and len(X) * len(Y) > 1e5
        if is_long:  # in sorted rows, each might be nearer than all before it
            self.y_ids = np.random.default_rng(0).permutation(len(Y))
        self.y = np.ascontiguousarray(Y[self.y_ids] if is_long else Y, np.float64)
        self.x = self.y if X is Y else np.ascontiguousarray(X, np.float64)
        self.exact_rows = self.x, self.y
        if is_long:
            self._screen_in_float32()

    def nearest(self, count: int) -> tuple[Array, Array]:
        n_rows = len(self.slack)
        selector, step = self._run(np.arange(n_rows + 1) * count, None), 1 + 2_000_000 // count
        for first in range(0, n_rows, step):
            selector.sort(first, min(n_rows, first + step), self.engine.n_jobs)
        keys, ids = (values[:-1].reshape(n_rows, count) for values in (selector.keys, selector.ids))
        return self._in_order(keys), self._in_order(ids)

    def within(self, squared_radius: float) -> Sparse:
        room = np.full(len(self.slack), FIRST_ROOM)
        selector = self._run(_starts(room), squared_radius)
        if (selector.counts > room).any():
            room = selector.counts
            check_edges(room.sum(), "radius")
            selector = self._run(_starts(room), squared_radius)
        used = np.flatnonzero(selector.ids < len(self.y_ids))
        parts = selector.keys[used], selector.ids[used], _starts(selector.counts)
        return self._in_order(scipy.sparse.csr_array(parts, (len(room), len(self.y_ids))))

    def _run(self, starts: Array, squared_radius: float | None) -> Selector:
        self.engine.progress.start("neighbours", len(self.slack) * len(self.y_ids))
        selector = Selector(
            starts, squared_radius, self.y_ids, self.slack, self.scale, self.exact_rows
        )
        if self.classes is not None:
            selector.skip_within(self.classes[self.y_ids])
        self.engine.select(self.x, self.y, selector)
        return selector

    def _in_order(self, by_row: Points) -> Points:
        return by_row[np.argsort(self.y_ids)] if self.engine.skips_diagonal else by_row

    def _screen_in_float32(self) -> None:
        """Unless its rounding would let many pairs through, as it does for distant groups."""
        pilot, depth = self.y[:48], self.y.shape[1]
        origin = np.median(pilot, axis=0)
        measure = Engine(Kernel("linear", origin=origin), n_jobs=self.engine.n_jobs).diagonal
        sizes = measure(self.x)
        largest = max(sizes.max(), 0 if self.x is self.y else measure(self.y).max())

        # Rounding moves |x - y|^2 by at most error (|x|^2 + |y|^2), and |y| <= |x| + |x - y|.
        error = (min(depth, 128) + depth / 128 + 8) * float(np.finfo(np.float32).eps)
        slack, gaps = 3 * error * sizes + 1e-32 * largest, -Engine(EXACT).gram(pilot, pilot)
        is_blurred = (gaps > 0) & (gaps < 3 * error * measure(pilot) + 1e-32 * largest)
        if largest and is_blurred.mean() < 0.01:
            unit = 2.0 ** -np.ceil(np.log2(largest) / 2)
            kernel = Kernel("screening", gamma=unit, origin=origin)
            self.engine = self.engine._replace(kernel=kernel, single=True)
            self.slack, self.scale = slack, unit**2 / 2 * (1 + 3 * error)


def largest_values(engine: Engine, points: Points, count: int) -> Sparse:
    """The largest kernel values in each row of K(points, points)."""
    n_rows = points.shape[0]
    starts = np.arange(n_rows + 1) * count
    selector = Selector(starts, None, np.arange(n_rows), np.zeros(n_rows), 1, None)
    engine.progress.start("strongest edges", n_rows**2)
    engine.select(points, points, selector)
    values, columns = (found[:-1].reshape(n_rows, count) for found in (selector.keys, selector.ids))
    return graph_of(-values, columns, n_rows)


def graph_of(values: Array, columns: Array, n_columns: int) -> Sparse:
    """With the same number of edges in each row. A stored zero is still an edge."""
    n_rows, count = columns.shape
    parts = values.ravel(), columns.flatten(), np.arange(n_rows + 1) * count
    return scipy.sparse.csr_array(parts, (n_rows, n_columns))


def check_edges(n_edges: float, parameter: str) -> None:
    # A graph is held several times over on the way to its Laplacian.
    check_memory(64 * n_edges, f"A graph of {n_edges:,.0f} neighbours", f"Lower {parameter}.")


def _starts(counts: Array) -> Array:
    return np.append(0, np.cumsum(counts))
