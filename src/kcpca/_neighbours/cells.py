"""Euclidean neighbours of dense rows, by a walk through k-means cells."""

import numpy as np

from kcpca._engine import Progress, costs, row_blocks
from kcpca._loops.cells import Cells
from kcpca._loops.routes import PARTY_SIZE, walk
from kcpca._loops.select import Selector
from kcpca._neighbours.axes import Frame
from kcpca._neighbours.partition import Partition
from kcpca._neighbours.search import Classes, Rounding, SelectingSearch, starts_of
from kcpca._parallel.threads import over_blocks, stop_if_abandoned
from kcpca._typing import Array

ROWS_PER_TASK = 2048
SCOUTS = 24  # rows at the least, whose walks show what the whole would cost
# A coordinate errs by under 1e-6 of the row's length. These cover that, on a squared distance.
RELATIVE_ERROR, SLACK = 1e-3, 5e-9


class CellSearch(SelectingSearch):
    """Each row visits all the cells that might hold a neighbour."""

    exact_rows: tuple[Array, Array]
    is_exact = True

    def __init__(
        self,
        X: Array,
        Y: Array,
        squares: tuple[Array, Array],
        frame: Frame,
        n_jobs: int | None,
        progress: Progress,
        classes: Classes | None,
    ) -> None:
        """`squares` are the rows' squared distances from the frame's origin."""
        self.n_rows, self.y_ids, self.exact_rows = len(X), np.arange(len(Y)), (X, Y)
        self.n_jobs, self.progress, self.classes = n_jobs, progress, classes
        self.frame, self.is_self = frame, X is Y
        slack = SLACK * squares[0] + 1e-30 / frame.unit**2
        self.rounding = Rounding(slack, frame.unit**2 / 2, RELATIVE_ERROR)

        y = frame.coordinates(Y, squares[1], n_jobs)
        cell_rows = costs.cell_rows(len(y), y.shape[1], self.is_exact)
        self.partition = partition = Partition(y, cell_rows, self.is_exact, n_jobs, progress)
        self.cells = cells = Cells(partition.centres, *partition.cells[1:])

        def pack(some: slice) -> None:
            cells.pack(y, some.start, some.stop)

        list(over_blocks(pack, len(partition.centres), y.size >> 19, n_jobs))
        self.x = y if X is Y else frame.coordinates(X, squares[0], n_jobs)
        self.homes = partition.cells if X is Y else partition.by_home(self.x)

    def cost(self, rows: Array, count: int, squared_radius: float | None = None) -> float:
        """Of a row's walk, as the first few of these rows have it."""
        rows = rows[: SCOUTS + self.n_rows // 10_000]
        room = np.zeros(self.n_rows, np.intp)
        room[rows] = count
        selector, homes = self._selector(starts_of(room), squared_radius), self.homes.labels[rows]
        parties = zip(rows[:, None], self._routes(homes), strict=True)
        n_screened, n_measured = np.mean([self._walk(selector, *each) for each in parties], axis=0)
        return costs.walk_cost(n_screened, n_measured, self.x.shape[1], self.exact_rows[1])

    def _fill(self, selector: Selector) -> None:
        sizes = np.diff(self.homes.starts)
        used = np.flatnonzero(sizes)

        def walk_from(some: slice) -> int:
            for home, route in zip(used[some], self._routes(used[some]), strict=True):
                rows = self.homes.rows(home)
                for party in row_blocks(len(rows), PARTY_SIZE):
                    stop_if_abandoned()
                    self._walk(selector, rows[party], route)
            return int(sizes[used[some]].sum())

        self.progress.start("neighbours" if self.is_exact else "first neighbours", self.n_rows)
        n_tasks = max(12, self.n_rows // ROWS_PER_TASK)
        for n_rows in over_blocks(walk_from, len(used), n_tasks, self.n_jobs):
            self.progress.advance(n_rows)

    def _routes(self, homes: Array) -> Array:
        return self.partition.routes(homes)

    def _walk(self, selector: Selector, rows: Array, route: Array) -> tuple[int, int]:
        return walk(self.cells, selector, self.x, rows, route, self.is_self, self.is_exact)
