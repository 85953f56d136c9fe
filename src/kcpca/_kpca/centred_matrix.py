"""The matrix that exact kernel PCA decomposes."""

import numpy as np
from scipy.linalg import blas

from kcpca._eigen import Operator
from kcpca._engine import precision
from kcpca._rows import Rows
from kcpca._rows.conditioning import Pilot
from kcpca._typing import Array


class CentredKernelMatrix:
    """W^1/2 Kc W^1/2, for the weights W; or without centring, W^1/2 K W^1/2."""

    def __init__(self, pilot: Pilot, rows: Rows, center: bool) -> None:
        self.pilot, self.whole, self.center = pilot, rows.whole(), center
        self.engine, self.points = pilot.engine.in_float64(), self.whole.points
        self.total_weight, self.is_weighted = rows.total_weight, rows.is_weighted
        self.roots = np.sqrt(self.whole.weights)[:, None]
        self.mean = self.whole.weights * (center / rows.total_weight)  # as coefficients of the rows
        # K times the mean, which comes with the matrix or with its first product.
        self.mean_products, self._lacks_mean = np.zeros(rows.n_rows), center
        self.is_float32 = False  # whether all the work on it was in float32
        diagonal = self.whole.weights * self.engine.diagonal(self.points)
        self.trace = float(diagonal.sum())  # before centring
        self._constant = abs(float(pilot.gram.mean())) * rows.total_weight - min(diagonal.min(), 0)
        self._n_passes = 0

    def store(self, float32: bool, width: int = 12, allowed: float | None = None) -> None:
        """Readies a short cut, which may move an eigenvalue as much as is allowed; or holds K."""
        if self.points is not self.whole.points:
            return
        engine = self.engine.in_float32(float32)
        if allowed is not None and engine.has_tile(self.points, self.points):
            size = max(abs(self.trace), self._constant) / self.total_weight * len(self.mean)
            engine = engine._replace(tolerance=max(allowed / (size or 1), 1e-300), prepared=None)
        engine, self.points = engine.for_reuse(self.points, width)
        self.engine = engine.in_float64()

    def forget_products(self, takes_shortcuts: bool) -> None:
        """Before they are made again, more accurately."""
        self._lacks_mean = self.center
        self.engine = self.engine._replace(takes_shortcuts=takes_shortcuts)

    @property
    def is_truncated(self) -> bool:
        return bool(self.engine.shortcut and self.engine.tolerance)

    def store_if_dear(self) -> None:
        """Values that have no tile are too dear to make twice. Call it before a preconditioner."""
        if not self.engine.has_tile(self.points, self.points):
            self.store(float32=False)

    def magnitude(self, largest: float) -> float:
        """The size of the uncentred matrix, to which its rounding is proportional."""
        return float(self._constant + abs(largest))

    def floor(self, largest: float) -> float:
        """The level at which an eigenvalue is only rounding."""
        return precision.rounding_floor(
            self.pilot.engine.kernel, self.whole.points, self.magnitude(largest)
        )

    def dense(self, float32: bool = False) -> Array:
        """In Fortran order. With centring, only its lower triangle is set."""
        self.engine.progress.start("kernel matrix", len(self.mean) ** 2)
        is_half = self.center and not self.is_weighted and not float32
        matrix = self.engine.in_float32(float32).gram(self.points, self.points, None, is_half)
        matrix = matrix.T.astype(np.float64, copy=False)
        self.mean_products = products = blas.dsymv(1, matrix, self.mean, lower=True)
        if self.center:
            halves, ones = products - products @ self.mean / 2, np.ones(len(matrix))
            matrix = blas.dsyr2(-1, halves, ones, lower=True, a=matrix, overwrite_a=True)
        if self.is_weighted:
            matrix *= self.roots
            matrix *= self.roots.T
        return matrix

    def operator(self, float32: bool, unit: float = 1, finds_mean: bool = True) -> Operator:
        """The matrix over the unit. A rough one leaves `mean_products` to the other."""
        self.is_float32 = float32 if finds_mean else self.is_float32
        noise = precision.FLOAT32_NOISE if float32 else precision.FLOAT64_NOISE
        return Operator(
            lambda vectors: self._apply(float32, finds_mean, vectors) / unit,
            lambda largest: noise * self.magnitude(largest * unit) / unit,
        )

    def coefficients(self, vectors: Array) -> Array:
        """The directions in feature space that the vectors stand for, written on the rows."""
        coefficients = np.multiply(vectors, self.roots, order="F")
        if not coefficients.size:
            return coefficients
        sums = coefficients.sum(axis=0)
        return blas.dger(-1, self.mean, sums, a=coefficients, overwrite_a=True)

    def _apply(self, float32: bool, finds_mean: bool, vectors: Array) -> Array:
        self._n_passes += 1
        engine, columns = self.engine.in_float32(float32), self.coefficients(vectors)
        engine.progress.start(f"exact pass {self._n_passes}", len(vectors) ** 2)
        if self._lacks_mean and finds_mean:
            both = engine.matmul(self.points, self.points, np.column_stack([columns, self.mean]))
            images, self.mean_products, self._lacks_mean = both[:, :-1], both[:, -1].copy(), False
        else:
            images = engine.matmul(self.points, self.points, columns)
        return (images - self.mean @ images) * self.roots
