"""Linear projections that two graphs define: X' A X a = lambda X' B X a, for the centred rows X."""

from collections.abc import Callable
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg import blas, lapack

from kcpca._eigen import Eigenpairs, all_eigenpairs, leading_eigenpairs, signs
from kcpca._engine import Engine, central_row, precision, row_blocks, shifted
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array, Matrix, Sparse, is_dense

BAND_COLUMNS = 256
SINGULAR = 1e-10  # of the largest eigenvalue
SINGULAR_RIDGE = 0.1  # on B, as a share of its mean eigenvalue


class StandardForm(NamedTuple):
    """An ordinary eigenproblem, in coordinates that make X' B X the identity."""

    matrix: Array  # its lower triangle
    to_axes: Callable[[Array], Array]


class RowSpace:
    """The span of the centred rows."""

    def __init__(self, points: Matrix, weights: Array, n_jobs: int | None) -> None:
        self.rows, self.offset, self.mean = _centred(points, weights / weights.sum())
        self.dtype, self.n_jobs = points.dtype, n_jobs

    def solve(self, A: Sparse, B: Sparse, count: int, largest: bool) -> Eigenpairs:
        """Exactly `count` axes, with a' X' B X a = 1; zeros stand for those that do not exist."""
        (n_rows, n_features), n_jobs = self.rows.shape, self.n_jobs
        result = Eigenpairs(np.zeros(count), np.zeros((n_features, count), order="F"))
        # These are made on our own threads, before those of BLAS are let loose.
        forms = (self._form(A), self._form(B)) if n_features <= n_rows else None
        with one_blas_thread.lifted_for(min(n_rows, n_features) ** 3, n_jobs):
            matrix, to_axes = self._primal(*forms, B) if forms else self._dual(A, B)
            if not len(matrix):
                return result
            solver = leading_eigenpairs if largest else _smallest
            values, vectors = solver(matrix, min(count, len(matrix)), n_jobs)
            axes = to_axes(vectors)
        result.vectors[:, : len(values)] = axes * signs(axes)
        result.values[: len(values)] = np.maximum(values, 0)
        return result

    def _dual(self, A: Sparse, B: Sparse) -> StandardForm:
        """Each axis is a combination of rows."""
        rows, offset = self.rows, self.offset
        inner_products = Engine.euclidean(self.n_jobs).gram
        gram, along = inner_products(rows, rows), rows @ offset
        pairs = all_eigenpairs(gram - along - along[:, None] + offset @ offset)
        floor = max(precision.zero_level(pairs.values[0], self.dtype), 1e-14 * gram.trace())
        variances, scores = pairs.above(floor)
        whitener = _ridged_whitener(
            scores.T @ (B @ scores), lambda _: _rounding(B).max(), lambda: np.diag(1 / variances)
        )

        def to_axes(vectors: Array) -> Array:
            mixture = scores @ (whitener @ vectors / variances[:, None])
            return rows.T @ mixture - np.outer(offset, mixture.sum(axis=0))

        return StandardForm(whitener.T @ (scores.T @ (A @ scores)) @ whitener, to_axes)

    def _primal(self, numerator: Array, denominator: Array, B: Sparse) -> StandardForm:
        """Columns are scaled first, so that small units are not taken for rounding."""
        rows, n_rows = self.rows, self.rows.shape[0]
        if is_dense(rows):  # which are centred already
            squares = np.einsum("ij,ij->j", rows, rows)
            noise = np.einsum("i,ij,ij->j", _rounding(B), rows, rows)
        else:
            squared = rows * rows
            squares, noise = squared.sum(axis=0), _rounding(B) @ squared
            squares += self.offset * (n_rows * self.offset - 2 * rows.sum(axis=0))
        lengths = np.sqrt(np.maximum(squares, 0))
        rounding = 4 * np.finfo(self.dtype).eps * np.abs(self.mean) * np.sqrt(n_rows)
        scales = 1 / np.where(lengths > rounding, lengths, np.inf)[:, None]
        for form in numerator, denominator:
            form *= scales
            form *= scales.T

        level = max(SINGULAR, 10 * precision.zero_level(1, self.dtype))
        noise *= scales[:, 0] ** 2
        if (factor := _factor_if_regular(denominator, level, noise.max())) is not None:
            return StandardForm(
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
        return StandardForm(whitener.T @ numerator @ whitener, lambda v: scales * (whitener @ v))

    def _form(self, graph: Sparse) -> Array:
        """X' graph X. It is symmetric, so each band of columns starts at the diagonal."""
        (n_rows, n_features), offset = self.rows.shape, self.offset
        form = np.empty((n_features, n_features))
        for band in row_blocks(n_features, BAND_COLUMNS):
            left = self.rows[:, band.start :] if band.start else self.rows
            right = left[:, :BAND_COLUMNS].copy() if n_features > BAND_COLUMNS else left
            work = (graph.nnz + left.size) * right.shape[1]
            n_blocks = 2 * (int(work / 6e8) + (left.size > 1e5))
            terms = over_blocks(partial(_term, left, graph, right), n_rows, n_blocks, self.n_jobs)
            total = reduce(add, terms)
            form[band.start :, band], form[band, band.start :] = total, total.T
        if offset.any():
            sums = graph.sum(axis=1)
            along = self.rows.T @ sums - sums.sum() * offset / 2
            form -= np.outer(along, offset) + np.outer(offset, along)
        return form


def _term(left: Matrix, graph: Sparse, right: Matrix, block: slice) -> Array:
    if block.stop - block.start < graph.shape[0]:
        left, graph = left[block], graph[block]
    product = left.T @ (graph @ right)
    return product if is_dense(product) else product.toarray()


def _rounding(graph: Sparse) -> Array:
    """What each row may add to the error of x' graph x, per unit of its x^2.

    It grows with the row's edges, since equal terms all round the same way.
    """
    return np.finfo(np.float64).eps * (400 + np.diff(graph.indptr)) * graph.diagonal()


def _smallest(matrix: Array, count: int, n_jobs: int | None) -> Eigenpairs:
    """They crowd together near zero. A large matrix repays shift-and-invert, which parts them."""
    if len(matrix) > 400:
        shift, ridged = 1e-6 * matrix.diagonal().max(), np.array(matrix, order="F")
        np.fill_diagonal(ridged, matrix.diagonal() + shift)
        factor, is_indefinite = lapack.dpotrf(ridged, lower=True, overwrite_a=True)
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
        values, vectors = all_eigenpairs(form + SINGULAR_RIDGE * typical * lengths)
    return vectors / np.sqrt(np.maximum(values, 1e-15 * values[0]))


def _centred(points: Matrix, shares: Array) -> tuple[Matrix, Array, Array]:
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
    offset = shares @ rows
    return rows, offset, origin + offset
