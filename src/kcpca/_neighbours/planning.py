"""Chooses a Euclidean search: a k-d tree, cells on some of the principal axes, or brute force."""

from typing import Any, NamedTuple

import numpy as np

from kcpca._engine import Engine, Progress, costs
from kcpca._neighbours.axes import Frame, main_axes, on_fewer_axes, squares_from, unit_for
from kcpca._neighbours.cells import CellSearch
from kcpca._neighbours.recall import (
    Truth,
    alignment_for,
    alignments_needed,
    sample_size,
    unaligned_parts,
)
from kcpca._neighbours.search import (
    MINUS_SQUARED_DISTANCE,
    Classes,
    Found,
    Search,
    TileSearch,
    in_one_precision,
)
from kcpca._typing import Array, Matrix, Sparse, is_dense

AXIS_COUNTS = (15, 23, 31, 47, 63, 95, 127, 191)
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
            search = self._cell_search(self._truth(PILOT_ROWS, count), count)
        return Found(*(search or self._plain_search()).nearest(count), 1.0)

    def within(self, squared_radius: float) -> Sparse:
        search = None
        if self._may_use_cells():
            rows = self._some_rows(PILOT_ROWS)
            radii = Truth(rows, np.full((len(rows), 1), squared_radius), rows[:, None])
            search = self._cell_search(radii, 0, squared_radius)
        return (search or self._plain_search()).within(squared_radius)

    def _approximately(self, count: int, recall: float) -> Found | None:
        """Unless that is no quicker than brute force, or falls short."""
        truth = self._truth(sample_size(recall), count)
        if (search := self._cell_search(truth, count, recall=recall)) is None:
            return Found(*self._plain_search().nearest(count), 1.0)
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

    def _cell_search(
        self,
        truth: Truth,
        count: int,
        squared_radius: float | None = None,
        recall: float | None = None,
    ) -> CellSearch | None:
        """Unless a few rows' walks show that brute force is quicker."""
        (X, Y), n_jobs = in_one_precision(self.x, self.y), self.n_jobs
        targets = Y[np.random.default_rng(2).choice(len(Y), min(len(Y) // 8, PILOT_TARGETS))]
        origin = np.median(targets[:48].astype(float), axis=0)
        x_squares = squares_from(origin, X, n_jobs)
        squares = x_squares, x_squares if X is Y else squares_from(origin, Y, n_jobs)
        if not (largest := max(each.max() for each in squares)):
            return None
        frame = self._cheapest_frame(Frame(origin, None, unit_for(largest)), targets, truth, recall)
        search = CellSearch(
            X, Y, squares, frame, recall is not None, n_jobs, self.progress, self._both_classes
        )
        if recall is not None:
            cost = search.lower_effort(truth, recall)
        else:
            cost = search.cost(truth.rows, count, squared_radius)
        return search if costs.prefers_walk(cost, Y, count, X is Y) else None

    def _cheapest_frame(
        self, frame: Frame, targets: Array, truth: Truth, recall: float | None
    ) -> Frame:
        """Each axis makes the screen dearer, and lets fewer pairs through to be measured."""
        (X, Y, n_jobs, *_), (n_rows, n_features) = self, self.y.shape
        counts = [count for count in AXIS_COUNTS if count < min(0.7 * n_features, n_rows / 80)]
        if not counts:
            return frame
        axes = main_axes(n_jobs, targets.astype(float), counts[-1])
        widest = frame._replace(axes=axes)

        def coordinates(points: Any) -> Array:
            return widest.coordinates(points, squares_from(frame.origin, points, n_jobs), n_jobs)

        rows = truth.rows[: PILOT_ROWS if recall is None else 4 * PILOT_ROWS]
        x, y = coordinates(X[rows]), coordinates(targets)
        squared_radii = truth.squares[: len(rows), -1:] * frame.unit**2
        nearest = truth.indices[: len(rows), :: 1 + truth.indices.shape[1] // 8]
        true = coordinates(Y[nearest.ravel()]) if recall else x
        engine = Engine(MINUS_SQUARED_DISTANCE, True, n_jobs)
        n_screened = costs.usually_screened(n_rows, recall is not None)

        def cost(count: int) -> float:
            own, others = on_fewer_axes(x, count), on_fewer_axes(y, count)
            squares = -engine.gram(own, others)
            if recall is not None:
                theirs = on_fewer_axes(true, count).reshape(*nearest.shape, -1)
                needed = alignments_needed(own, theirs, squared_radii)
                parts = unaligned_parts(own, squared_radii) * (1 - alignment_for(needed, recall))
                squares += parts * others[:, -1]
            n_measured = np.minimum(
                n_rows * (squares < squared_radii).mean(axis=1), n_screened
            ).mean()
            n_measured = n_measured * (2 if recall else 1) + 2 * truth.squares.shape[1]
            return costs.walk_cost(n_screened, n_measured, count + 1, Y)

        by_count = {count: cost(count) for count in counts}
        by_count[0] = costs.walk_cost(n_screened, 2 * truth.squares.shape[1], n_features, Y)
        best = min(by_count, key=by_count.__getitem__)
        return frame._replace(axes=axes[:, :best]) if best else frame
