"""Euclidean neighbours on the tile engine. Distances are squared here, and ties go by number."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from kcpca._checks import check_memory
from kcpca._engine import Engine, Kernel, Progress, precision
from kcpca._loops.boxes import Boxes
from kcpca._loops.select import Selector
from kcpca._neighbours.places import places
from kcpca._typing import Array, Points, Sparse, is_dense

EXACT = Kernel("minus_sqeuclidean")
FIRST_ROOM = 48  # for each row's neighbours within a radius, before they have been counted
FEWEST_BOXED = 1000


class Rounding(NamedTuple):
    """As Selector takes it."""

    slack: Array
    scale: float
    error: float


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
        self.boxes: Boxes | None = None
        self.engine = Engine(EXACT, False, n_jobs, progress, skips_diagonal=X is Y)
        self.x, self.y, self.y_ids, self.exact_rows = X, Y, np.arange(Y.shape[0]), None
        self.rounding = Rounding(np.zeros(X.shape[0]), 1, 1e-12)
        if not (is_dense(X) and is_dense(Y)):
            return
        if len(X) >= 32 and len(X) * len(Y) > 1e5:
            # In sorted rows, each might be nearer than all before it.
            self.y_ids = np.random.default_rng(0).permutation(len(Y))
            self._screen_in_float32()
            Y = Y[self.y_ids]
        self.y = np.ascontiguousarray(Y, np.float64)
        self.x = self.y if self.engine.skips_diagonal else np.ascontiguousarray(X, np.float64)
        self.exact_rows = self.x, self.y

    def nearest(self, count: int) -> tuple[Array, Array]:
        n_rows = self.x.shape[0]
        selector, step = self._run(np.arange(n_rows + 1) * count, None), 1 + 2_000_000 // count
        for first in range(0, n_rows, step):
            selector.sort(first, min(n_rows, first + step), self.engine.n_jobs)
        keys, ids = (values[:-1].reshape(n_rows, count) for values in (selector.keys, selector.ids))
        return self._in_order(keys), self._in_order(ids)

    def within(self, squared_radius: float) -> Sparse:
        room = np.full(self.x.shape[0], FIRST_ROOM)
        selector = self._run(_starts(room), squared_radius)
        if (selector.counts > room).any():
            room = selector.counts
            check_edges(room.sum(), "radius")
            selector = self._run(_starts(room), squared_radius)
        used = np.flatnonzero(selector.ids < len(self.y_ids))
        parts = selector.keys[used], selector.ids[used], _starts(selector.counts)
        return self._in_order(scipy.sparse.csr_array(parts, (len(room), len(self.y_ids))))

    def _run(self, starts: Array, squared_radius: float | None) -> Selector:
        self.engine.progress.start("neighbours", self.x.shape[0] * len(self.y_ids))
        selector = Selector(starts, squared_radius, self.y_ids, *self.rounding, self.exact_rows)
        if self.classes is not None:
            selector.skip_within(self.classes[self.y_ids])
        if self.boxes is not None:
            selector.skip_far(self.boxes)
        self.engine.select(self.x, self.y, selector)
        return selector

    def _in_order(self, by_row: Points) -> Points:
        if not self.engine.skips_diagonal:
            return by_row
        ranks = np.empty_like(self.y_ids)
        ranks[self.y_ids] = np.arange(len(ranks))
        return by_row[ranks]

    def _screen_in_float32(self) -> None:
        """Unless its rounding would let many pairs through, as it does for distant groups."""
        X, Y, n_jobs = self.x, self.y, self.engine.n_jobs
        few, depth = np.asarray(Y[self.y_ids[:192]], np.float64), Y.shape[1]
        pilot, origin = few[:48], np.median(few[:48], axis=0)
        measure = Engine(Kernel("linear", origin=origin), n_jobs=n_jobs).diagonal
        sizes = measure(X)
        largest = max(sizes.max(), 0 if X is Y else measure(Y).max())

        # Rounding moves |x - y|^2 by at most e (|x|^2 + |y|^2), and |y| <= |x| + |x - y|.
        error = 3 * (min(depth, 128) + depth / 128 + 8) * precision.FLOAT32_EPS
        gaps = -Engine(EXACT, n_jobs=n_jobs).gram(pilot, pilot)
        errors = error * measure(pilot) + 1e-32 * largest
        if not (largest and precision.float32_for_screening(gaps, errors)):
            return
        if X is Y and len(X) >= FEWEST_BOXED:
            self.boxes = Boxes(places(n_jobs, X, few, origin, sizes))
            self.y_ids = self.boxes.order
        unit = 2.0 ** -np.ceil(np.log2(largest) / 2)
        kernel = Kernel("screening", gamma=unit, origin=origin)
        self.engine = self.engine._replace(kernel=kernel, float32=True)
        slack = error * (sizes[self.y_ids] if X is Y else sizes) + 1e-32 * largest
        self.rounding = Rounding(slack, unit**2 / 2, error)


def largest_values(engine: Engine, points: Points, count: int) -> Sparse:
    """The largest kernel values in each row of K(points, points)."""
    n_rows = points.shape[0]
    starts = np.arange(n_rows + 1) * count
    selector = Selector(starts, None, np.arange(n_rows), np.zeros(n_rows), 1, 0, None)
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
