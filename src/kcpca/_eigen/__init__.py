"""Symmetric eigenproblems: dense through LAPACK, and block Krylov on an operator."""

from kcpca._eigen.blas_threads import one_blas_thread
from kcpca._eigen.dense import Eigenpairs, all_eigenpairs, leading_eigenpairs, whitener
from kcpca._eigen.krylov import block_krylov
from kcpca._eigen.signs import signs

__all__ = [
    "Eigenpairs",
    "all_eigenpairs",
    "block_krylov",
    "leading_eigenpairs",
    "one_blas_thread",
    "signs",
    "whitener",
]
