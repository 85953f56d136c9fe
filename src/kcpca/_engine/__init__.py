"""The tile engine as Python sees it: one interface for every kernel and every kind of row."""

from kcpca._engine.blocks import GramRows, as_precomputed, stored_values_per_row
from kcpca._engine.engine import Engine
from kcpca._engine.kernel import Kernel, check_kernel
from kcpca._engine.progress import Progress

__all__ = [
    "Engine",
    "GramRows",
    "Kernel",
    "Progress",
    "as_precomputed",
    "check_kernel",
    "stored_values_per_row",
]
