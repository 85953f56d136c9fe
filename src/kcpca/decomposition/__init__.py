"""Kernel principal component analysis."""

from kcpca.decomposition._kckpca import KCKPCA

__all__ = ["KCKPCA"]
