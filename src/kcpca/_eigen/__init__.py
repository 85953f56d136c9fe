"""Symmetric eigenproblems: the largest of a matrix or an operator, the smallest of a sparse one."""

from kcpca._eigen.block_lanczos import block_lanczos
from kcpca._eigen.ceiling import vectors_above
from kcpca._eigen.cholesky import Cholesky
from kcpca._eigen.dense import (
    Eigenpairs,
    all_eigenpairs,
    leading_eigenpairs,
    outside,
    rough_eigenpairs,
    signs,
    whitener,
)
from kcpca._eigen.dissection import bisect, renumbered
from kcpca._eigen.krylov import (
    MOST_PASSES,
    Operator,
    Ritz,
    block_krylov,
    column_norms,
    warn_of_slow_convergence,
)
from kcpca._eigen.smallest import smallest_eigenpairs
