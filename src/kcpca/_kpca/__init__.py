"""Kernel PCA: approximate on landmarks, or exact. Both give one Expansion."""

from kcpca._kpca.approximate import Approximation, approximate
from kcpca._kpca.expansion import Expansion, first_columns
from kcpca._kpca.target import Target

__all__ = ["Approximation", "Expansion", "Target", "approximate", "first_columns"]
