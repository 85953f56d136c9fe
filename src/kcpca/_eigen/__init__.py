"""Symmetric eigenproblems: the largest of a matrix or an operator, the smallest of a sparse one."""

from kcpca._eigen.cholesky import Cholesky
from kcpca._eigen.dense import (
    Eigenpairs,
    all_eigenpairs,
    leading_eigenpairs,
    outside,
    whitener,
)
from kcpca._eigen.dissection import bisect, renumbered
from kcpca._eigen.krylov import Operator, Ritz, block_krylov
from kcpca._eigen.signs import signs
from kcpca._eigen.smallest import smallest_eigenpairs

__all__ = [
    "Cholesky",
    "Eigenpairs",
    "Operator",
    "Ritz",
    "all_eigenpairs",
    "bisect",
    "block_krylov",
    "leading_eigenpairs",
    "outside",
    "renumbered",
    "signs",
    "smallest_eigenpairs",
    "whitener",
]
