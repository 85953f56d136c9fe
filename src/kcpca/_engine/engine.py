"""The things that can be done with a kernel matrix without holding it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._checks import largest_entry
from kcpca._engine import costs, strips
from kcpca._engine.kernel import PRECOMPUTED, Kernel, NotFiniteError
from kcpca._engine.points import as_dense
from kcpca._engine.products import factored_product
from kcpca._engine.progress import Progress
from kcpca._kernels import KernelMatrix
from kcpca._loops.select import Selector
from kcpca._typing import Array, Points, StoredGram, is_dense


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
            matrix = self._matrix(self.kernel, X, Y)
            out = np.empty((X.shape[0], Y.shape[0]), matrix.dtype) if out is None else out
            matrix.store(out, is_upper_only)
        else:
            if out is None:
                out = np.empty((X.shape[0], Y.shape[0]), np.float32 if self.float32 else np.float64)
            for (rows, columns), values in strips.submatrices(self.kernel, X, Y, self.n_jobs, out):
                if out.dtype != values.dtype and largest_entry(values) > np.finfo(out.dtype).max:
                    raise self.kernel.not_finite_error()
                out[rows, columns] = values
                self.progress.advance(values.size)
        if X is Y and self.kernel.name == "rbf":
            np.fill_diagonal(out, not self.kernel.drop_constant)
        return out

    def diagonal(self, X: Points) -> Array:
        """k(x, x) for each row, in float64."""
        if self.kernel.has_gamma and self.kernel.distance_power:
            return np.full(X.shape[0], float(not self.kernel.drop_constant))
        if self.has_tile(X, X):
            return KernelMatrix(
                self.kernel, x := as_dense(X), x, False, self.n_jobs, None
            ).diagonal()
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
        self._sweep(
            X,
            Y,
            lambda matrix, rows: matrix.multiply(V, offset, product[rows], factors),
            may_widen=product.itemsize == 8,
        )
        return product

    def matmul_sparse(self, X: Points, Y: Points, columns: Array, values: Array, n: int) -> Array:
        """K(X, Y) V, where row j of V has `n` columns, with values[:, j] in columns[:, j]."""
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

    def for_reuse(self, X: Points) -> tuple[Engine, Points]:
        """An engine and rows with the same K(X, X), which is stored if that is worth it."""
        if not self.would_store(X, X.shape[0]):
            return self, X
        self.progress.start("kernel matrix", X.shape[0] ** 2)
        return self._replace(kernel=PRECOMPUTED), StoredGram(self.gram(X, X), dtype=X.dtype)

    def has_tile(self, X: Points, Y: Points) -> bool:
        return is_dense(X) and is_dense(Y) and self.kernel.function is None

    def _matrix(self, kernel: Kernel, X: Points, Y: Points | None) -> KernelMatrix:
        y = None if Y is None else as_dense(Y)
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
                return [run(self.kernel, X, Y)]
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
