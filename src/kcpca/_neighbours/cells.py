"""Euclidean neighbours of dense rows, by a walk through k-means cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._engine import Progress, costs, row_blocks
from kcpca._loops.cells import PARTY_SIZE, Cells
from kcpca._loops.descent import Links
from kcpca._loops.select import Selector
from kcpca._neighbours.axes import Frame
from kcpca._neighbours.partition import Partition
from kcpca._neighbours.recall import Effort, Needs, Truth, alignments_needed, is_sure
from kcpca._neighbours.search import Classes, Rounding, SelectingSearch, selected, starts_of
from kcpca._parallel.threads import over_blocks, stop_if_abandoned
from kcpca._typing import Array

MOST_TRIED = 512  # centres, for a row's home in an approximate search
ROWS_PER_TASK = 2048
SCOUTS = 24  # rows at the least, whose walks show what the whole would cost
FEWEST_FOR_DESCENT = 5  # neighbours
DESCENT_GAIN, LEAST_FIRST_RECALL = 3.5, 0.7  # how many times fewer misses a round may leave
# A coordinate errs by under 1e-6 of the row's length. These cover that, on a squared distance.
RELATIVE_ERROR, SLACK = 1e-3, 5e-9


class Promise(NamedTuple):
    """What is left to keep, after a walk that falls short on purpose."""

    recall: float
    truth: Truth
    needs: Needs


class CellSearch(SelectingSearch):
    """It is exact, until its effort is lowered."""

    exact_rows: tuple[Array, Array]

    def __init__(
        self,
        X: Array,
        Y: Array,
        squares: tuple[Array, Array],
        frame: Frame,
        may_miss: bool,
        n_jobs: int | None,
        progress: Progress,
        classes: Classes | None,
    ) -> None:
        """`squares` are the rows' squared distances from the frame's origin."""
        self.n_rows, self.y_ids, self.exact_rows = len(X), np.arange(len(Y)), (X, Y)
        self.n_jobs, self.progress, self.classes = n_jobs, progress, classes
        self.frame, self.effort, self.is_self = frame, Effort(), X is Y
        self.promise: Promise | None = None
        slack = SLACK * squares[0] + 1e-30 / frame.unit**2
        self.rounding = Rounding(slack, frame.unit**2 / 2, RELATIVE_ERROR)

        self.y = y = frame.coordinates(Y, squares[1], n_jobs)
        cell_rows, most_tried = costs.cell_rows(len(y)), MOST_TRIED if may_miss else len(y)
        self.partition = partition = Partition(y, cell_rows, most_tried, n_jobs, progress)
        self.cells = cells = Cells(partition.centres, *partition.cells[1:])

        def pack(some: slice) -> None:
            cells.pack(y, some.start, some.stop)

        list(over_blocks(pack, len(partition.centres), y.size >> 19, n_jobs))
        self.x = y if X is Y else frame.coordinates(X, squares[0], n_jobs)
        self.homes = partition.cells if X is Y else partition.by_home(self.x)

    def lower_effort(self, truth: Truth, recall: float) -> float:
        """Returns the cost of a row's walk."""
        x, unit = self.x[truth.rows], self.frame.unit
        needs = Needs.of(truth, self.partition, x, self.homes.labels[truth.rows], unit)
        if self.frame.axes is not None:
            pairs = x, self.y[truth.indices], truth.squares[:, -1:] * unit**2
            needs = needs._replace(alignments=alignments_needed(*pairs))
        self.effort = whole = needs.effort_for(recall)
        cost = self.cost(truth.rows, count := truth.indices.shape[1])
        if self.is_self and not self.classes and count >= FEWEST_FOR_DESCENT:
            first = max(LEAST_FIRST_RECALL, 1 - DESCENT_GAIN * (1 - recall))
            self.effort = needs.effort_for(min(first, recall))
            short = self.cost(truth.rows, count)
            if costs.prefers_descent(cost, short, count, self.exact_rows[1]):
                self.promise = Promise(recall, truth, needs)
                return 2 * short
        self.effort = whole
        return cost

    def cost(self, rows: Array, count: int, squared_radius: float | None = None) -> float:
        """Of a row's walk, as the first few of these rows have it."""
        rows = rows[: SCOUTS + self.n_rows // 10_000]
        room = np.zeros(self.n_rows, np.intp)
        room[rows] = count
        selector, homes = self._selector(starts_of(room), squared_radius), self.homes.labels[rows]
        parties = zip(rows[:, None], self.partition.routes(homes), strict=True)
        n_screened, n_measured = np.mean([self._walk(selector, *each) for each in parties], axis=0)
        return costs.walk_cost(n_screened, n_measured, self.y.shape[1], self.exact_rows[1])

    def _fill(self, selector: Selector) -> None:
        self._walk_all(selector)
        if self.promise is None:
            return
        recall, truth, needs = self.promise
        self._descend(selector)
        squares, indices = selected(selector, self.n_rows)
        if not is_sure(recall, truth.found_in(squares)):
            is_found = (truth.indices[:, :, None] == indices[truth.rows, None]).any(axis=2)
            self.effort = needs.effort_for(recall, is_found)
            self._walk_all(selector, is_repeat=True)

    def _walk_all(self, selector: Selector, is_repeat: bool = False) -> None:
        sizes = np.diff(self.homes.starts)
        used = np.flatnonzero(sizes)

        def walk_from(some: slice) -> int:
            for home, route in zip(used[some], self.partition.routes(used[some]), strict=True):
                rows = self.homes.rows(home)
                for party in row_blocks(len(rows), PARTY_SIZE):
                    stop_if_abandoned()
                    self._walk(selector, rows[party], route, is_repeat)
            return int(sizes[used[some]].sum())

        self._in_tasks("neighbours", walk_from, len(used))

    def _descend(self, selector: Selector) -> None:
        links, rows = Links(selector), self.homes.members

        def explore(some: slice) -> int:
            links.explore(selector, rows[some])
            return some.stop - some.start

        self._in_tasks("neighbours' neighbours", explore, len(rows))

    def _in_tasks(self, stage: str, task: Callable[[slice], int], length: int) -> None:
        """A task returns how many rows it served."""
        self.progress.start(stage, self.n_rows)
        for n_rows in over_blocks(task, length, max(8, self.n_rows // ROWS_PER_TASK), self.n_jobs):
            self.progress.advance(n_rows)

    def _walk(
        self, selector: Selector, rows: Array, route: Array, is_repeat: bool = False
    ) -> tuple[int, int]:
        return self.cells.walk(selector, self.x, rows, route, self.effort, self.is_self, is_repeat)
