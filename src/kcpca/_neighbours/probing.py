"""Approximate neighbours: past its home, each row visits only the cells that are likeliest."""

from itertools import pairwise
from typing import Any

import numpy as np

from kcpca._engine import costs, row_blocks
from kcpca._loops.select import Selector
from kcpca._neighbours.cells import ROWS_PER_TASK, CellSearch
from kcpca._neighbours.partition import MOST_TRIED, Grouping
from kcpca._neighbours.recall import Effort, Truth, horizon_for, reach_for
from kcpca._neighbours.search import selected
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array

VISITS_PER_BATCH, VISITS_PER_TASK = 3_000_000, 16_000
PLANNED_ROWS = 1024  # at once
COUNTED_RUNS = 40  # of rows, whose visits show what the whole would cost


class ProbingSearch(CellSearch):
    """It gives up after the homes, unless some effort is sure of the recall and worth making."""

    is_exact = False

    def __init__(self, truth: Truth, recall: float, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.truth, self.recall = truth, recall
        n_cells = len(self.partition.centres)
        self.routes = np.zeros((n_cells, min(n_cells, MOST_TRIED)), np.int32)  # their starts
        self.effort: Effort | None = None

    def _fill(self, selector: Selector) -> None:
        super()._fill(selector)
        farthest = selected(selector, self.n_rows)[0][:, 0]
        self.radii = np.clip(np.sqrt(farthest) * self.frame.unit, 1e-18, 1e15).astype(np.float32)
        if (effort := self._least_effort(selector)) is None:
            return
        rows = self.homes.members
        runs = np.arange(COUNTED_RUNS)[:, None] * (len(rows) // COUNTED_RUNS) + np.arange(8)
        some = rows[np.unique(runs % len(rows))]
        cells = self._visits(some, effort)[1]
        n_screened = np.diff(self.partition.cells.starts)[cells].sum() / len(some)
        Y, count = self.exact_rows[1], selector.count
        cost = costs.walk_cost(n_screened, 2 * count, self.x.shape[1], Y)
        if costs.prefers_walk(cost, Y, count, self.is_self):
            self.effort = effort
            self.progress.start("neighbours", self.n_rows)
            for batch in row_blocks(len(rows), VISITS_PER_BATCH / (1 + len(cells) / len(some))):
                self._probe(selector, rows[batch], effort)

    def _routes(self, homes: Array) -> Array:
        routes = super()._routes(homes)
        self.routes[homes] = routes[:, : self.routes.shape[1]]
        return routes

    def _probe(self, selector: Selector, rows: Array, effort: Effort) -> None:
        def plan(some: slice) -> tuple[Array, Array]:
            return self._visits(rows[some], effort)

        planned = over_blocks(plan, len(rows), len(rows) // ROWS_PER_TASK, self.n_jobs)
        visitors, cells = map(np.concatenate, zip(*planned, strict=True))
        order = Grouping.of(cells, len(self.routes)).members
        locks, n_tasks = np.zeros(self.n_rows, np.int8), 1 + len(order) // VISITS_PER_TASK

        def visit(some: slice) -> None:
            visits = visitors[order[some]], cells[order[some]].astype(np.intp)
            self.cells.host(selector, self.x, *visits, locks, self.is_self)

        for task, _ in enumerate(over_blocks(visit, len(order), n_tasks, self.n_jobs)):
            self.progress.advance((len(rows) + task) // n_tasks)

    def _visits(self, rows: Array, effort: Effort) -> tuple[Array, Array]:
        """Visitors and their cells, for rows that come home by home."""
        visitors, cells = [], []
        limits = np.minimum(effort.reach / np.sqrt(np.arange(1, effort.horizon + 1)), 1)
        for party in self._parties(rows):
            route, planes = self._planes(rows[party], effort.horizon)
            ordered = np.sort(planes, axis=1)
            n_crossed = np.count_nonzero(ordered <= limits.astype(np.float32), axis=1)
            last = np.where(n_crossed, ordered[np.arange(len(planes)), n_crossed - 1], -np.inf)
            row, place = np.divmod(np.flatnonzero(planes <= last[:, None]), effort.horizon)
            visitors.append(rows[party][row])
            cells.append(route[place])
        return np.concatenate(visitors), np.concatenate(cells)

    def _parties(self, rows: Array) -> list[slice]:
        changes = np.flatnonzero(np.diff(self.homes.labels[rows])) + 1
        edges = np.union1d(changes, [*range(0, len(rows), PLANNED_ROWS), len(rows)]).tolist()
        return [slice(*ends) for ends in pairwise(edges)]

    def _planes(self, rows: Array, horizon: int) -> tuple[Array, Array]:
        """The cells past the rows' one home, and how many radii away the halfway planes lie."""
        route = self.routes[self.homes.labels[rows[0]], : horizon + 1]
        planes = self.partition.plane_distances(self.x[rows], route)
        return route[1:], np.divide(planes, self.radii[rows, None], out=planes)

    def _least_effort(self, selector: Selector) -> Effort | None:
        """A true pair is found if either of its rows visits the other's cell."""
        truth, homes = self.truth, self.homes.labels
        squares, indices = (each[truth.rows] for each in selected(selector, self.n_rows))
        is_left = np.array([~np.isin(*each) for each in zip(truth.indices, indices, strict=True)])
        is_left &= (squares[:, :1] > truth.squares[:, -1:]) & np.isfinite(truth.squares)
        own, others = truth.rows[np.nonzero(is_left)[0]], truth.indices[is_left]
        rows, cells = own[None], self.partition.cells.labels[others][None]
        if self.is_self:
            rows, cells = np.array([own, others]), homes[np.array([others, own])]
        is_there = self.routes[homes[rows], 1:] == cells[..., None]
        places = (~is_there).cumprod(axis=2, dtype=np.int8).sum(axis=2)
        horizon = horizon_for(places.min(axis=0), is_left.size, self.recall)
        horizon = min(horizon, self.routes.shape[1] - 1)
        if not horizon:
            return None

        reaches = np.full(rows.size, np.inf)
        pairs = np.flatnonzero(places < horizon)
        pairs = pairs[np.argsort(homes[rows.flat[pairs]], kind="stable")]
        for party in self._parties(rows.flat[pairs]):
            planes = self._planes(rows.flat[pairs[party]], horizon)[1]
            own = planes[np.arange(len(planes)), places.flat[pairs[party]]]
            n_nearer = np.count_nonzero(planes <= own[:, None], axis=1)
            reaches[pairs[party]] = np.where(own <= 1, own * np.sqrt(n_nearer), np.inf)
        needed = np.zeros(is_left.shape)
        needed[is_left] = reaches.reshape(rows.shape).min(axis=0)
        reach = reach_for(needed, self.recall)
        return None if reach is None else Effort(reach, horizon)
