"""Euclidean neighbours on the tile engine. Distances are squared here, and ties go by index."""

from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse

from kcpca._checks import check_memory
from kcpca._engine import Engine, Kernel, Progress, costs, precision, row_blocks
from kcpca._loops.boxes import Boxes
from kcpca._loops.select import Selector
from kcpca._neighbours.axes import box_coordinates
from kcpca._typing import Array, Matrix, Points, Sparse, is_dense

MINUS_SQUARED_DISTANCE = Kernel("minus_sqeuclidean")
FIRST_ROOM = 48  # for each row's neighbours within a radius, before they have been counted
FEWEST_BOXED = 1000


class Search(Protocol):
    """For the rows of X, among those of Y; or if Y is X, among the others."""

    def nearest(self, count: int) -> tuple[Array, Array]: ...
    def within(self, squared_radius: float) -> Sparse: ...


class Rounding(NamedTuple):
    """As Selector takes it."""

    slack: Array
    scale: float
    error: float


class TileSearch:
    """A search by brute force. With `classes`, it is among the rows of other classes."""

    def __init__(
        self,
        X: Matrix,
        Y: Matrix,
        n_jobs: int | None,
        progress: Progress,
        classes: Array | None = None,
    ) -> None:
        self.classes = classes
        self.boxes: Boxes | None = None
        self.engine = Engine(MINUS_SQUARED_DISTANCE, False, n_jobs, progress, skips_diagonal=X is Y)
        self.x, self.y, self.y_ids, self.exact_rows = X, Y, np.arange(Y.shape[0]), None
        self.rounding = Rounding(np.zeros(X.shape[0]), 1, 1e-12)
        if not (is_dense(X) and is_dense(Y)):
            return
        if costs.prefers_screening(len(X), len(Y)):
            # In sorted rows, each might be nearer than all before it.
            self.y_ids = np.random.default_rng(0).permutation(len(Y))
            self._screen_in_float32(X, Y)
            Y = Y[self.y_ids]
        self.y = np.ascontiguousarray(Y, np.float64)
        self.x = self.y if self.engine.skips_diagonal else np.ascontiguousarray(X, np.float64)
        self.exact_rows = self.x, self.y

    def nearest(self, count: int) -> tuple[Array, Array]:
        n_rows = self.x.shape[0]
        selector = self._run(np.arange(n_rows + 1) * count, None)
        for block in row_blocks(n_rows, 1 + 2_000_000 // count):  # Ctrl-C waits for one
            selector.sort(block.start, min(n_rows, block.stop), self.engine.n_jobs)
        squares, indices = _selected(selector, n_rows)
        return self._in_order(squares), self._in_order(indices)

    def within(self, squared_radius: float) -> Sparse:
        room = np.full(self.x.shape[0], FIRST_ROOM)
        selector = self._run(_starts(room), squared_radius)
        if (selector.counts > room).any():
            room = selector.counts
            check_edges(room.sum(), "radius")
            selector = self._run(_starts(room), squared_radius)
        used = np.flatnonzero(selector.ids < len(self.y_ids))
        arrays = selector.keys[used], selector.ids[used], _starts(selector.counts)
        return self._in_order(scipy.sparse.csr_array(arrays, (len(room), len(self.y_ids))))

    def _run(self, starts: Array, squared_radius: float | None) -> Selector:
        self.engine.progress.start("neighbours", self.x.shape[0] * len(self.y_ids))
        selector = Selector(starts, squared_radius, self.y_ids, *self.rounding, self.exact_rows)
        if self.classes is not None:
            selector.skip_within(self.classes[self.y_ids])
        if self.boxes is not None:
            selector.skip_far(self.boxes)
        self.engine.select(self.x, self.y, selector)
        return selector

    def _in_order[M: (Array, Sparse)](self, by_row: M) -> M:
        if not self.engine.skips_diagonal:
            return by_row
        ranks = np.empty_like(self.y_ids)
        ranks[self.y_ids] = np.arange(len(ranks))
        return by_row[ranks]

    def _screen_in_float32(self, X: Array, Y: Array) -> None:
        """Unless its rounding would let many pairs through, as it does for distant clusters."""
        n_jobs, n_features = self.engine.n_jobs, Y.shape[1]
        sample = np.asarray(Y[self.y_ids[:192]], np.float64)
        pilot, origin = sample[:48], np.median(sample[:48], axis=0)
        squared_norms = Engine(Kernel("linear", origin=origin), n_jobs=n_jobs).diagonal
        x_norms = squared_norms(X)
        largest = max(x_norms.max(), 0 if X is Y else squared_norms(Y).max())

        # Rounding moves |x - y|^2 by at most e (|x|^2 + |y|^2), and |y| <= |x| + |x - y|.
        error = 3 * (min(n_features, 128) + n_features / 128 + 8) * precision.FLOAT32_EPS
        gaps = -Engine(MINUS_SQUARED_DISTANCE, n_jobs=n_jobs).gram(pilot, pilot)
        errors = error * squared_norms(pilot) + 1e-32 * largest
        if not (largest and precision.float32_for_screening(gaps, errors)):
            return
        if X is Y and len(X) >= FEWEST_BOXED:
            self.boxes = Boxes(box_coordinates(n_jobs, X, sample, origin, x_norms))
            self.y_ids = self.boxes.order
        unit = 2.0 ** -np.ceil(np.log2(largest) / 2)
        kernel = Kernel("screening", gamma=unit, origin=origin)
        self.engine = self.engine._replace(kernel=kernel).in_float32(True)
        slack = error * (x_norms[self.y_ids] if X is Y else x_norms) + 1e-32 * largest
        self.rounding = Rounding(slack, unit**2 / 2, error)


def largest_values(engine: Engine, points: Points, count: int) -> Sparse:
    """The largest kernel values in each row of K(points, points)."""
    n_rows = points.shape[0]
    starts = np.arange(n_rows + 1) * count
    selector = Selector(starts, None, np.arange(n_rows), np.zeros(n_rows), 1, 0, None)
    engine.progress.start("strongest edges", n_rows**2)
    engine.select(points, points, selector)
    values, columns = _selected(selector, n_rows)
    return graph_of(-values, columns, n_rows)


def graph_of(values: Array, columns: Array, n_columns: int) -> Sparse:
    """With the same number of edges in each row. A stored zero is still an edge."""
    n_rows, count = columns.shape
    arrays = values.ravel(), columns.flatten(), np.arange(n_rows + 1) * count
    return scipy.sparse.csr_array(arrays, (n_rows, n_columns))


def check_edges(n_edges: float, parameter: str) -> None:
    # A graph is held several times over on the way to its Laplacian.
    check_memory(64 * n_edges, f"A graph of {n_edges:,.0f} neighbours", f"Lower {parameter}.")


def _selected(selector: Selector, n_rows: int) -> tuple[Array, Array]:
    """Where each row has the same count."""
    return selector.keys[:-1].reshape(n_rows, -1), selector.ids[:-1].reshape(n_rows, -1)


def _starts(counts: Array) -> Array:
    return np.append(0, np.cumsum(counts))
