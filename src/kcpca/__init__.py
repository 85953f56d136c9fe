"""Kernel PCA and kernel clustering for data that is too large for an N x N matrix."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kcpca import cluster, decomposition, pairwise
    from kcpca._config import show_config
    from kcpca.cluster import KernelKMeans
    from kcpca.decomposition import KCKPCA, KernelPCA

__version__ = "0.1.0"
__all__ = [
    "KCKPCA",
    "KernelKMeans",
    "KernelPCA",
    "cluster",
    "decomposition",
    "pairwise",
    "show_config",
]

# Names load on first use, because importing scikit-learn takes a second.
_HOMES = {
    "KCKPCA": "decomposition",
    "KernelKMeans": "cluster",
    "KernelPCA": "decomposition",
    "show_config": "_config",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"kcpca.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"kcpca.{name}")
    raise AttributeError(f"module 'kcpca' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
