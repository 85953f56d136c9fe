"""Euclidean neighbours from SciPy's k-d tree, with ties put in order."""

import numpy as np
import scipy.sparse
from scipy.spatial import KDTree

from kcpca._engine import Progress
from kcpca._neighbours.search import Search, check_edges
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array, Sparse

BATCH_VALUES = 1 << 19  # Ctrl-C waits for these
MOST_TIED = 2000


class TreeSearch:
    """As Search."""

    def __init__(self, X: Array, Y: Array, n_jobs: int | None, progress: Progress) -> None:
        self.x, self.y, self.n_jobs, self.progress = X, Y, n_jobs, progress

    def nearest(self, count: int) -> tuple[Array, Array]:
        keys, ids = np.empty((len(self.x), count)), np.empty((len(self.x), count), np.intp)
        rows, reach = self._plant(), count + (self.x is self.y) + 1
        self.progress.start("neighbours", len(rows))
        while len(rows):  # those with a tie at the last place, which may go on beyond their reach
            undecided = []
            for some in np.array_split(rows, min(len(rows), 1 + len(rows) * reach // BATCH_VALUES)):
                keys[some], ids[some], is_open = self._query(some, count, reach)
                undecided.append(some[is_open])
                self.progress.advance(len(some))
            rows, reach = np.concatenate(undecided), 4 * reach
        return keys, ids

    def within(self, squared_radius: float) -> Sparse:
        radius, order = np.sqrt(squared_radius), self._plant()
        sample = self.x[:: 1 + len(self.x) // 300]
        typical = self.tree.query_ball_point(sample, radius, return_length=True)
        check_edges(typical.mean() * len(self.x), "radius")
        self.progress.start("neighbours", len(self.x))
        parts, n_parts = [], int(1 + (5 + typical.mean()) * len(self.x) / BATCH_VALUES)
        for some in np.array_split(order, min(len(self.x), n_parts)):
            near = KDTree(self.x[some])
            pairs = near.sparse_distance_matrix(self.tree, radius, output_type="ndarray")
            pairs["i"] = some[pairs["i"]]
            parts.append(pairs[pairs["i"] != pairs["j"]] if self.x is self.y else pairs)
            self.progress.advance(len(some))
        pairs, shape = np.concatenate(parts), (len(self.x), len(self.y))
        return scipy.sparse.csr_array((pairs["v"] ** 2, (pairs["i"], pairs["j"])), shape)

    def _plant(self) -> Array:
        """Puts Y in the tree. Returns the best order in which to ask about X."""
        self.tree = KDTree(self.y, balanced_tree=False, compact_nodes=False)
        # Rows that are close walk the same part of the tree, which stays in cache.
        return self.tree.indices if self.x is self.y else np.arange(len(self.x))

    def _query(self, rows: Array, count: int, reach: int) -> tuple[Array, Array, Array]:
        is_whole = reach > min(MOST_TIED + count, self.tree.n)
        if is_whole:
            search = Search(self.x[rows], self.tree.data, self.n_jobs, Progress())
            keys, ids = search.nearest(count + (self.x is self.y))
        else:
            # Not on SciPy's own threads: after Ctrl-C, they write to memory that has been freed.
            parts = over_blocks(
                lambda span: self.tree.query(self.x[rows[span]], reach),
                len(rows),
                min(16, len(rows) // 1000),
                self.n_jobs,
            )
            distances, ids = map(np.concatenate, zip(*parts, strict=True))
            keys = distances**2
        farthest = keys[:, -1].copy()
        tied = np.flatnonzero((keys[:, 1:] == keys[:, :-1]).any(axis=1))
        ids[tied] = np.take_along_axis(ids[tied], np.lexsort((ids[tied], keys[tied])), axis=1)
        if self.x is self.y:
            keys, ids = _without_self(keys, ids, rows)
        return keys[:, :count], ids[:, :count], (keys[:, count - 1] == farthest) & (not is_whole)


def _without_self(keys: Array, ids: Array, rows: Array) -> tuple[Array, Array]:
    """One column fewer: the row itself goes, or if copies of it crowded it out, the last."""
    is_other = ids != rows[:, None]
    is_other[is_other.all(axis=1), -1] = False
    return keys[is_other].reshape(len(rows), -1), ids[is_other].reshape(len(rows), -1)
