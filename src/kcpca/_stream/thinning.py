"""Replaces many weighted rows by fewer, which have nearly the same covariance in feature space.

The rows are split into cells, and a sample is drawn from each. Alone, that would leave errors of
several per cent. So each cell's sample is then moved a little, by the affine map that gives it the
cell's own mean and covariance, and only the higher moments are left to chance.
"""

import numpy as np

from kcpca._engine import Engine, as_matrix
from kcpca._rows import Rows, add_fields
from kcpca._rows.conditioning import condition
from kcpca._stream.matching import Cells, Members, may_move
from kcpca._stream.weighted import N_REPLICAS, Weighted
from kcpca._subsets import spread_landmarks
from kcpca._typing import Array

ROWS_PER_CELL = 512  # of a replica. The moves have a bias, which goes as the columns over this


def thin(
    rows: Rows,
    chances: Array,
    counts: list[int],
    size: int,
    engine: Engine,
    rng: np.random.Generator,
) -> tuple[list[Weighted], Array]:
    """New replicas of about `size` rows, and the chance that each of their rows has had in all.

    `rows` are the old replicas, of these counts, and then the rest.
    """
    labels, importance = _split(rows, size, engine, rng)
    order = np.argsort(labels.astype(np.uint16), kind="stable")
    owners = np.repeat([*range(len(counts)), -1], [*counts, rows.n_rows - sum(counts)])[order]
    is_new, importance = owners < 0, importance[order]
    weights = rows.weights()[order] * np.where(is_new, 1, N_REPLICAS)

    def members(is_member: Array) -> Members:
        at = np.flatnonzero(is_member)
        return Members(order[at], weights[at])

    cells = Cells(rows, labels, engine, rng) if may_move(engine.kernel, rows) else None
    new_sums, replicas, new_chances = cells and cells.sums(members(is_new)), [], []
    for owner in range(N_REPLICAS):
        is_old = owners == owner
        at = np.flatnonzero(is_old | is_new)
        kept, shares = _draw(weights[at], importance[at], size, rng)
        sample = Members(order[at[kept]], shares)
        new_chances.append(chances[sample.indices] * np.minimum(weights[at[kept]] / shares, 1))
        if cells is None:
            points = as_matrix(rows.take(sample.indices))
        else:
            points, shares = cells.matched(
                sample, add_fields(cells.sums(members(is_old)), new_sums)
            )
        replicas.append(Weighted(points, shares * rows.unit_weight))
    return replicas, np.concatenate(new_chances)


def _split(rows: Rows, size: int, engine: Engine, rng: np.random.Generator) -> tuple[Array, Array]:
    """Each row's cell, and its importance: how far it and its cell's rows are from the centre."""
    pilot, (points, weights, _) = condition(rows, engine, rng), rows.whole()
    few = spread_landmarks(rows, pilot, max(1, size // ROWS_PER_CELL), rng).points
    cells, least, _ = pilot.engine.assign(points, few, None, pilot.engine.diagonal(few))
    squares = np.abs(pilot.engine.diagonal(points) + least)
    sums, sizes = np.bincount(cells, weights * squares), np.bincount(cells, weights)
    usual = sums / np.where(sizes, sizes, 1) + (sums.sum() / sizes.sum() / 5 or 1)
    importance = squares + usual[cells]
    # Rows that weigh so much have a cell of their own. All are kept, so none is moved.
    cells[_chances(weights * importance, size) > 4] = few.shape[0]
    # Every cell needs enough rows to be moved, however tight or light it is.
    totals = np.bincount(cells, weights * importance)
    least_total = totals[: few.shape[0]].mean() / 2
    importance *= np.maximum(1, least_total / np.where(totals, totals, 1))[cells]
    return cells, importance / importance.max()


def _draw(
    weights: Array, importance: Array, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """`size` rows, evenly along their order and by weight times importance, with new weights."""
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    chances = np.minimum(_chances(weights * importance, size), 1)
    ends = np.floor(np.cumsum(np.append(rng.random(), chances)))
    kept = np.flatnonzero(ends[1:] > ends[:-1])
    shares = weights[kept] / chances[kept]
    is_free = chances[kept] < 1
    shares[is_free] *= (weights @ (chances < 1)) / (shares[is_free].sum() or 1)
    return kept, shares


def _chances(odds: Array, size: int) -> Array:
    """Scaled so that, cut off at 1, they add up to about `size`.

    What a row has above 1 goes to the others, so an old row is dropped only to admit a new one.
    """
    scale, n_sure = size / odds.sum(), 0
    while n_sure < (count := int(np.count_nonzero(is_sure := odds >= 1 / scale))) < size:
        scale, n_sure = (size - count) / max(odds @ ~is_sure, 1e-200), count + size // 1000
    return scale * odds
