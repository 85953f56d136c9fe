"""Principal component analysis: with a kernel, or a row at a time."""

from kcpca.decomposition._ccipca import CCIPCA
from kcpca.decomposition._kckpca import KCKPCA
from kcpca.decomposition._kernel_pca import KernelPCA

__all__ = ["CCIPCA", "KCKPCA", "KernelPCA"]
