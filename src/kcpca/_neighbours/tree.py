"""Euclidean neighbours from SciPy's k-d tree, with ties put in order."""

import numpy as np
import scipy.sparse
from scipy.spatial import KDTree

from kcpca._engine import Progress
from kcpca._neighbours.search import TileSearch, check_edges
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array, Sparse

QUERY_VALUES = 1 << 19  # Ctrl-C waits for these
MOST_TIED = 2000


class TreeSearch:
    def __init__(self, X: Array, Y: Array, n_jobs: int | None, progress: Progress) -> None:
        self.x, self.y, self.n_jobs, self.progress = X, Y, n_jobs, progress

    def nearest(self, count: int) -> tuple[Array, Array]:
        squares, indices = np.empty((len(self.x), count)), np.empty((len(self.x), count), np.intp)
        rows, n_asked = self._build_tree(), count + (self.x is self.y) + 1
        self.progress.start("neighbours", len(rows))
        while len(rows):  # those with a tie at the last place, which may go on beyond it
            undecided, n_blocks = [], min(len(rows), 1 + len(rows) * n_asked // QUERY_VALUES)
            for block in np.array_split(rows, n_blocks):
                squares[block], indices[block], is_open = self._query(block, count, n_asked)
                undecided.append(block[is_open])
                self.progress.advance(len(block))
            rows, n_asked = np.concatenate(undecided), 4 * n_asked
        return squares, indices

    def within(self, squared_radius: float) -> Sparse:
        radius, order = np.sqrt(squared_radius), self._build_tree()
        sample = self.x[:: 1 + len(self.x) // 300]
        typical = self.tree.query_ball_point(sample, radius, return_length=True)
        check_edges(typical.mean() * len(self.x), "radius")
        self.progress.start("neighbours", len(self.x))
        found, n_blocks = [], int(1 + (5 + typical.mean()) * len(self.x) / QUERY_VALUES)
        for block in np.array_split(order, min(len(self.x), n_blocks)):
            near = KDTree(self.x[block])
            pairs = near.sparse_distance_matrix(self.tree, radius, output_type="ndarray")
            pairs["i"] = block[pairs["i"]]
            found.append(pairs[pairs["i"] != pairs["j"]] if self.x is self.y else pairs)
            self.progress.advance(len(block))
        pairs, shape = np.concatenate(found), (len(self.x), len(self.y))
        return scipy.sparse.csr_array((pairs["v"] ** 2, (pairs["i"], pairs["j"])), shape)

    def _build_tree(self) -> Array:
        """Puts Y in the tree. Returns the best order in which to ask about X."""
        self.tree = KDTree(self.y, balanced_tree=False, compact_nodes=False)
        # Rows that are close walk the same part of the tree, which stays in cache.
        return self.tree.indices if self.x is self.y else np.arange(len(self.x))

    def _query(self, rows: Array, count: int, n_asked: int) -> tuple[Array, Array, Array]:
        is_whole = n_asked > min(MOST_TIED + count, self.tree.n)
        if is_whole:
            search = TileSearch(self.x[rows], self.tree.data, self.n_jobs, Progress())
            squares, indices = search.nearest(count + (self.x is self.y))
        else:
            # Not on SciPy's own threads: after Ctrl-C, they write to memory that has been freed.
            x, n_blocks = self.x[rows], min(16, len(rows) // 1000)
            found = over_blocks(
                lambda block: self.tree.query(x[block], n_asked), len(x), n_blocks, self.n_jobs
            )
            distances, indices = map(np.concatenate, zip(*found, strict=True))
            squares = distances**2
        farthest = squares[:, -1].copy()
        tied = np.flatnonzero((squares[:, 1:] == squares[:, :-1]).any(axis=1))
        order = np.lexsort((indices[tied], squares[tied]))
        indices[tied] = np.take_along_axis(indices[tied], order, axis=1)
        if self.x is self.y:
            squares, indices = _without_self(squares, indices, rows)
        is_open = (squares[:, count - 1] == farthest) & (not is_whole)
        return squares[:, :count], indices[:, :count], is_open


def _without_self(squares: Array, indices: Array, rows: Array) -> tuple[Array, Array]:
    """One column fewer: the row itself goes, or if copies of it crowded it out, the last."""
    is_other = indices != rows[:, None]
    is_other[is_other.all(axis=1), -1] = False
    return squares[is_other].reshape(len(rows), -1), indices[is_other].reshape(len(rows), -1)
