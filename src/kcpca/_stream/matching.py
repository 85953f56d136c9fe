"""Moves a sample of each cell a little, so that it has the cell's own mean and covariance."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from kcpca._engine import Engine, Kernel, as_dense, features
from kcpca._neighbours import main_axes
from kcpca._rows import Rows
from kcpca._stream.groups import Groups
from kcpca._stream.weighted import Weighted
from kcpca._typing import Array, is_dense

MOST_AXES = 32  # along which covariances are matched
ROWS_PER_AXIS = 4  # the fewest with which a sample is moved
LONGEST_MOVE = 0.3  # in widths of the kernel


class Members(NamedTuple):
    """Some of the rows, in the order of their cells."""

    indices: Array
    weights: Array


class CellMoments(NamedTuple):
    """For each cell, weighted, and about its centre."""

    weight: Array
    moments: Array  # [u, 1]' u, for the coordinates u
    rest: Array | float  # of wide rows: the sum of what their coordinates leave out

    def mean_and_covariance(self) -> tuple[Array, Array]:
        means = self.moments / np.where(self.weight, self.weight, 1)[:, None, None]
        return means[:, -1:], means[:, :-1] - means[:, -1:] * means[:, -1, :, None]


def may_move(kernel: Kernel, rows: Rows) -> bool:
    """Not where a move could leave the kernel's domain, fill in zeros, or break a tie at a cusp."""
    return is_dense(rows.points) and kernel.is_smooth


class Cells:
    def __init__(self, rows: Rows, labels: Array, engine: Engine, rng: np.random.Generator) -> None:
        self._engine, self._labels, self._dtype = engine, labels, rows.points.dtype
        is_cosine = engine.kernel.name == "cosine"
        points = features(engine.kernel, rows.held) if is_cosine else as_dense(rows.held)
        self._points = self._coordinates = np.ascontiguousarray(points, np.float64)
        centres = np.zeros(labels.max() + 1, np.intp)
        centres[labels] = np.arange(len(labels))  # any row of the cell will do
        self._axes = None
        if points.shape[1] > MOST_AXES:
            few = self._points[rows.choose(32 * MOST_AXES, rng)]
            self._axes = main_axes(engine.n_jobs, few, MOST_AXES)
            self._full_centres = self._points[centres]
            self._coordinates = self._points @ self._axes
        self._centres = self._coordinates[centres]

    def sums(self, members: Members) -> CellMoments:
        (indices, weights), (groups, edges) = members, self._groups(members)
        weight = np.bincount(self._labels[indices], weights, len(self._centres))
        if self._axes is None:
            return CellMoments(weight, groups.moments(weights), 0.0)
        memberships = scipy.sparse.csr_array(
            (weights, indices, edges), (len(weight), len(self._points))
        )
        rest = memberships @ self._points - weight[:, None] * self._full_centres
        return CellMoments(weight, groups.moments(weights), rest - rest @ self._axes @ self._axes.T)

    def matched(self, sample: Members, wanted: CellMoments) -> Weighted:
        """The sample, made to stand for the rows that have these sums."""
        own = self.sums(sample)
        (groups, edges), labels = self._groups(sample), self._labels[sample.indices]
        is_moved = np.diff(edges) >= ROWS_PER_AXIS * self._centres.shape[1]
        growth = np.where(is_moved, wanted.weight, 1) / np.where(is_moved, own.weight, 1)

        points = self._points.take(sample.indices, axis=0)
        moves = groups.images(_maps(own, wanted) * is_moved[:, None, None])
        if self._axes is not None:
            shares = (is_moved / np.where(is_moved, wanted.weight, 1))[:, None]
            moves = moves @ self._axes.T
            moves += ((wanted.rest - own.rest * growth[:, None]) * shares)[labels]
        if self._engine.kernel.name == "cosine":  # a row of zeros is near no other
            moves[~points.any(axis=1)] = 0
        if self._engine.kernel.decays:  # a cell may span far groups, which must not slip
            squares = self._engine.kernel.gamma * np.einsum("ij,ij->i", moves, moves)
            is_too_long = np.bincount(labels, squares > LONGEST_MOVE**2) > 0
            if is_too_long.any():
                moves[is_too_long[labels]] = 0
        points += moves
        return Weighted(points.astype(self._dtype, copy=False), sample.weights * growth[labels])

    def _groups(self, members: Members) -> tuple[Groups, Array]:
        indices, n_jobs = members.indices, self._engine.n_jobs
        edges = np.searchsorted(self._labels[indices], np.arange(len(self._centres) + 1))
        return Groups(self._coordinates, indices, edges, self._centres, n_jobs), edges


def _maps(own: CellMoments, wanted: CellMoments) -> Array:
    """For each cell, the matrix by which [u, 1] gives the move."""
    (own_mean, have), (mean, want) = own.mean_and_covariance(), wanted.mean_and_covariance()
    # The slack keeps a direction that the sample has missed from being stretched without bound.
    squares = (have + want).diagonal(axis1=1, axis2=2)[:, None] + own_mean**2 + mean**2
    slack = 1e-2 * want + np.eye(want.shape[1]) * (1e-9 * squares + 1e-300)
    have, want = (np.linalg.cholesky(each + slack, upper=True) for each in (have, want))
    stretch = np.linalg.solve(have, want - have)
    return np.concatenate([stretch, mean - own_mean - own_mean @ stretch], axis=1)
