"""Clustering in a kernel's feature space."""

from kcpca.cluster._kernel_kmeans import KernelKMeans
from kcpca.cluster._spectral_clustering import SpectralClustering, spectral_clustering

__all__ = ["KernelKMeans", "SpectralClustering", "spectral_clustering"]
