"""Chooses a Euclidean search: a k-d tree, cells on some of the principal axes, or brute force."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kcpca._engine import Engine, Progress, costs
from kcpca._neighbours.axes import Frame, main_axes, on_fewer_axes, squares_from, unit_for
from kcpca._neighbours.cells import CellSearch
from kcpca._neighbours.probing import ProbingSearch
from kcpca._neighbours.recall import Truth, sample_size
from kcpca._neighbours.search import (
    MINUS_SQUARED_DISTANCE,
    Classes,
    Found,
    Search,
    TileSearch,
    in_one_precision,
)
from kcpca._typing import Array, Matrix, Sparse, is_dense

AXIS_COUNTS = (15, 23, 31, 47, 63, 95, 127, 191, 255)
PILOT_ROWS, PILOT_TARGETS = 64, 2048  # between which each count of axes is tried


class Planner(NamedTuple):
    """For the rows of X, among those of Y; or if Y is X, among the others."""

    x: Matrix
    y: Matrix
    n_jobs: int | None
    progress: Progress
    classes: Array | None = None  # if Y is X, a row's neighbours are then of other classes

    def nearest(self, count: int, recall: float | None = None) -> Found:
        search = None
        if self._may_use_cells():
            if recall is not None and costs.prefers_sampling(self.x.shape[0], sample_size(recall)):
                return self._approximately(count, recall) or self.nearest(count)
            search = self._walk_through_cells(self._truth(PILOT_ROWS, count), count)
        return Found(*(search or self._plain_search()).nearest(count), 1.0)

    def within(self, squared_radius: float) -> Sparse:
        search = None
        if self._may_use_cells():
            rows = self._some_rows(PILOT_ROWS)
            radii = Truth(rows, np.full((len(rows), 1), squared_radius), rows[:, None])
            search = self._walk_through_cells(radii, 0, squared_radius)
        return (search or self._plain_search()).within(squared_radius)

    def _approximately(self, count: int, recall: float) -> Found | None:
        """Unless that is no quicker than brute force, or falls short."""
        truth = self._truth(sample_size(recall), count)
        if (
            search := self._cell_search(truth, partial(ProbingSearch, truth, recall), True)
        ) is None:
            return None
        squares, indices = search.nearest(count)
        measured = float(truth.found_in(squares).mean())
        return Found(squares, indices, measured) if measured >= recall else None

    def _may_use_cells(self) -> bool:
        if not (is_dense(self.x) and is_dense(self.y)):
            return False
        shape = min(len(self.x), len(self.y)), self.x.shape[1]
        return costs.prefers_cells(len(self.x), len(self.y)) and not (
            self.classes is None and costs.prefers_tree(*shape, has_cells=True)
        )

    def _plain_search(self) -> Search:
        X, Y, n_jobs, progress, classes = self
        shape = min(X.shape[0], Y.shape[0]), X.shape[1]
        if is_dense(X) and is_dense(Y) and classes is None and costs.prefers_tree(*shape, False):
            from kcpca._neighbours.tree import TreeSearch  # SciPy's trees are slow to import

            return TreeSearch(X, Y, n_jobs, progress)
        return TileSearch(X, Y, n_jobs, progress, self._both_classes)

    @property
    def _both_classes(self) -> Classes | None:
        return None if self.classes is None else (self.classes, self.classes)

    def _some_rows(self, size: int) -> Array:
        return np.random.default_rng(1).choice(self.x.shape[0], size, replace=False)

    def _truth(self, size: int, count: int) -> Truth:
        rows, classes = self._some_rows(size), self.classes
        if classes is None and self.x is self.y:  # a row is not its own neighbour
            classes = np.arange(self.x.shape[0])
        pair = None if classes is None else (classes[rows], classes)
        search = TileSearch(self.x[rows], self.y, self.n_jobs, self.progress, pair)
        search.stage = "a sample's neighbours"
        squares, indices = search.nearest(count)
        return Truth(rows, squares, np.minimum(indices, self.y.shape[0] - 1))

    def _walk_through_cells(
        self, truth: Truth, count: int, squared_radius: float | None = None
    ) -> CellSearch | None:
        """Unless a few rows' walks show that brute force is quicker."""
        if (search := self._cell_search(truth, CellSearch, False)) is None:
            return None
        cost, Y = search.cost(truth.rows, count, squared_radius), search.exact_rows[1]
        return search if costs.prefers_walk(cost, Y, count, search.is_self) else None

    def _cell_search(
        self, truth: Truth, kind: Callable[..., CellSearch], may_miss: bool
    ) -> CellSearch | None:
        """Unless all the rows are equal."""
        (X, Y), n_jobs = in_one_precision(self.x, self.y), self.n_jobs
        targets = Y[np.random.default_rng(2).choice(len(Y), min(len(Y) // 8, PILOT_TARGETS))]
        origin = np.median(targets[:48].astype(float), axis=0)
        x_squares = squares_from(origin, X, n_jobs)
        squares = x_squares, x_squares if X is Y else squares_from(origin, Y, n_jobs)
        if not (largest := max(each.max() for each in squares)):
            return None
        frame = Frame(origin, None, unit_for(largest))
        frame = self._cheapest_frame(frame, targets, truth, may_miss)
        return kind(X, Y, squares, frame, n_jobs, self.progress, self._both_classes)

    def _cheapest_frame(self, frame: Frame, targets: Array, truth: Truth, may_miss: bool) -> Frame:
        """Each axis makes the screen dearer, and lets fewer pairs through to be measured."""
        (X, Y, n_jobs, *_), (n_rows, n_features) = self, self.y.shape
        counts = [count for count in AXIS_COUNTS if count < min(0.7 * n_features, n_rows / 40)]
        if not counts:
            return frame
        axes = main_axes(n_jobs, targets.astype(float), counts[-1])
        widest = frame._replace(axes=axes)

        def coordinates(points: Any) -> Array:
            return widest.coordinates(points, squares_from(frame.origin, points, n_jobs), n_jobs)

        x, y = coordinates(X[truth.rows[:PILOT_ROWS]]), coordinates(targets)
        squared_radii = truth.squares[:PILOT_ROWS, -1:] * frame.unit**2
        engine = Engine(MINUS_SQUARED_DISTANCE, True, n_jobs)
        n_screened = costs.usually_screened(n_rows, may_miss)

        def cost(count: int) -> float:
            squares = -engine.gram(on_fewer_axes(x, count), on_fewer_axes(y, count))
            n_passed = np.minimum(n_rows * (squares < squared_radii).mean(axis=1), n_screened)
            # A probing row's radius stays wide for longer, and its pairs serve two rows.
            n_measured = n_passed.mean() * (3 if may_miss else 1) + 2 * truth.squares.shape[1]
            return costs.walk_cost(n_screened, n_measured, count + 1, Y)

        by_count = {count: cost(count) for count in counts}
        by_count[0] = costs.walk_cost(n_screened, 2 * truth.squares.shape[1], n_features, Y)
        best = min(by_count, key=by_count.__getitem__)
        return frame._replace(axes=axes[:, :best]) if best else frame
