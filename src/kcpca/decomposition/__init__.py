"""Kernel principal component analysis."""

from kcpca.decomposition._kckpca import KCKPCA
from kcpca.decomposition._kernel_pca import KernelPCA

__all__ = ["KCKPCA", "KernelPCA"]
