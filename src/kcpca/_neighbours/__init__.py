"""Exact neighbours: by the tile engine, by a k-d tree in few columns, or by scikit-learn."""

from kcpca._neighbours.index import ALGORITHMS, Index, Nearest, check_metric
from kcpca._neighbours.search import largest_values

__all__ = ["ALGORITHMS", "Index", "Nearest", "check_metric", "largest_values"]
