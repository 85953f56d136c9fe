"""A short cut for a narrow kernel: blocks of rows that are far apart add nothing that shows.

The rows are put in compact blocks. Along the line between two blocks' centres, the gap between
their rows bounds every distance from below, and so every value from above.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kcpca._engine import costs
from kcpca._engine.kernel import Kernel
from kcpca._engine.points import cell_means, row_blocks
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array

if TYPE_CHECKING:
    from kcpca._engine.engine import Engine

BLOCK_ROWS, MOST_BLOCKS = 256, 4096
SAMPLED_ROWS = 128
MEASURED_AT_ONCE = 6  # blocks
USUAL_LEVEL, MOST_SKIPPED_VALUE = 0.05, 0.2  # of the bounds that a loose tolerance skips


class Blocks(NamedTuple):
    order: Array
    points: Array  # in that order
    size: int  # of each block but the last

    @classmethod
    def of(cls, points: Array, scales: Array | float, size: int) -> Blocks:
        """Cuts the rows across their main axis again and again, where that parts them best."""
        order, waiting = np.arange(len(points)), [slice(0, len(points))]
        while waiting:
            if len(rows := order[part := waiting.pop()]) <= size:
                continue
            sample = (points[rows[:: 1 + len(rows) // SAMPLED_ROWS]] - points[rows[0]]) * scales
            sample = (sample - sample.mean(axis=0)) / (np.abs(sample).max() or 1)
            axis = sample[np.abs(sample).sum(axis=1).argmax()]
            for _ in range(4):
                axis = sample.T @ (sample @ axis) / len(sample)
            axis = axis / (np.abs(axis).max() or 1) * scales
            places = points.take(rows, axis=0) @ axis.astype(points.dtype)
            order[part] = rows[ranking := np.argsort(places)]
            cuts = np.arange(size, len(rows), size)
            below = np.cumsum(places[ranking] - places.mean(dtype=float), dtype=float)[cuts - 1]
            gains = np.abs(below) / np.sqrt(cuts * (len(rows) - cuts))
            is_fair = np.minimum(cuts, len(rows) - cuts) >= len(rows) // 16  # or it takes too long
            cut = part.start + cuts[np.where(is_fair, gains, -1).argmax()]
            waiting += [slice(part.start, cut), slice(cut, part.stop)]
        return cls(order, points.take(order, axis=0), size)

    @property
    def labels(self) -> Array:
        return np.arange(len(self.points)) // self.size

    def views(self, distances: Engine, own: Array, centres: Array) -> tuple[Array, Array]:
        """Of each block, given its own centre and some others.

        The least by which a row is farther from each of those, in squared distance. And the row
        that is nearest to its own.
        """
        excess, typical = np.empty((len(own), len(centres))), np.empty(len(own), np.intp)
        for block, rows in enumerate(row_blocks(len(self.points), self.size)):
            values = distances.gram(self.points[rows], np.vstack([centres, own[block]]))
            typical[block] = rows.start + values[:, -1].argmax()
            values[:, :-1] -= values[:, -1:]
            excess[block] = -values[:, :-1].max(axis=0)
        return excess, typical


class NearBlocks(NamedTuple):
    x: Blocks
    y: Blocks
    is_kept: Array  # for each pair of blocks
    cost: float  # of a product

    @classmethod
    def of(cls, engine: Engine, X: Array, Y: Array, width: int, n_uses: int) -> NearBlocks | None:
        """Unless too few pairs of blocks can be skipped."""
        kernel, plain, rng = engine.kernel, engine.for_parts(), np.random.default_rng(0)
        if not kernel.decays or kernel.drop_constant or kernel.sum == "chi2":
            return None
        value = costs.value_cost(kernel, X)
        plainly = costs.product_cost(len(X), len(Y), X is Y, value, width)
        size = max(BLOCK_ROWS, 64 * -(-max(len(X), len(Y)) // (64 * MOST_BLOCKS)))
        allowed = (engine.tolerance or 0) * len(Y) / 2  # for each of two steps
        x_some, y_some = (rows[rng.integers(len(rows), size=SAMPLED_ROWS)] for rows in (X, Y))
        level = min(allowed, USUAL_LEVEL) or engine.value_tolerance
        share = _foreseen_share(
            plain.in_float64(), x_some, y_some, size / min(len(X), len(Y)), level
        )
        if not costs.prefers_blocks(
            n_uses * plainly / (1 + engine.float32), share, len(X), len(Y), value
        ):
            return None

        scales = 1.0 if kernel.column_scales is None else kernel.column_scales
        with one_blas_thread:
            x = Blocks.of(X, scales, size)
            y = x if X is Y else Blocks.of(Y, scales, size)
        bounds, x_typical, y_typical = _largest_values(plain.in_float64(), x, y)
        if engine.tolerance is None:
            levels = engine.value_tolerance * _least_sums(plain, x, y, y_typical)[:, None]
        else:
            levels = _level_for(allowed, plain, x.points[x_typical], y, bounds)
        is_kept = bounds > levels
        is_kept = is_kept | is_kept.T if X is Y else is_kept
        if not costs.prefers_skipping(share := float(is_kept.mean())):
            return None
        return cls(x, y, is_kept.view(np.int8), plainly * share)

    def measured(self, engine: Engine) -> NearBlocks:
        """Without the pairs whose sums prove small. That takes as long as a few products."""
        x, y, was_kept, cost = self
        allowed = engine.value_tolerance * len(y.order) / 2
        is_kept = _are_needed(_block_sums(engine, x, y, was_kept), allowed)
        is_kept = is_kept | is_kept.T if x is y else is_kept
        return NearBlocks(x, y, is_kept.view(np.int8), cost * is_kept.sum() / was_kept.sum())

    def multiply(self, engine: Engine, V: Array) -> Array:
        x, y, is_kept, _ = self
        product = np.empty((len(x.order), V.shape[1]))
        product[x.order] = engine.matmul_blocks(x.points, y.points, V[y.order], is_kept, x.size)
        return product


def _foreseen_share(engine: Engine, X: Array, Y: Array, block_share: float, level: float) -> float:
    """Of the bounds, that are above the level. A block is about as wide as its share of pairs."""
    lengths = np.sqrt(-_distances(engine).gram(X, Y))
    radius = (
        np.quantile(lengths[lengths > 0], min(max(block_share, 5e-4), 1)) if lengths.any() else 0
    )
    return float((_values_at(engine, np.maximum(lengths - 1.5 * radius, 0)) > level).mean())


def _distances(engine: Engine) -> Engine:
    scales = engine.kernel.column_scales
    kernel = Kernel("minus_sqeuclidean", column_gammas=None if scales is None else scales**2)
    return engine._replace(kernel=kernel)


def _values_at(engine: Engine, lengths: Array) -> Array:
    """The sum of the |x - y| is no less than that length, so this bounds the laplacian too."""
    along_a_line = engine._replace(kernel=engine.kernel._replace(column_gammas=None))
    return along_a_line.gram(np.zeros((1, 1)), lengths.reshape(-1, 1)).reshape(lengths.shape)


def _largest_values(engine: Engine, x: Blocks, y: Blocks) -> tuple[Array, Array, Array]:
    """A bound for each pair of blocks; and a typical row of each block, on both sides."""
    distances = _distances(engine)
    x_centres, y_centres = (cell_means(each.points, each.labels) for each in (x, y))
    x_excess, x_typical = x.views(distances, x_centres, y_centres)
    y_excess, y_typical = (
        (x_excess, x_typical) if x is y else y.views(distances, y_centres, x_centres)
    )
    gaps = np.sqrt(-distances.gram(x_centres, y_centres))
    clearances = np.maximum(x_excess + y_excess.T, 0) / np.where(gaps, 2 * gaps, np.inf)
    return _values_at(engine, clearances * (1 - 1e-9)), x_typical, y_typical


def _least_sums(engine: Engine, x: Blocks, y: Blocks, y_typical: Array) -> Array:
    """For each block, what each of its rows' values with other rows add up to at the least."""
    ones, rows = np.ones((len(y_typical), 1)), y.points[y_typical]
    sums = engine.in_float64().matmul(x.points, rows, ones)[:, 0]
    if x is y:
        sums[y_typical] = engine._replace(skips_diagonal=True).matmul(rows, rows, ones)[:, 0]
        for block in row_blocks(len(sums), x.size):
            own = x.points[block]
            within = engine._replace(skips_diagonal=True).matmul(own, own, np.ones((len(own), 1)))
            sums[block] = np.maximum(sums[block], within[:, 0])
    return np.minimum.reduceat(sums, np.arange(0, len(sums), x.size)).clip(max=1)


def _level_for(allowed: float, engine: Engine, probes: Array, y: Blocks, bounds: Array) -> Array:
    """The highest bound to skip, at which no block's probe loses more than is allowed."""
    ones = np.ones((1, len(y.points)))
    sums = engine.matmul_sparse(probes, y.points, y.labels[None], ones, bounds.shape[1])
    least_needed = bounds[_are_needed(sums, allowed, bounds)].min(initial=1)
    return np.array(min(least_needed / 2, MOST_SKIPPED_VALUE, allowed * 10))


def _block_sums(engine: Engine, x: Blocks, y: Blocks, is_kept: Array) -> Array:
    """For each pair that is kept, the root mean square of the rows' sums."""
    sums = np.empty(is_kept.shape)
    plain = engine.for_parts()._replace(float32=True, progress=engine.progress)  # sizes suffice
    starts = np.arange(0, len(x.points), x.size)
    engine.progress.start("near blocks", len(x.points) * len(y.points))
    for blocks in row_blocks(is_kept.shape[1], MEASURED_AT_ONCE):
        rows = y.points[blocks.start * y.size : blocks.stop * y.size]
        kept = np.ascontiguousarray(is_kept[:, blocks], np.int8)
        members = np.eye(kept.shape[1])[np.arange(len(rows)) // y.size]
        by_row = plain.matmul_blocks(x.points, rows, members, kept, x.size)
        sums[:, blocks] = np.add.reduceat(np.square(by_row, out=by_row), starts)
    return np.sqrt(sums / np.diff(starts, append=len(x.points))[:, None])


def _are_needed(sums: Array, allowed: float, keys: Array | None = None) -> Array:
    """In each row, all but those with the least keys, which add up to no more than is allowed."""
    ranking = np.argsort(sums if keys is None else keys, axis=1)
    is_over = np.take_along_axis(sums, ranking, axis=1).cumsum(axis=1) > allowed
    return np.take_along_axis(is_over, np.argsort(ranking, axis=1), axis=1)
