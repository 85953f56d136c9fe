"""Clustering in a kernel's feature space."""

from kcpca.cluster._kernel_kmeans import KernelKMeans

__all__ = ["KernelKMeans"]
