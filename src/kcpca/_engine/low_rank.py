"""A short cut for a kernel matrix whose numerical rank is low, as with a few columns.

Pivoted Cholesky picks a *skeleton* of rows, whose features span those of the others. Each row's
distance from that span is checked, and the few that fail are the fringe, which is taken in full.
All this is about one of the rows, the *anchor*, so that a kernel may lack its constant.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy  # whose linalg is slow to import, and loads when it is first used

from kcpca._engine import costs
from kcpca._engine.fringe import Fringed
from kcpca._engine.points import row_blocks
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array

if TYPE_CHECKING:
    from kcpca._engine.engine import Engine

FIRST_ROWS, SCOUTING_RANK = 200, 40
MARGIN = 16  # by which the pivots go below the tolerance, for the rows that they have not met
MOST_ROUNDS = 4
GROUP_ROWS, N_PROBES = 128, 6
LEAST_SCREENED = 5e-12  # a lower tolerance is lost in the rounding of a group's sum
LEAST_TOLERANCE = 5e-13  # that a row's residual can be checked to; most are far below it
CHUNK_VALUES = 1 << 20


class Skeleton(NamedTuple):
    points: Array  # the anchor is the last
    factor: Array  # Cholesky's, of their kernel matrix about the anchor
    at_anchor: Array  # the points' values there

    @classmethod
    def among(cls, engine: Engine, points: Array, anchor: Array, tol: float) -> Skeleton:
        """Its rank is as high as it takes to bring each row within `tol` of its size."""
        points = np.vstack([points, anchor])
        gram = engine.gram(points, points)
        at_anchor = gram[-1].copy()
        roots = np.sqrt(_sizes(gram.diagonal(), at_anchor, at_anchor[-1]))
        gram -= at_anchor
        gram -= (at_anchor - at_anchor[-1])[:, None]
        gram /= roots
        gram /= roots[:, None]
        with one_blas_thread.lifted_for(len(gram) ** 3 / 3, engine.n_jobs):
            factor, order, rank, _ = scipy.linalg.lapack.dpstrf(
                gram.T, tol, lower=True, overwrite_a=True
            )
        chosen = np.append(order[:rank] - 1, -1)
        factor = np.tril(factor[:rank, :rank]) * roots[chosen[:-1], None]
        return cls(points[chosen], factor, at_anchor[chosen])

    @property
    def rank(self) -> int:
        return len(self.factor)

    def first(self, rank: int) -> Skeleton:
        kept = np.append(np.arange(min(rank, self.rank)), -1)
        return Skeleton(self.points[kept], self.factor[:rank, :rank], self.at_anchor[kept])

    def written(self, engine: Engine, Y: Array, V: Array) -> tuple[Array, Array]:
        """C and c, such that K(x, Y) V is K(x, points) C + c."""
        products, totals = engine.matmul(self.points, Y, V), V.sum(axis=0, dtype=float)
        coordinates = self._coordinates(products, totals)
        weights = scipy.linalg.solve_triangular(
            self.factor, coordinates, trans=1, lower=True, check_finite=False
        )
        weights = np.vstack([weights, totals - weights.sum(axis=0)])
        return weights, products[-1] - self.at_anchor @ weights

    def residuals(self, engine: Engine, X: Array) -> Array:
        """Each row's squared distance from the span, over its size."""
        inverse = scipy.linalg.solve_triangular(self.factor, np.eye(self.rank), lower=True).T
        weights = np.vstack([-inverse.sum(axis=0), inverse])
        points, at_anchor = np.roll(self.points, 1, axis=0), np.roll(self.at_anchor, 1)
        own, to_anchor = engine.diagonal(X), engine.gram(X, points[:1])[:, 0]
        squares = own - 2 * to_anchor + at_anchor[0]
        for some in row_blocks(self.rank, max(96, self.rank // 4 + 1)):  # it is a triangle
            columns = np.ascontiguousarray(weights[: some.stop + 1, some])
            used, offset = points[: len(columns)], at_anchor[: len(columns)] @ columns
            for rows in row_blocks(len(X), CHUNK_VALUES / columns.shape[1]):
                coordinates = engine.matmul(X[rows], used, columns, offset)
                squares[rows] -= np.einsum("ij,ij->i", coordinates, coordinates)
        return np.abs(squares) / _sizes(own, to_anchor, at_anchor[0])

    def suspects(self, engine: Engine, X: Array, tol: float) -> Array:
        """The rows of those groups whose residuals add up to too much (Hutchinson's estimate)."""
        rng, anchor, found = np.random.default_rng(0), self.points[-1:], []
        own, to_anchor = engine.diagonal(X), engine.gram(X, anchor)[:, 0]
        roots = np.sqrt(_sizes(own, to_anchor, self.at_anchor[-1]))
        n_grouped = (len(X) - 1) // GROUP_ROWS * GROUP_ROWS
        for rows in row_blocks(n_grouped, 32 * GROUP_ROWS):
            n_groups = (min(rows.stop, n_grouped) - rows.start) // GROUP_ROWS
            rows = slice(rows.start, rows.start + n_groups * GROUP_ROWS)
            probes = rng.standard_normal((N_PROBES, n_groups * GROUP_ROWS)) / roots[rows]
            groups = np.repeat(np.arange(n_groups), GROUP_ROWS)
            columns = groups * N_PROBES + np.arange(N_PROBES)[:, None]
            sums = engine.matmul_sparse(self.points, X[rows], columns, probes, n_groups * N_PROBES)
            probes = probes.T.reshape(n_groups, GROUP_ROWS, N_PROBES)
            totals = probes.sum(axis=1).ravel()
            members = X[rows].reshape(n_groups, GROUP_ROWS, -1)
            images = np.array(list(map(engine.matmul, members, members, probes, strict=True)))
            squares = (images * probes).sum(axis=1).ravel()
            squares += totals * (totals * self.at_anchor[-1] - 2 * sums[-1])
            squares -= np.square(self._coordinates(sums, totals)).sum(axis=0)
            is_over = np.abs(squares).reshape(n_groups, -1).mean(axis=1) > tol * GROUP_ROWS / 4
            found.append(rows.start + np.flatnonzero(is_over[groups]))
        return np.concatenate([*found, np.arange(n_grouped, len(X))])

    def _coordinates(self, products: Array, totals: Array) -> Array:
        """Along the span, of sums of features about the anchor, from K(points, Y) V and 1'V."""
        about = products[:-1] - products[-1]
        about -= np.outer(self.at_anchor[:-1] - self.at_anchor[-1], totals)
        return scipy.linalg.solve_triangular(self.factor, about, lower=True, check_finite=False)


class LowRank(NamedTuple):
    skeleton: Skeleton
    x: Array
    y: Array

    @classmethod
    def shortcut(
        cls, engine: Engine, X: Array, Y: Array, width: int, n_uses: int
    ) -> Fringed | None:
        """Unless the rank is too high for that many products to repay the search."""
        if engine.value_tolerance < LEAST_TOLERANCE / 50:
            return None
        value, n_rows = costs.value_cost(engine.kernel, X), len(X) + len(Y) * (X is not Y)
        plainly = n_uses * costs.product_cost(len(X), len(Y), X is Y, value, width)
        is_screened = engine.value_tolerance > LEAST_SCREENED
        each_row = n_uses * (value + costs.MAP_COST + width)
        most = costs.most_skeleton(plainly / (1 + engine.float32), n_rows, each_row, is_screened)
        rng = np.random.default_rng(0)
        samples = [rows[rng.integers(len(rows), size=FIRST_ROWS // 2)] for rows in (X, Y)]
        with one_blas_thread:
            rough, rank = foreseen_rank(engine, np.vstack(samples))
            if rough is None or rank > most:
                return None
            found = _checked_skeleton(engine, X if X is Y else np.vstack([X, Y]), rough, rank, most)
        if found is None:
            return None
        skeleton, failed = found
        cost = costs.product_cost(len(X) + len(Y), skeleton.rank, False, value, width)
        return Fringed.around(engine, cls(skeleton, X, Y), X, Y, failed, cost, width)

    def times(self, engine: Engine, V: Array) -> Array:
        weights, constant = self.skeleton.written(engine, self.y, V)
        return engine.matmul(self.x, self.skeleton.points, weights, -constant)


def _sizes(own: Array, to_anchor: Array, at_anchor: float) -> Array:
    """To which the rows' values and their rounding are proportional."""
    sizes = np.maximum(np.abs(own), np.abs(to_anchor)) + abs(at_anchor) * (own != at_anchor)
    return np.maximum(sizes, np.median(sizes[:: 1 + len(sizes) // 99]) or 1e-300)


def _checked_skeleton(
    engine: Engine, X: Array, rough: Skeleton, rank: float, most: int
) -> tuple[Skeleton, Array] | None:
    """With the rows that it fails."""
    tol, anchor = max(engine.value_tolerance, LEAST_TOLERANCE), rough.points[-1]
    engine = engine.for_parts().in_float64()
    # The skeleton lies mostly at the rim of the rows, so that is where the candidates are drawn.
    distances = rough.first(SCOUTING_RANK).residuals(engine, X)
    candidates = worst_and_others(distances, min(2 * most, 300 + round(3 * rank)))
    for _ in range(MOST_ROUNDS):
        skeleton = Skeleton.among(engine, X[candidates], anchor, _pivot_tolerance(tol))
        if skeleton.rank > most:
            return None
        room = min(skeleton.rank, most - skeleton.rank)  # for the fringe
        checked = worst_and_others(distances, 2 * len(candidates) + 1)
        residuals = skeleton.residuals(engine, X[checked])
        if (residuals > tol).sum() <= room / 8:  # then all the rows are worth checking
            is_screened = tol > LEAST_SCREENED and skeleton.rank > 200
            checked = skeleton.suspects(engine, X, tol) if is_screened else np.arange(len(X))
            residuals = skeleton.residuals(engine, X[checked])
            if (residuals > tol).sum() <= room:
                return skeleton, checked[residuals > tol]
        more = worst_and_others(residuals[residuals > tol], skeleton.rank + 100)
        candidates = np.union1d(candidates, checked[residuals > tol][more])
    return None


def foreseen_rank(engine: Engine, sample: Array) -> tuple[Skeleton | None, float]:
    """A skeleton of FIRST_ROWS rows, and about the rank that many more would need."""
    kernel, tol = engine.kernel, engine.value_tolerance
    if not kernel.may_have_low_rank:
        return None, math.inf
    anchor = anchor_among(sample)
    rough = Skeleton.among(engine.for_parts().in_float64(), sample, anchor, _pivot_tolerance(tol))
    if rough.rank < 0.8 * len(sample):
        return rough, rough.rank
    if kernel.name == "poly":
        return rough, math.comb(sample.shape[1] + int(kernel.degree), int(kernel.degree))
    # The pivots fall as exp(-rank^power), where the power is about 1 over the dimension.
    roots = rough.factor.diagonal()
    early, late = np.maximum(
        1 - 2 * np.log(roots[[len(sample) // 10, len(sample) // 2]] / roots[0]), 1
    )
    power = max(math.log(late / early) / math.log(5), 0.1)
    return rough, len(sample) / 2 * (-math.log(tol) / late) ** (1 / power)


def anchor_among(rows: Array) -> Array:
    return rows[np.abs(rows - rows.mean(axis=0)).sum(axis=1).argmin()]


def _pivot_tolerance(tol: float) -> float:
    return max(tol / MARGIN, 3e-14)


def worst_and_others(residuals: Array, size: int) -> Array:
    """The worst rows, and others whose ranks among them are spread evenly in their logarithm."""
    order = np.argsort(-residuals)
    ranks = np.geomspace(size / 3, len(order) + size / 3, size) - size / 3
    ranks = np.maximum(ranks, np.arange(size)).astype(np.intp)
    return order[np.unique(np.minimum(ranks, len(order) - 1))]
