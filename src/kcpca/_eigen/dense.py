"""Eigenpairs of stored symmetric matrices, through LAPACK."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack, qr

from kcpca._eigen.lanczos import lanczos
from kcpca._engine import costs, dot
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.threads import interruptibly
from kcpca._typing import Array

LONG_ORDER = 1500  # above which LAPACK would keep Ctrl-C waiting


class Eigenpairs(NamedTuple):
    """Largest first, unless the smallest were asked for."""

    values: Array
    vectors: Array

    def first(self, count: int) -> Eigenpairs:
        return Eigenpairs(self.values[:count], self.vectors[:, :count])

    def above(self, floor: float) -> Eigenpairs:
        return self.first(int(np.count_nonzero(self.values > floor)))


def all_eigenpairs(matrix: Array) -> Eigenpairs:
    """From the lower triangle."""
    if len(matrix) > LONG_ORDER:
        values, vectors = interruptibly(np.linalg.eigh, matrix)
    else:  # directly: eigh's own checks take longer than the small matrices that this mostly sees
        values, vectors, failure = lapack.dsyevd(matrix, lower=True)
        if failure:
            raise np.linalg.LinAlgError("LAPACK could not decompose a matrix of kernel values.")
    return Eigenpairs(values[::-1].copy(), np.asfortranarray(vectors[:, ::-1]))


def leading_eigenpairs(
    matrix: Array, count: int, n_jobs: int | None = 1, tol: float = 1
) -> Eigenpairs:
    """From the lower triangle, which is quickest in Fortran order. `tol` can only tighten."""
    order = len(matrix)
    if costs.prefers_lanczos(order, count) and (pairs := lanczos(matrix, count, n_jobs, tol)):
        return Eigenpairs(*pairs)
    with one_blas_thread.lifted_for(order**3, n_jobs):
        if 5 * count < order <= LONG_ORDER:
            wanted = order - count, order - 1
            with suppress(np.linalg.LinAlgError):  # among equal values it fails, or finds too few
                values, vectors = eigh(matrix, subset_by_index=wanted, check_finite=False)
                if len(values) == count:
                    return Eigenpairs(values[::-1].copy(), np.asfortranarray(vectors[:, ::-1]))
        return all_eigenpairs(matrix).first(count)


def rough_eigenpairs(
    matrix: Array, count: int, n_jobs: int | None, rng: np.random.Generator
) -> Eigenpairs:
    """By subspace iteration, from the whole matrix. All but the last few are close."""
    basis = rng.standard_normal((len(matrix), count))
    for _ in range(2):
        basis = qr(dot(matrix, basis, n_jobs), mode="economic", check_finite=False)[0]
    values, turn = all_eigenpairs(basis.T @ dot(matrix, basis, n_jobs))
    return Eigenpairs(values, basis @ turn)


def outside(columns: Array, known: Array) -> Array:
    """The columns, less their parts along the orthonormal `known`."""
    return columns - known @ (known.T @ columns)


def whitener(matrix: Array, floor: float) -> Array:
    """W with W' matrix W = I, where the matrix is positive and well above `floor`.

    Cholesky's factor spans the same directions as the eigenvectors, at a fraction of the cost.
    """
    ridged = np.array(matrix, order="F")
    np.fill_diagonal(ridged, matrix.diagonal() + floor)
    factor, is_indefinite = lapack.dpotrf(ridged, overwrite_a=True)
    if not is_indefinite:
        return lapack.dtrtri(factor, overwrite_c=True)[0]
    pairs = all_eigenpairs(matrix)
    values, vectors = pairs.above(max(floor, -pairs.values[-1] * 1e-3))
    return vectors / np.sqrt(values)


def signs(columns: Array) -> Array:
    """Those that make each column's largest entry positive; of entries that tie, the first."""
    sizes = np.abs(columns, order="F")
    largest = np.argmax(sizes >= (1 - 1e-5) * sizes.max(axis=0), axis=0)
    return np.where(columns[largest, np.arange(columns.shape[1])] < 0, -1.0, 1.0)
