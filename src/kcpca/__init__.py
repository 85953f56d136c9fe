"""Kernel PCA, kernel clustering and their graph relatives, for large data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kcpca._cores import load_openmp

if TYPE_CHECKING:
    from kcpca import cluster, decomposition, manifold, monitor, pairwise
    from kcpca import plot as plot
    from kcpca._config import get_include, show_config
    from kcpca.cluster import KernelKMeans, SpectralClustering
    from kcpca.decomposition import CCIPCA, KCKPCA, KernelPCA
    from kcpca.manifold import (
        Isomap,
        LocalDiscriminantEmbedding,
        LocalityPreservingProjection,
        LocallyLinearEmbedding,
        NeighborhoodPreservingEmbedding,
        SpectralEmbedding,
    )
    from kcpca.monitor import KernelPCAMonitor

__version__ = "0.1.0"
__all__ = [
    "CCIPCA",
    "KCKPCA",
    "Isomap",
    "KernelKMeans",
    "KernelPCA",
    "KernelPCAMonitor",
    "LocalDiscriminantEmbedding",
    "LocalityPreservingProjection",
    "LocallyLinearEmbedding",
    "NeighborhoodPreservingEmbedding",
    "SpectralClustering",
    "SpectralEmbedding",
    "cluster",
    "decomposition",
    "get_include",
    "manifold",
    "monitor",
    "pairwise",
    "show_config",
]

# Now, so that a later threadpool_limits finds it, and a later change of environment misses it.
load_openmp()

# Other names load on first use, because importing scikit-learn takes a second.
_PACKAGES = ("decomposition", "cluster", "manifold", "monitor")


def __getattr__(name: str) -> Any:
    if name in ("get_include", "show_config"):
        return getattr(import_module("kcpca._config"), name)
    if name in (*_PACKAGES, "pairwise", "plot"):
        return import_module(f"kcpca.{name}")
    for package in _PACKAGES if name in __all__ else ():
        if name in (module := import_module(f"kcpca.{package}")).__all__:
            return getattr(module, name)
    raise AttributeError(f"module 'kcpca' has no attribute {name!r}")


def _blank_estimator(name: str) -> Any:
    """Pickles call this, so it must keep its name and its place."""
    return object.__new__(__getattr__(name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
