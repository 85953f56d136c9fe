"""Kernel PCA, kernel clustering and their graph relatives, for large data."""

import lazy_loader

from kcpca._parallel.cores import load_openmp

__version__ = "0.1.0"

# Now, so that a later threadpool_limits finds it, and a later change of environment misses it.
load_openmp()

# The names in __init__.pyi load on first use, because importing scikit-learn takes a second.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("plot")  # which needs matplotlib


def _blank_estimator(name: str) -> object:
    """Pickles call this, so it must keep its name and its place."""
    return object.__new__(__getattr__(name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
