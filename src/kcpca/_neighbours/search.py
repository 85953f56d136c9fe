"""Euclidean neighbours on the tile engine. Distances are squared here, and ties go by index."""

from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.sparse

from kcpca._checks import check_memory
from kcpca._engine import Engine, Kernel, Progress, costs, precision, row_blocks
from kcpca._loops.select import Selector
from kcpca._neighbours.axes import squares_from, unit_for
from kcpca._typing import Array, Matrix, Points, Sparse, is_dense

MINUS_SQUARED_DISTANCE = Kernel("minus_sqeuclidean")
FIRST_ROOM = 48  # for each row's neighbours within a radius, before they have been counted
FORETASTE_STRIDE = 31

type Classes = tuple[Array, Array]  # of X and of Y: neighbours are of different classes


class Found(NamedTuple):
    squares: Array
    indices: Array
    recall: float


class Search(Protocol):
    """For the rows of X, among those of Y; or if Y is X, among the others."""

    def nearest(self, count: int) -> tuple[Array, Array]: ...
    def within(self, squared_radius: float) -> Sparse: ...


class Rounding(NamedTuple):
    """As Selector takes it."""

    slack: Array
    scale: float
    error: float


class SelectingSearch:
    """One that offers pairs to a Selector."""

    n_rows: int  # of X
    y_ids: Array
    rounding: Rounding
    exact_rows: tuple[Array, Array] | None
    classes: Classes | None
    n_jobs: int | None

    def nearest(self, count: int) -> tuple[Array, Array]:
        selector = self._run(np.arange(self.n_rows + 1) * count, None)
        for block in row_blocks(self.n_rows, 1 + 2_000_000 // count):  # Ctrl-C waits for one
            selector.sort(block.start, min(self.n_rows, block.stop), self.n_jobs)
        squares, indices = selected(selector, self.n_rows)
        return self._in_order(squares), self._in_order(indices)

    def within(self, squared_radius: float) -> Sparse:
        room = np.full(self.n_rows, FIRST_ROOM)
        selector = self._run(starts_of(room), squared_radius)
        if (selector.counts > room).any():
            room = selector.counts
            check_edges(room.sum(), "radius")
            selector = self._run(starts_of(room), squared_radius)
        used = np.flatnonzero(selector.ids < len(self.y_ids))
        arrays = selector.keys[used], selector.ids[used], starts_of(selector.counts)
        return self._in_order(scipy.sparse.csr_array(arrays, (len(room), len(self.y_ids))))

    def _selector(self, starts: Array, squared_radius: float | None) -> Selector:
        selector = Selector(starts, squared_radius, self.y_ids, *self.rounding, self.exact_rows)
        if self.classes is not None:
            selector.skip_within(*self.classes)
        return selector

    def _run(self, starts: Array, squared_radius: float | None) -> Selector:
        self._fill(selector := self._selector(starts, squared_radius))
        return selector

    def _fill(self, selector: Selector) -> None:
        raise NotImplementedError

    def _in_order[M: (Array, Sparse)](self, by_row: M) -> M:
        return by_row


class TileSearch(SelectingSearch):
    """A search by brute force."""

    stage = "neighbours"  # of the progress bar

    def __init__(
        self,
        X: Matrix,
        Y: Matrix,
        n_jobs: int | None,
        progress: Progress,
        classes: Classes | None = None,
    ) -> None:
        self.engine = Engine(MINUS_SQUARED_DISTANCE, False, n_jobs, progress, skips_diagonal=X is Y)
        self.n_rows, self.n_jobs, self.classes = X.shape[0], n_jobs, classes
        self.x, self.y, self.y_ids, self.exact_rows = X, Y, np.arange(Y.shape[0]), None
        self.rounding, self.has_foretaste = Rounding(np.zeros(X.shape[0]), 1, 1e-12), False
        if not (is_dense(X) and is_dense(Y)):
            return
        # In sorted rows, each might be nearer than all before it. So they are shuffled, or if
        # that copy would cost too much, a few of them are searched first.
        is_large = costs.prefers_screening(len(X), len(Y))
        self.has_foretaste = is_large and len(Y) > FORETASTE_STRIDE * max(len(X) // 4, 256)
        if is_large and not self.has_foretaste:
            self.y_ids = order = np.random.default_rng(0).permutation(len(Y))
            if classes is not None:
                self.classes = classes[0][order] if X is Y else classes[0], classes[1][order]
            X, Y = (Y[order],) * 2 if X is Y else (X, Y[order])
        if is_large:
            self._screen_in_float32(X, Y)
        self.x, self.y = self.exact_rows = in_one_precision(X, Y)

    def _fill(self, selector: Selector) -> None:
        if self.has_foretaste and selector.count:
            some, classes = slice(None, None, FORETASTE_STRIDE), self.classes
            classes = classes and (classes[0], classes[1][some].copy())
            search = TileSearch(self.x, self.y[some], self.n_jobs, Progress(), classes)
            search.stage = self.stage
            selector.limit(search.nearest(selector.count)[0][:, -1])
        self.engine.progress.start(self.stage, self.n_rows * len(self.y_ids))
        self.engine.select(self.x, self.y, selector)

    def _in_order[M: (Array, Sparse)](self, by_row: M) -> M:
        if not self.engine.skips_diagonal:
            return by_row
        ranks = np.empty_like(self.y_ids)
        ranks[self.y_ids] = np.arange(len(ranks))
        return by_row[ranks]

    def _screen_in_float32(self, X: Array, Y: Array) -> None:
        """Unless its rounding would let many pairs through, as it does for distant clusters."""
        n_jobs, n_features = self.n_jobs, Y.shape[1]
        pilot = np.asarray(Y[np.random.default_rng(0).integers(len(Y), size=48)], np.float64)
        x_norms = squares_from(origin := np.median(pilot, axis=0), X, n_jobs)
        largest = max(x_norms.max(), 0 if X is Y else squares_from(origin, Y, n_jobs).max())

        # Rounding moves |x - y|^2 by at most e (|x|^2 + |y|^2), and |y| <= |x| + |x - y|.
        error = 3 * (min(n_features, 128) + n_features / 128 + 8) * precision.FLOAT32_EPS
        gaps = -Engine(MINUS_SQUARED_DISTANCE, n_jobs=n_jobs).gram(pilot, pilot)
        errors = error * squares_from(origin, pilot, n_jobs) + 1e-32 * largest
        if not (largest and precision.float32_for_screening(gaps, errors)):
            return
        kernel = Kernel("screening", gamma=unit_for(largest), origin=origin)
        self.engine = self.engine._replace(kernel=kernel).in_float32(True)
        self.rounding = Rounding(error * x_norms + 1e-32 * largest, kernel.gamma**2 / 2, error)


def in_one_precision(X: Any, Y: Any) -> tuple[Array, Array]:
    """And in C order, as a Selector measures them."""
    y = np.ascontiguousarray(Y, np.result_type(X.dtype, Y.dtype))
    return y if X is Y else np.ascontiguousarray(X, y.dtype), y


def largest_values(engine: Engine, points: Points, count: int) -> Sparse:
    """The largest kernel values in each row of K(points, points)."""
    n_rows = points.shape[0]
    starts = np.arange(n_rows + 1) * count
    selector = Selector(starts, None, np.arange(n_rows), np.zeros(n_rows), 1, 0, None)
    engine.progress.start("strongest edges", n_rows**2)
    engine.select(points, points, selector)
    values, columns = selected(selector, n_rows)
    return graph_of(-values, columns, n_rows)


def graph_of(values: Array, columns: Array, n_columns: int) -> Sparse:
    """With the same number of edges in each row. A stored zero is still an edge."""
    n_rows, count = columns.shape
    arrays = values.ravel(), columns.flatten(), np.arange(n_rows + 1) * count
    return scipy.sparse.csr_array(arrays, (n_rows, n_columns))


def check_edges(n_edges: float, parameter: str) -> None:
    # A graph is held several times over on the way to its Laplacian.
    check_memory(64 * n_edges, f"A graph of {n_edges:,.0f} neighbours", f"Lower {parameter}.")


def selected(selector: Selector, n_rows: int) -> tuple[Array, Array]:
    """Where each row has the same count."""
    return selector.keys[:-1].reshape(n_rows, -1), selector.ids[:-1].reshape(n_rows, -1)


def starts_of(counts: Array) -> Array:
    return np.append(0, np.cumsum(counts))
