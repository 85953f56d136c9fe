"""The things that can be done with a kernel matrix without holding it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from kcpca._checks import largest_entry
from kcpca._engine import costs, precision, strips
from kcpca._engine.kernel import PRECOMPUTED, Kernel, NotFiniteError
from kcpca._engine.narrow import NearBlocks
from kcpca._engine.points import as_dense, each_block
from kcpca._engine.products import factored_product
from kcpca._engine.progress import Progress
from kcpca._engine.shortcuts import Prepared, Shortcut, find_shortcut
from kcpca._kernels import KernelMatrix
from kcpca._loops.select import Selector
from kcpca._typing import Array, GramRows, Points, StoredGram, is_dense


class Assignment(NamedTuple):
    labels: Array
    least: Array  # the squared distance to the centre, less k(x, x)
    sums: Array | None  # K' times the weighted memberships


class Engine(NamedTuple):
    """A kernel, and how to run it. Its methods take checked input."""

    kernel: Kernel
    float32: bool = False  # whether the work may be done in float32
    n_jobs: int | None = None
    progress: Progress = Progress()
    skips_diagonal: bool = False  # `matmul` and `select` then leave out each entry (i, i)
    store_bytes: float = costs.USUAL_STORE_BYTES  # the most that a stored kernel matrix may take
    # The mean error that a short cut may leave in a row's values, relative to their sizes. None
    # keeps each value as accurate as on the tile, and small sums to their own digits.
    tolerance: float | None = None
    takes_shortcuts: bool = True
    prepared: Prepared | None = None

    @classmethod
    def euclidean(cls, n_jobs: int | None) -> Engine:  # for rows that are their own features
        return cls(Kernel("linear"), n_jobs=n_jobs)

    def gram(
        self, X: Points, Y: Points, out: Array | None = None, is_upper_only: bool = False
    ) -> Array:
        """K(X, Y): in `out`, or else in the precision of the work.

        With `is_upper_only` and Y as X, what is below the diagonal may be left unset.
        """
        if self.has_tile(X, Y):
            for rows, x, y in self._dense_blocks(X, Y):
                matrix = self._matrix(self.kernel, x, y)
                dtype = matrix.dtype if x is X else np.float32 if self.float32 else np.float64
                out = np.empty((X.shape[0], Y.shape[0]), dtype) if out is None else out
                if matrix.dtype == out.dtype or x is X:
                    matrix.store(out[rows], is_upper_only)
                else:
                    out[rows] = self.gram(x, y)
            assert out is not None
        else:
            if out is None:
                out = np.empty((X.shape[0], Y.shape[0]), np.float32 if self.float32 else np.float64)
            for (rows, columns), values in strips.submatrices(self.kernel, X, Y, self.n_jobs, out):
                if out.dtype != values.dtype and largest_entry(values) > np.finfo(out.dtype).max:
                    raise self.kernel.not_finite_error()
                out[rows, columns] = values
                self.progress.advance(values.size)
        if X is Y and self.kernel.decays:
            np.fill_diagonal(out, not self.kernel.drop_constant)
        return out

    def diagonal(self, X: Points) -> Array:
        """k(x, x) for each row, in float64."""
        self.kernel.check_domain(X)
        if self.kernel.decays or self.kernel.sum == "tanimoto":
            return np.full(X.shape[0], float(not self.kernel.drop_constant))
        if is_dense(X) and self.has_tile(X, X):
            return KernelMatrix(self.kernel, X, X, False, self.n_jobs, None).diagonal()
        return strips.diagonal(self.kernel, X)

    def matmul(
        self,
        X: Points,
        Y: Points,
        V: Array,
        offset: Array | None = None,
        out: Array | None = None,
        factors: Array | None = None,
    ) -> Array:
        """K(X, Y) V - offset: in `out`, or else in float64.

        For rows that have a tile, each entry of K' may first be multiplied by its own factor.
        """
        product = np.empty((X.shape[0], V.shape[1])) if out is None else out
        if not product.size:
            return product
        if (
            self.kernel.is_linear
            and factors is None
            and not self.skips_diagonal
            and costs.prefers_factored_product(X, Y, V.shape[1], self.float32)
            and factored_product(self.kernel, X, Y, V, offset, product, self.n_jobs)
        ):
            self.progress.advance(X.shape[0] * Y.shape[0])
            return product
        if factors is None and (shortcut := find_shortcut(self, X, Y, V.shape[1])):
            with np.errstate(over="ignore", invalid="ignore"):
                sums = shortcut.multiply(self, V)
                if offset is None and self.keeps_small_values:
                    self._mend_small_sums(X, Y, V, sums)
                np.subtract(sums, 0 if offset is None else offset, product)
            if not largest_entry(product) < np.inf:
                raise self.kernel.not_finite_error()
            return product
        self._sweep(
            X,
            Y,
            lambda matrix, rows: matrix.multiply(V, offset, product[rows], factors),
            may_widen=product.itemsize == 8,
        )
        return product

    def matmul_rows(self, X: Points, rows: Array, Y: Points, V: Array) -> Array:
        """Some rows of the product."""
        if not self.skips_diagonal:
            return self.matmul(X[rows], Y, V)
        # With these first, the diagonal is again the place of each one's own value.
        order = np.append(rows, np.delete(np.arange(Y.shape[0]), rows))
        return self.matmul(X[rows], Y[order], V[order])

    def matmul_blocks(self, X: Array, Y: Array, V: Array, is_kept: Array, size: int) -> Array:
        """K V, from only those pairs of blocks of `size` rows that are kept."""
        product = np.zeros((len(X), V.shape[1]))
        self._sweep(X, Y, lambda matrix, _: matrix.keep(is_kept, size).multiply(V, None, product))
        return product

    def matmul_sparse(self, X: Points, Y: Points, columns: Array, values: Array, n: int) -> Array:
        """K(X, Y) V, where row j of V has `n` columns, with values[:, j] in columns[:, j]."""
        if n <= costs.MOST_SHORTCUT_WIDTH and (shortcut := find_shortcut(self, X, Y, n)):
            V = np.zeros((Y.shape[0], n))
            np.add.at(V, (np.arange(len(V)), columns), values)
            return shortcut.multiply(self, V)
        product = np.empty((X.shape[0], n))
        self._sweep(
            X, Y, lambda matrix, rows: matrix.multiply_sparse(columns, values, product[rows])
        )
        return product

    def power_step(
        self,
        X: Points,
        Y: Points,
        V: Array,
        offset: Array,
        gains: Array,
        weights: Array,
        out: Array,
    ) -> tuple[Array, Array]:
        """With [Z, m] = K V - offset, fills `out` with the first columns of Z.

        Returns K' diag(weights) [Z, 1], and for each row, the sum of gains z^2, plus 2 m.
        """
        parts = self._sweep(
            X, Y, lambda matrix, rows: matrix.power_step(V, offset, gains, weights[rows], out[rows])
        )
        products, explained = zip(*parts, strict=True)
        return np.sum(products, axis=0), _join(explained)

    def assign(
        self,
        X: Points,
        Y: Points,
        V: Array | None,
        norms: Array,
        margin: float = 0,
        weights: Array | None = None,
        with_sums: bool = False,
    ) -> Assignment:
        """The nearest of the centres V' phi(Y), or of the rows of Y, given their squared norms.

        Of centres within `margin` of each other, the first is taken.
        """
        width = max(64, X.shape[1] * self.has_tile(X, Y))
        if V is not None and not with_sums and len(V) * width > costs.MOST_VALUES_IN_HAND:
            return self.nearest(self.matmul(X, Y, V), norms, margin)
        parts = self._sweep(
            X,
            Y,
            lambda matrix, rows: matrix.assign(V, norms, margin, _some(weights, rows), with_sums),
        )
        labels, least, sums = zip(*parts, strict=True)
        return Assignment(_join(labels), _join(least), np.sum(sums, axis=0) if with_sums else None)

    def select(self, X: Points, Y: Points, selector: Selector) -> None:
        """Offers each row's kernel values to the selector."""
        self._sweep(X, Y, lambda matrix, rows: matrix.select(selector, rows.start), False)

    def nearest(
        self, products: Array, norms: Array, margin: float, scales: Array | None = None
    ) -> Assignment:
        """As `assign`, from the products of each row with each centre, times their `scales`."""
        V = None
        if scales is not None and len(scales) <= 32:  # NumPy is slow along short rows
            V = np.diag(scales)
        elif scales is not None:
            products = products * scales
        matrix = KernelMatrix(PRECOMPUTED, products, None, False, self.n_jobs, None)
        return Assignment(*matrix.assign(V, norms, margin, None, False))

    def in_float32(self, is_allowed: bool) -> Engine:
        """`precision` says where that is allowed."""
        return self._replace(float32=is_allowed)

    def in_float64(self) -> Engine:
        return self._replace(float32=False)

    def would_store(self, X: Points, n_rows: int) -> bool:
        """Whether K, for such rows, is quicker to read than to make, and small enough to keep."""
        n_bytes = n_rows**2 * (4 if self.float32 else 8)
        return costs.prefers_storing(self.kernel, X, n_bytes, self.store_bytes)

    def for_reuse(self, X: Points, width: int = 12) -> tuple[Engine, Points]:
        """An engine and rows with the same K(X, X), for several products of about that width.

        It has a short cut ready, or else stores the matrix if that is worth it.
        """
        engine = self.with_shortcut(X, width)
        cost = engine.shortcut.cost if engine.shortcut else np.inf
        if cost < costs.stored_product_cost(X.shape[0], width) or not self.would_store(
            X, X.shape[0]
        ):
            return engine, X
        self.progress.start("kernel matrix", X.shape[0] ** 2)
        stored = StoredGram(self.gram(X, X), dtype=X.dtype)
        return self._replace(kernel=PRECOMPUTED, prepared=None), stored

    def with_shortcut(self, X: Points, width: int) -> Engine:
        """Looks once for structure in K(X, X), for several products of about that width."""
        shortcut = find_shortcut(self, X, X, width, costs.USUAL_USES)
        if isinstance(shortcut, NearBlocks) and costs.are_bounds_slack(self.tolerance, X.shape[0]):
            shortcut = shortcut.measured(self)
        return self._replace(prepared=Prepared(self.kernel, X, shortcut))

    def for_parts(self) -> Engine:
        """For the products of which a short cut is made."""
        return Engine(self.kernel, self.float32, self.n_jobs, takes_shortcuts=False)

    @property
    def shortcut(self) -> Shortcut | None:
        """The one that is ready."""
        return self.prepared.shortcut if self.prepared else None

    @property
    def value_tolerance(self) -> float:
        return self.tolerance or precision.value_tolerance(self.float32)

    @property
    def keeps_small_values(self) -> bool:
        return self.tolerance is None and self.kernel.decays and not self.kernel.drop_constant

    def gains_by_float32(self, X: Points) -> bool:
        """Whether products with K(X, X) do. Those that are not on the tile are in float64."""
        return self.has_tile(X, X) and isinstance(self.shortcut, NearBlocks | None)

    def has_tile(self, X: Points, Y: Points) -> bool:
        if self.kernel.function or isinstance(X, GramRows) or isinstance(Y, GramRows):
            return False
        return (is_dense(X) and is_dense(Y)) or costs.prefers_dense_tile(X, Y)

    def _mend_small_sums(self, X: Points, Y: Points, V: Array, sums: Array) -> None:
        """Where V is a weight on some of the rows, a short cut can lose the far rows' densities."""
        is_uneven = ((least := V.min(axis=0)) >= 0) & (least < 1e-3 * V.max(axis=0))
        columns = np.flatnonzero(is_uneven)
        levels = 100 * self.value_tolerance * V[:, columns].sum(axis=0)
        if len(rows := np.flatnonzero((sums[:, columns] < levels).any(axis=1))):
            used = V[:, columns].any(axis=1) | self.skips_diagonal
            plain = self.for_parts()._replace(skips_diagonal=self.skips_diagonal)
            operands = Y[np.flatnonzero(used)], V[used][:, columns]
            sums[np.ix_(rows, columns)] = plain.matmul_rows(X, rows, *operands)

    def _dense_blocks(self, X: Points, Y: Points) -> Iterator[tuple[slice, Array, Array]]:
        """For rows that have a tile. One block is all of X, if that is dense or if it is Y."""
        y = as_dense(Y)
        if X is Y or is_dense(X):
            yield slice(0, None), y if X is Y else as_dense(X), y
            return
        for rows, block in each_block(X, strips.STRIP_VALUES / X.shape[1]):
            yield rows, as_dense(block), y

    def _matrix(self, kernel: Kernel, X: Points, Y: Points | None) -> KernelMatrix:
        y = None if Y is None else as_dense(Y)
        for points in (X,) if y is None or y is X else (X, y):
            kernel.check_domain(points)
        return KernelMatrix(
            kernel, as_dense(X), y, self.float32, self.n_jobs, self.progress.advance
        )

    def _sweep[T](
        self, X: Points, Y: Points, end: Callable[[KernelMatrix, slice], T], may_widen: bool = True
    ) -> list[T]:
        """Calls `end` on the whole kernel matrix, or if it has no tile, on each strip."""

        def run(kernel: Kernel, x: Points, y: Points | None, rows: slice = slice(0, None)) -> T:
            matrix = self._matrix(kernel, x, y)
            return end(matrix.skip_diagonal(rows.start) if self.skips_diagonal else matrix, rows)

        try:
            if self.has_tile(X, Y):
                return [run(self.kernel, x, y, rows) for rows, x, y in self._dense_blocks(X, Y)]
            if X is Y and isinstance(X, StoredGram):
                return [run(PRECOMPUTED, X.matrix, X.matrix)]
            return [
                run(PRECOMPUTED, values, None, rows)
                for rows, values in strips.strips(self.kernel, X, Y, self.n_jobs)
            ]
        except NotFiniteError:
            if not (self.float32 and may_widen):
                raise self.kernel.not_finite_error() from None
        return self.in_float64()._sweep(X, Y, end)


def _some(weights: Array | None, rows: slice) -> Array | None:
    return None if weights is None else weights[rows]


def _join(parts: tuple[Array, ...]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
