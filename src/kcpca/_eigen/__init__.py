"""Symmetric eigenproblems: dense through LAPACK, and block Krylov on an operator."""

from kcpca._eigen.blas_threads import one_blas_thread
from kcpca._eigen.dense import (
    Eigenpairs,
    all_eigenpairs,
    interruptibly,
    leading_eigenpairs,
    whitener,
)
from kcpca._eigen.krylov import Operator, Ritz, block_krylov
from kcpca._eigen.signs import signs

__all__ = [
    "Eigenpairs",
    "Operator",
    "Ritz",
    "all_eigenpairs",
    "block_krylov",
    "interruptibly",
    "leading_eigenpairs",
    "one_blas_thread",
    "signs",
    "whitener",
]
