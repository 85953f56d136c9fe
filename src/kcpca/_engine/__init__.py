"""The tile engine as Python sees it: one interface for every kernel and every kind of row."""

from kcpca._engine.blocks import (
    GramRows,
    StoredGram,
    as_precomputed,
    features,
    sparse_features,
    stored_values_per_row,
)
from kcpca._engine.engine import Engine
from kcpca._engine.kernel import Kernel, check_kernel
from kcpca._engine.progress import Progress

__all__ = [
    "Engine",
    "GramRows",
    "Kernel",
    "Progress",
    "StoredGram",
    "as_precomputed",
    "check_kernel",
    "features",
    "sparse_features",
    "stored_values_per_row",
]
