"""Linear projections that two graphs define: X' A X a = lambda X' B X a, for the centred rows X."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg import blas, lapack

from kcpca._eigen import Eigenpairs, all_eigenpairs, leading_eigenpairs, signs
from kcpca._engine import Engine, Kernel, as_dense, central_row, precision, shifted
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array, Points, Sparse, is_dense

BAND = 256
SINGULAR = 1e-10
RIDGE = 0.1  # on a singular B, as a share of its mean eigenvalue


class Axes(NamedTuple):
    components: Array
    values: Array


class Reduced(NamedTuple):
    """An ordinary eigenproblem, in coordinates that make X' B X the identity."""

    matrix: Array  # its lower triangle
    to_axes: Callable[[Array], Array]


class RowSpace:
    """The span of the centred rows."""

    def __init__(self, points: Points, weights: Array, n_jobs: int | None) -> None:
        self.rows, self.rest, self.mean = _centred(points, weights / weights.sum())
        self.dtype, self.n_jobs = points.dtype, n_jobs

    def solve(self, A: Sparse, B: Sparse, count: int, largest: bool = False) -> Axes:
        """Exactly `count` axes, with a' X' B X a = 1; zeros stand for those that do not exist."""
        (n_rows, depth), n_jobs = self.rows.shape, self.n_jobs
        result = Axes(np.zeros((count, depth)), np.zeros(count))
        # These are made on our own threads, before those of BLAS are let loose.
        forms = (self._form(A), self._form(B)) if depth <= n_rows else None
        with one_blas_thread.lifted_for(min(n_rows, depth) ** 3, n_jobs):
            matrix, to_axes = self._by_columns(*forms, B) if forms else self._by_rows(A, B)
            if not len(matrix):
                return result
            solver = leading_eigenpairs if largest else _smallest
            values, vectors = solver(matrix, min(count, len(matrix)), n_jobs)
            axes = to_axes(vectors)
        result.components[: len(values)] = (axes * signs(axes)).T
        result.values[: len(values)] = np.maximum(values, 0)
        return result

    def _by_rows(self, A: Sparse, B: Sparse) -> Reduced:
        """Each axis is a combination of rows."""
        rows, rest = self.rows, self.rest
        gram, along = Engine(Kernel("linear"), n_jobs=self.n_jobs).gram(rows, rows), rows @ rest
        pairs = all_eigenpairs(gram - along - along[:, None] + rest @ rest)
        floor = max(precision.zero_level(pairs.values[0], self.dtype), 1e-14 * gram.trace())
        variances, scores = pairs.above(floor)
        whitener = _ridged_whitener(
            scores.T @ (B @ scores),
            lambda _: _rounding(B).max(),
            lambda: np.diag(1 / variances),
        )

        def to_axes(vectors: Array) -> Array:
            mixture = scores @ (whitener @ vectors / variances[:, None])
            return rows.T @ mixture - np.outer(rest, mixture.sum(axis=0))

        return Reduced(whitener.T @ (scores.T @ (A @ scores)) @ whitener, to_axes)

    def _by_columns(self, numerator: Array, denominator: Array, B: Sparse) -> Reduced:
        """Columns are scaled first, so that small units are not taken for rounding."""
        rows, n_rows = self.rows, self.rows.shape[0]
        if is_dense(rows):  # which are centred already
            squares = np.einsum("ij,ij->j", rows, rows)
            noise = np.einsum("i,ij,ij->j", _rounding(B), rows, rows)
        else:
            squared = rows * rows
            squares, noise = squared.sum(axis=0), _rounding(B) @ squared
            squares += self.rest * (n_rows * self.rest - 2 * rows.sum(axis=0))
        lengths = np.sqrt(np.maximum(squares, 0))
        rounding = 4 * np.finfo(self.dtype).eps * np.abs(self.mean) * np.sqrt(n_rows)
        scales = 1 / np.where(lengths > rounding, lengths, np.inf)[:, None]
        for form in numerator, denominator:
            form *= scales
            form *= scales.T

        level = max(SINGULAR, 10 * precision.zero_level(1, self.dtype))
        noise *= scales[:, 0] ** 2
        if (factor := _factor_if_regular(denominator, level, noise.max())) is not None:
            return Reduced(
                lapack.dsygst(numerator.T, factor, lower=True, overwrite_a=True)[0],
                lambda vectors: scales * blas.dtrsm(1, factor, vectors, lower=True, trans_a=True),
            )
        scatter = self._form(scipy.sparse.eye_array(n_rows, format="csr"))
        pairs = all_eigenpairs(scatter * scales * scales.T)
        values, vectors = pairs.above(precision.zero_level(pairs.values[0], self.dtype))
        basis = vectors / np.sqrt(values)  # in which the covariance is the identity
        whitener = basis @ _ridged_whitener(
            basis.T @ denominator @ basis,
            lambda vectors: noise @ (basis @ vectors) ** 2,
            lambda: basis.T @ (scales**2 * basis),
        )
        return Reduced(whitener.T @ numerator @ whitener, lambda v: scales * (whitener @ v))

    def _form(self, graph: Sparse) -> Array:
        """X' graph X. It is symmetric, so each band of columns starts at the diagonal."""
        (n_rows, depth), rest = self.rows.shape, self.rest
        form = np.empty((depth, depth))
        for first in range(0, depth, BAND):
            left = self.rows[:, first:] if first else self.rows
            right = left[:, :BAND].copy() if depth > BAND else left
            work = (graph.nnz + left.size) * right.shape[1]
            n_blocks = 2 * (int(work / 6e8) + (left.size > 1e5))
            parts = over_blocks(partial(_part, left, graph, right), n_rows, n_blocks, self.n_jobs)
            band = reduce(add, parts)
            form[first:, first : first + BAND], form[first : first + BAND, first:] = band, band.T
        if rest.any():
            sums = graph.sum(axis=1)
            along = self.rows.T @ sums - sums.sum() * rest / 2
            form -= np.outer(along, rest) + np.outer(rest, along)
        return form


def _part(left: Points, graph: Sparse, right: Points, some: slice) -> Array:
    if some.stop - some.start < graph.shape[0]:
        left, graph = left[some], graph[some]
    product = left.T @ (graph @ right)
    return as_dense(product)


def _rounding(graph: Sparse) -> Array:
    """What each row may add to the error of x' graph x, per unit of its x^2.

    It grows with the row's edges, since equal terms all round the same way.
    """
    return np.finfo(np.float64).eps * (400 + np.diff(graph.indptr)) * graph.diagonal()


def _smallest(matrix: Array, count: int, n_jobs: int | None) -> Eigenpairs:
    """They crowd together near zero. A large matrix repays an inverse, which parts them."""
    if len(matrix) > 400:
        shift, shifted = 1e-6 * matrix.diagonal().max(), np.array(matrix, order="F")
        np.fill_diagonal(shifted, matrix.diagonal() + shift)
        factor, is_indefinite = lapack.dpotrf(shifted, lower=True, overwrite_a=True)
        if not is_indefinite:
            inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
            values, vectors = leading_eigenpairs(inverse, count, n_jobs)
            return Eigenpairs(1 / values - shift, vectors)
    values, vectors = leading_eigenpairs(-matrix, count, n_jobs)
    return Eigenpairs(-values, vectors)


def _factor_if_regular(form: Array, level: float, noise: float) -> Array | None:
    """Cholesky's, if the smallest eigenvalue is above that share of the largest, and the noise."""
    factor, is_indefinite = lapack.dpotrf(form.T, lower=True)
    if is_indefinite:
        return None
    norm = np.abs(form).sum(axis=0).max()
    smallest = norm * lapack.dpocon(factor, norm, "L")[0]
    return factor if smallest > max(level * norm, noise) else None


def _ridged_whitener(
    form: Array, noise_along: Callable[[Array], Array], squared_lengths: Callable[[], Array]
) -> Array:
    """If the form is singular, it gets a ridge on the length of an axis in the rows' own units."""
    if not len(form):
        return form
    values, vectors = all_eigenpairs(form)
    # Where all neighbours are equal rows, even the largest eigenvalue is only rounding.
    values[values <= noise_along(vectors)] = 0
    if values.min() <= SINGULAR * values.max():
        form = vectors * values @ vectors.T
        lengths = squared_lengths()
        typical = np.linalg.solve(lengths, form).trace() / len(form) or 1 / lengths.trace()
        values, vectors = all_eigenpairs(form + RIDGE * typical * lengths)
    return vectors / np.sqrt(np.maximum(values, 1e-15 * values[0]))


def _centred(points: Points, shares: Array) -> tuple[Points, Array, Array]:
    """Rows, and what is still to be taken from each to centre it; and the mean."""
    if is_dense(points):
        # From a row that counts first, so that what is constant among those vanishes exactly.
        origin = points[shares.argmax()]
        rows = np.subtract(points, origin, dtype=np.float64, order="C")
        mean = shares @ rows
        rows -= mean
        return rows, np.zeros(len(mean)), origin + mean
    origin = central_row(points[:64])
    rows = shifted(points, origin)
    rest = shares @ rows
    return rows, rest, origin + rest
