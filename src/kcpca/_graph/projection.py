"""Linear projections that two graphs define: X' A X a = lambda X' B X a, for the centred rows X."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from kcpca._blas_threads import one_blas_thread
from kcpca._conditioning import central_row
from kcpca._eigen import all_eigenpairs, leading_eigenpairs, signs
from kcpca._engine import Engine, Kernel, sparse_features
from kcpca._kpca.check import zero_level
from kcpca._threads import over_spans
from kcpca._typing import Array, Points, Sparse

SINGULAR = 1e-10
RIDGE = 0.1  # on a singular B, as a share of its mean eigenvalue


class Axes(NamedTuple):
    components: Array
    values: Array


class RowSpace:
    """The span of the centred rows, in coordinates that make their covariance the identity."""

    def __init__(self, points: Points, weights: Array, n_jobs: int | None) -> None:
        (n_rows, depth), self.n_jobs = points.shape, n_jobs
        self.rows, self.rest, self.mean = _centred(points, weights / weights.sum())
        self.is_wide = depth > n_rows
        with one_blas_thread.lifted_for(min(n_rows, depth) ** 3, n_jobs):
            if self.is_wide:  # each axis is a combination of rows
                gram = Engine(Kernel("linear"), n_jobs=n_jobs).gram(self.rows, self.rows)
                along = self.rows @ self.rest
                pairs = all_eigenpairs(gram - along - along[:, None] + self.rest @ self.rest)
                floor = max(zero_level(pairs.values[0], points.dtype), 1e-14 * gram.trace())
                self.variances, self.scores = pairs.above(floor)
            else:  # columns are scaled first, so that small units are not taken for rounding
                scatter = self._form(scipy.sparse.eye_array(n_rows, format="csr"))
                lengths = np.sqrt(np.maximum(scatter.diagonal(), 0))
                rounding = 4 * np.finfo(points.dtype).eps * np.abs(self.mean) * np.sqrt(n_rows)
                scales = 1 / np.where(lengths > rounding, lengths, np.inf)
                pairs = all_eigenpairs(scatter * scales * scales[:, None])
                values, vectors = pairs.above(zero_level(pairs.values[0], points.dtype))
                self.basis = scales[:, None] * vectors / np.sqrt(values)

    def solve(self, A: Sparse, B: Sparse, count: int, largest: bool = False) -> Axes:
        """Exactly `count` axes, with a' X' B X a = 1; zeros stand for those that do not exist."""
        result = Axes(np.zeros((count, len(self.mean))), np.zeros(count))
        rank = len(self.variances) if self.is_wide else self.basis.shape[1]
        if not rank:
            return result
        with one_blas_thread.lifted_for(rank**3, self.n_jobs):
            numerator, denominator = self._project(A), self._project(B)
            values, vectors = all_eigenpairs(denominator)
            if values[-1] <= SINGULAR * values[0]:
                values, vectors = all_eigenpairs(self._ridged(denominator))
            whitener = vectors / np.sqrt(np.maximum(values, 1e-15 * values[0]))
            sign = 1 if largest else -1
            values, vectors = leading_eigenpairs(
                sign * whitener.T @ numerator @ whitener, min(count, rank), self.n_jobs
            )
            axes = self._axes(whitener @ vectors)
        result.components[: len(values)], result.values[: len(values)] = (
            (axes * signs(axes)).T,
            sign * values,
        )
        return result

    def _project(self, graph: Sparse) -> Array:
        if self.is_wide:
            return self.scores.T @ (graph @ self.scores)
        return self.basis.T @ self._form(graph) @ self.basis

    def _form(self, graph: Sparse) -> Array:
        """X' graph X."""
        rows, rest = self.rows, self.rest

        def part(some: slice) -> Array:
            product = rows[some].T @ (graph[some] @ rows)
            return product if isinstance(product, np.ndarray) else product.toarray()

        n_spans = int((graph.nnz + rows.size) * rows.shape[1] / 3e8) + 2 * (rows.size > 1e5)
        form, sums = sum(over_spans(part, rows.shape[0], n_spans, self.n_jobs)), graph.sum(axis=1)
        along = rows.T @ sums - sums.sum() * rest / 2
        return form - np.outer(along, rest) - np.outer(rest, along)

    def _ridged(self, form: Array) -> Array:
        """The ridge is on the length of an axis, in the rows' own units."""
        lengths = np.diag(1 / self.variances) if self.is_wide else self.basis.T @ self.basis
        typical = np.linalg.solve(lengths, form).trace() / len(form) or 1 / lengths.trace()
        return form + RIDGE * typical * lengths

    def _axes(self, coordinates: Array) -> Array:
        if not self.is_wide:
            return self.basis @ coordinates
        mixture = self.scores @ (coordinates / self.variances[:, None])
        return self.rows.T @ mixture - np.outer(self.rest, mixture.sum(axis=0))


def _centred(points: Points, shares: Array) -> tuple[Points, Array, Array]:
    """Rows, and what is still to be taken from each to centre it; and the mean."""
    if isinstance(points, np.ndarray):
        rows = np.subtract(
            points, points[0], dtype=np.float64, order="C"
        )  # constants vanish exactly
        mean = shares @ rows
        rows -= mean
        return rows, np.zeros(len(mean)), points[0] + mean
    origin = central_row(points[:64])
    rows = sparse_features(Kernel("linear", origin=origin), points)
    rest = shares @ rows
    return rows, rest, origin + rest
