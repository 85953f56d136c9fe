"""A short cut for the rbf kernel on up to three columns: a fast Gauss transform.

That kernel is a product over the columns. Along each, it is interpolated by Chebyshev polynomials
on a few intervals. So K V takes each cell's moments, one small matrix for each column, and back.
Lengths are in units of the kernel's width.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy  # whose linalg is slow to import, and loads when it is first used
from numpy.polynomial.chebyshev import chebpts1, chebvander

from kcpca._engine import costs
from kcpca._engine.expansions import Terms
from kcpca._engine.fringe import Fringed
from kcpca._engine.kernel import Kernel
from kcpca._engine.points import row_blocks
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array

if TYPE_CHECKING:
    from kcpca._engine.engine import Engine

MOST_COLUMNS = 3
MOST_STRAYS = 30  # beyond each end of the grid, in each column
INTERVALS = (0.35, 0.5, 0.7, 1, 1.4, 2, 3)  # their lengths, to choose from
MOST_MOMENTS, MOST_NODES = 1 << 24, 2000  # in hand; and along one column
PIECE_ROWS = 16_384
LEAST_ERROR = 1e-14  # where rounding takes over


class Axes(NamedTuple):
    """The grid along each column."""

    origin: Array
    scales: Array  # to the kernel's width
    lengths: Array  # of an interval
    n_intervals: Array
    error: float  # allowed in a value

    @classmethod
    def cheapest(cls, engine: Engine, rows: Array, n_rows: int, width: int) -> tuple[Axes, float]:
        """For rows that span as much as these, but for strays; and a product's cost."""
        kernel, last = engine.kernel, min(MOST_STRAYS, len(rows) // 100)
        scales = np.full(rows.shape[1], math.sqrt(kernel.gamma) or 1e-150)
        scales *= 1 if kernel.column_scales is None else kernel.column_scales + 1e-150
        ends = np.partition(rows.T, [last, -1 - last])[:, [last, -1 - last]].astype(float)
        low = np.maximum(ends[:, 0] - 1 / scales, rows.min(axis=0))
        spans = (np.minimum(ends[:, 1] + 1 / scales, rows.max(axis=0)) - low) * scales + 1e-100
        error = max(engine.value_tolerance / (1 if engine.tolerance else 8), LEAST_ERROR)

        def with_cost(longest: float) -> tuple[Axes, float]:
            counts = np.ceil(np.minimum(spans / longest, MOST_NODES)).astype(np.intp)
            axes = cls(low, scales, np.minimum(spans / counts, longest), counts, error)
            n_nodes = counts * len(n_pairs := axes.terms()[1])
            if n_nodes.max() > MOST_NODES or n_nodes.prod() > MOST_MOMENTS / 4:
                return axes, math.inf
            return axes, costs.grid_cost(n_rows, counts, n_pairs, width)

        return min(map(with_cost, INTERVALS), key=lambda option: option[1])

    def terms(self) -> tuple[Array, Array]:
        """As `Terms` takes them: those that matter, by Cramér's bound on the derivatives."""
        degrees, length = np.arange(1, 60), self.lengths.max()
        sizes = np.append(1, np.minimum(2.2 * np.cumprod(length / 4 * np.sqrt(2 / degrees)), 1))
        sizes = sizes[: max(2, np.count_nonzero(sizes > self.error))]
        firsts = [sizes if column >= 3 - len(self.lengths) else sizes[:1] for column in range(2)]
        weights = np.outer(*firsts)
        order = np.argsort(-weights, axis=None, kind="stable")
        counts = (np.outer(sizes, weights.flat[order]) > self.error).sum(axis=1)
        return np.column_stack(np.unravel_index(order, weights.shape)), np.maximum(counts, 1)

    def measured(self, rows: Array) -> Array:
        """From the origin, in the kernel's widths."""
        with np.errstate(over="ignore"):
            return (rows - self.origin) * self.scales

    def nodes(self, n_terms: int) -> list[Array]:
        """Along each column, Chebyshev's in each of its intervals."""
        within = (1 + chebpts1(n_terms)) / 2
        return [
            length * np.add.outer(np.arange(count), within).ravel()
            for length, count in zip(self.lengths, self.n_intervals, strict=True)
        ]

    @staticmethod
    def interpolated(values: Array, n_terms: int) -> Array:
        """The polynomials' coefficients, from each row's values at the nodes."""
        to_terms = np.linalg.inv(chebvander(chebpts1(n_terms), n_terms - 1))
        return (values.reshape(-1, n_terms) @ to_terms.T).reshape(values.shape)


def gaussian_factor(places: Array, error: float) -> tuple[Array, Array]:
    """R, where R' R is the kernel between the places; and the pivots, on which R is a triangle."""
    with np.errstate(over="ignore"):
        values = np.exp(-np.minimum(np.subtract.outer(places, places) ** 2, 70))
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(values, max(error / 30, 2e-15))
    return np.triu(factor[:rank])[:, np.argsort(order)], order[:rank] - 1


class Placed(NamedTuple):
    """Rows in the order of their cells, in pieces that lie in one cell each."""

    order: Array
    places: Array  # (columns, rows), from -1 to 1 within the cell
    pieces: list[tuple[tuple[int, ...], slice]]  # with the cell's interval along each column
    strays: Array

    @classmethod
    def of(cls, rows: Array, axes: Axes) -> Placed:
        counts = axes.n_intervals[:, None]
        with np.errstate(over="ignore"):
            places = (axes.measured(rows) / axes.lengths).T
        strays = np.flatnonzero(((places < 0) | (places > counts * (1 + 1e-15))).any(axis=0))
        places = places.clip(0, counts)
        intervals = np.minimum(places.astype(np.intp), counts - 1)
        cells = np.ravel_multi_index(tuple(intervals), tuple(axes.n_intervals))
        order = np.argsort(cells.astype(np.min_scalar_type(cells.max())), kind="stable")
        edges = np.flatnonzero(np.diff(cells[order], prepend=-1, append=-1)).tolist()
        pieces = [
            (tuple(intervals[:, order[first]].tolist()), slice(at, min(at + PIECE_ROWS, stop)))
            for first, stop in pairwise(edges)
            for at in range(first, stop, PIECE_ROWS)
        ]
        return cls(order, (2 * (places - intervals) - 1).take(order, axis=1), pieces, strays)

    @property
    def n_tasks(self) -> int:
        return 16 + len(self.order) // 50_000


class Grid(NamedTuple):
    terms: Terms
    roots: list[Array]  # for each column R, where R' R is the kernel between its polynomials
    shape: tuple[int, ...]  # of the moments: each column's intervals, and its degrees
    x: Placed
    y: Placed

    @classmethod
    def shortcut(cls, engine: Engine, X: Array, Y: Array, width: int) -> Fringed | None:
        if not suits_a_grid(engine.kernel, X) or engine.value_tolerance < LEAST_ERROR:
            return None
        rows = X if X is Y else np.vstack([X, Y])
        axes, cost = Axes.cheapest(engine, rows, len(X) + len(Y), width)
        plainly = costs.product_cost(len(X), len(Y), X is Y, X.shape[1] + 8, width)
        if cost == math.inf or not costs.prefers_approximation(
            cost, plainly / (1 + engine.float32)
        ):
            return None
        x = Placed.of(X, axes)
        y = x if X is Y else Placed.of(Y, axes)
        strays = x.strays if X is Y else np.append(x.strays, len(X) + y.strays)
        return Fringed.around(engine, cls.on(axes, x, y), X, Y, strays, cost, width)

    @classmethod
    def on(cls, axes: Axes, x: Placed, y: Placed) -> Grid:
        pairs, counts = axes.terms()
        n_terms = len(counts)
        shape = tuple(n for count in axes.n_intervals.tolist() for n in (count, n_terms))
        with one_blas_thread:
            factors = [gaussian_factor(nodes, axes.error)[0] for nodes in axes.nodes(n_terms)]
            roots = [axes.interpolated(factor, n_terms) for factor in factors]
        return cls(Terms(pairs, counts), roots, shape, x, y)

    def times(self, engine: Engine, V: Array) -> Array:
        product, n_jobs = np.empty((len(self.x.order), V.shape[1])), engine.n_jobs
        for some in self.column_blocks(V.shape[1]):
            reduced = along_each_axis(self.roots, self.moments(V[:, some], n_jobs), n_jobs)
            coefficients = along_each_axis([root.T for root in self.roots], reduced, n_jobs)
            self.evaluate(coefficients, product[:, some], n_jobs)
        return product

    def column_blocks(self, width: int) -> Iterable[slice]:
        """Whose moments may be in hand at once."""
        return row_blocks(width, min(24, MOST_MOMENTS // math.prod(self.shape)))

    def moments(self, V: Array, n_jobs: int | None) -> Array:
        moments, (order, places, pieces, _) = np.zeros((*self.shape, V.shape[1])), self.y

        def of_pieces(some: slice) -> tuple[tuple[int, ...], Array]:
            """The first cell may have begun in another task, so its sums are kept apart."""
            apart = np.zeros_like(_in_cell(moments, first := pieces[some.start][0]))
            for cell, rows in pieces[some]:
                sums = apart if cell == first else _in_cell(moments, cell)
                self.terms.moments(places[:, rows], order[rows], V, sums)
            return first, apart

        for cell, sums in list(over_blocks(of_pieces, len(pieces), self.y.n_tasks, n_jobs)):
            _in_cell(moments, cell)[:] += sums
        return moments

    def evaluate(self, coefficients: Array, out: Array, n_jobs: int | None) -> None:
        (order, places, pieces, _), coefficients = self.x, coefficients.reshape(*self.shape, -1)

        def at_pieces(some: slice) -> None:
            for cell, rows in pieces[some]:
                self.terms.values(places[:, rows], order[rows], _in_cell(coefficients, cell), out)

        list(over_blocks(at_pieces, len(pieces), self.x.n_tasks, n_jobs))


def suits_a_grid(kernel: Kernel, rows: Array) -> bool:
    return kernel.name == "rbf" and not kernel.drop_constant and rows.shape[1] <= MOST_COLUMNS


def _in_cell(tensor: Array, cell: tuple[int, ...]) -> Array:
    """With three axes of degrees, and the columns of V."""
    index = [part for interval in cell for part in (interval, slice(None))]
    return tensor[(*[None] * (3 - len(cell)), *index)]


def along_each_axis(matrices: list[Array], tensor: Array, n_jobs: int | None) -> Array:
    """Their Kronecker product, times the tensor's last axis as columns."""
    sizes, width = [matrix.shape[1] for matrix in matrices], tensor.shape[-1]
    # The first axis is the quickest to multiply along, so it is taken while the tensor is large.
    for axis in range(len(sizes))[:: 1 if math.prod(map(len, matrices)) < math.prod(sizes) else -1]:
        stack = tensor.reshape(math.prod(sizes[:axis]), sizes[axis], -1)
        tensor, sizes[axis] = _along_the_middle(matrices[axis], stack, n_jobs), len(matrices[axis])
    return tensor.reshape(-1, width)


def _along_the_middle(matrix: Array, stack: Array, n_jobs: int | None) -> Array:
    result = np.empty((len(stack), len(matrix), stack.shape[2]))

    def multiply(some: slice) -> None:
        part = (some,) if len(stack) > 1 else (..., some)
        np.matmul(matrix, stack[part], out=result[part])

    length = len(stack) if len(stack) > 1 else stack.shape[2]
    list(over_blocks(multiply, length, min(4, max(stack.size, result.size) >> 18), n_jobs))
    return result
