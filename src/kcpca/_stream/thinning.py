"""Replaces many weighted rows by fewer, which have nearly the same covariance in feature space.

The rows are split into cells, and a sample is drawn from each. Alone, that would leave errors of
several per cent. So each cell's sample is then moved a little, by the affine map that gives it the
cell's own mean and covariance, and only the higher moments are left to chance.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr

from kcpca._conditioning import condition
from kcpca._engine import Engine, Kernel, features
from kcpca._rows import Rows, add_fields
from kcpca._stream.weighted import N_REPLICAS, Weighted
from kcpca._subsets import spread_landmarks
from kcpca._threads import over_spans
from kcpca._typing import Array

ROWS_PER_CELL = 512  # of a replica. The moves have a bias, which goes as the axes over this
ROWS_PER_AXIS = 4  # the fewest with which a cell is moved
MOST_AXES = 32
LONGEST_MOVE = 0.3  # in widths of the kernel


def thin(
    rows: Rows, counts: list[int], size: int, engine: Engine, rng: np.random.Generator
) -> list[Weighted]:
    """New replicas of about `size` rows. `rows` are the old ones, of these counts, and the rest."""
    points, weights, _ = rows.whole()
    owners = np.repeat(np.arange(len(counts), dtype=np.int16), counts)
    weights = weights * rows.unit_weight
    weights[: len(owners)] *= N_REPLICAS
    owners = np.pad(owners, (0, len(weights) - len(owners)), constant_values=N_REPLICAS)

    cells, worth = _split(rows, max(1, size // ROWS_PER_CELL), engine, rng)
    groups = cells.astype(np.int16) * (N_REPLICAS + 1) + owners
    order = np.argsort(groups, kind="stable")
    owners, weights, worth = owners[order], weights[order], worth[order]
    drawn = [
        _draw(np.flatnonzero((owners == i) | (owners == N_REPLICAS)), weights, worth, size, rng)
        for i in range(N_REPLICAS)
    ]
    if not _may_move(engine.kernel, rows):
        return [Weighted(points[order[numbers]], shares) for numbers, shares in drawn]

    sizes = np.bincount(groups, minlength=(cells.max() + 1) * (N_REPLICAS + 1))
    edges, axes = np.append(0, np.cumsum(sizes)), _main_axes(engine.kernel, rows, rng)

    def match_cell(span: slice) -> list[Weighted]:
        own_edges = edges[span.start * (N_REPLICAS + 1) :][: N_REPLICAS + 2]
        first, stop = own_edges[[0, -1]]
        samples = []
        for numbers, shares in drawn:
            within = slice(*np.searchsorted(numbers, [first, stop]))
            samples.append((numbers[within] - first, shares[within]))
        cell = Weighted(points.take(order[first:stop], axis=0), weights[first:stop])
        return _match(cell, own_edges - first, samples, axes, engine.kernel)

    n_cells = int(cells.max()) + 1
    matched = over_spans(match_cell, n_cells, n_cells, engine.n_jobs)
    return [Weighted.joined(parts) for parts in zip(*matched, strict=True)]


def _split(rows: Rows, count: int, engine: Engine, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each row's cell, and its worth: how far it and its cell's other rows are from the centre."""
    pilot, (points, weights, _) = condition(rows, engine, rng), rows.whole()
    few = spread_landmarks(rows, pilot, count, rng).points
    cells, least, _ = pilot.engine.assign(points, few, None, pilot.engine.diagonal(few))
    squares = np.abs(pilot.engine.diagonal(points) + least)
    sums, sizes = np.bincount(cells, weights * squares), np.bincount(cells, weights)
    usual = sums / np.where(sizes, sizes, 1) + (sums.sum() / sizes.sum() / 5 or 1)
    worth = squares + usual[cells]
    # Every cell needs enough rows to be moved, however tight or light it is.
    totals = np.bincount(cells, weights * worth)
    worth *= np.maximum(1, totals.mean() / 2 / np.where(totals, totals, 1))[cells]
    return cells, worth / worth.max()


def _draw(
    numbers: Array, weights: Array, worth: Array, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """`size` of these rows, evenly along their order and by weight times worth; and new weights."""
    weights = weights[numbers]
    if len(numbers) <= size:
        return numbers, weights
    chances = weights * worth[numbers] / weights.max()
    # What a row has above 1 goes to the others. An old row is then dropped only to admit a new one.
    scale, n_sure = size / chances.sum(), 0
    while (count := int(np.count_nonzero(sure := chances >= 1 / scale))) > n_sure and count < size:
        scale, n_sure = (size - count) / (chances @ ~sure), count + size // 1000
    chances = np.minimum(scale * chances, 1)
    kept = np.flatnonzero(np.diff((np.cumsum(chances) + rng.random()).astype(np.intp), prepend=0))
    shares = weights[kept] / chances[kept]
    return numbers[kept], shares * (weights.sum() / shares.sum())


def _may_move(kernel: Kernel, rows: Rows) -> bool:
    """Not where a moved row could be outside the kernel's domain, or lose its zeros."""
    has_domain = kernel.function is not None or (kernel.name == "poly" and kernel.degree % 1 != 0)
    return isinstance(rows.points, np.ndarray) and not has_domain


def _main_axes(kernel: Kernel, rows: Rows, rng: np.random.Generator) -> Array | None:
    """For wide rows, orthonormal directions that hold much of their variance."""
    if rows.points.shape[1] <= MOST_AXES:
        return None
    few = features(kernel, rows.take(rows.choose(32 * MOST_AXES, rng)))
    few -= few.mean(axis=0)
    few /= np.abs(few).max() or 1
    axes = few[:MOST_AXES].T
    for _ in range(2):
        axes = qr(few.T @ (few @ axes), mode="economic", check_finite=False)[0]
    return axes


class _Sums(NamedTuple):
    weight: float
    first: Array
    second: Array  # along the axes

    @classmethod
    def of(cls, offsets: Array, coordinates: Array, weights: Array) -> "_Sums":
        scaled = coordinates * np.sqrt(weights)[:, None]
        return cls(weights.sum(), weights @ offsets, scaled.T @ scaled)

    def mean_and_covariance(self, axes: Array | None) -> tuple[Array, Array]:
        mean = self.first / self.weight
        along = mean if axes is None else mean @ axes
        return mean, self.second / self.weight - np.outer(along, along)


def _match(
    cell: Weighted,
    edges: Array,
    samples: list[tuple[Array, Array]],
    axes: Array | None,
    kernel: Kernel,
) -> list[Weighted]:
    """Moves each replica's sample of a cell. Between the edges are its own rows; last, the new."""
    points = features(kernel, cell.points) if kernel.name == "cosine" else cell.points
    if not cell.n_rows:
        return [cell] * N_REPLICAS
    offsets = points - points[cell.weights.argmax()].astype(np.float64)
    coordinates = offsets if axes is None else offsets @ axes
    *olds, new = (
        _Sums.of(offsets[a:b], coordinates[a:b], cell.weights[a:b]) for a, b in pairwise(edges)
    )
    results = []
    for old, (numbers, shares) in zip(olds, samples, strict=True):
        rows = points.take(numbers, axis=0)
        if len(numbers) >= ROWS_PER_AXIS * coordinates.shape[1]:
            wanted = add_fields(old, new)
            shares = shares * (wanted.weight / shares.sum())
            moves = _moves(offsets.take(numbers, axis=0), shares, wanted, axes)
            if kernel.name == "cosine":  # a row of zeros is near no other
                moves[~rows.any(axis=1)] = 0
            if _are_short(moves, kernel):
                rows += moves
        results.append(Weighted(rows, shares))
    return results


def _moves(offsets: Array, weights: Array, wanted: _Sums, axes: Array | None) -> Array:
    mean, covariance = wanted.mean_and_covariance(axes)
    own_mean = weights @ offsets / wanted.weight
    offsets -= own_mean
    coordinates = offsets if axes is None else offsets @ axes
    own = _Sums.of(offsets, coordinates, weights).second / wanted.weight
    # The slack keeps a direction that the sample has missed from being stretched without bound.
    slack = 1e-2 * covariance + np.diag(1e-9 * np.abs(covariance.diagonal()) + 1e-300)
    (have, failed), (want, also_failed) = (
        lapack.dpotrf(own + slack),
        lapack.dpotrf(covariance + slack),
    )
    if failed or also_failed:
        return np.zeros_like(offsets)
    moves = coordinates @ (lapack.dtrtri(have)[0] @ (want - have))
    return (moves if axes is None else moves @ axes.T) + (mean - own_mean)


def _are_short(moves: Array, kernel: Kernel) -> bool:
    """A cell may span groups that are far apart, between which a narrow kernel allows no slip."""
    if kernel.distance_power == 2:
        return bool(kernel.gamma * np.einsum("ij,ij->i", moves, moves).max() <= LONGEST_MOVE**2)
    if kernel.distance_power == 1:
        return bool(kernel.gamma * np.abs(moves).sum(axis=1).max() <= LONGEST_MOVE)
    return bool(np.isfinite(moves.sum()))
