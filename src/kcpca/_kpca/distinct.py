"""Rows that repeat, such as codes or mostly zeros, as their distinct values with weights."""

import numpy as np

from kcpca._engine import stack
from kcpca._neighbours import first_equals
from kcpca._rows import Rows
from kcpca._typing import Array, GramRows, Points

FEWEST_MERGED_ROWS = 1000  # below which the pass would show in the time
MOST_DISTINCT = 0.8  # of the rows

Counted = tuple[Points, Array] | None  # None once they are too many


def distinct_rows(rows: Rows, most: float) -> Rows | None:
    """In one pass, and in the order of their first copies. None if there are more than `most`."""
    if rows.n_rows < FEWEST_MERGED_ROWS or isinstance(rows.points, GramRows):
        return None
    most = min(most, MOST_DISTINCT * rows.n_rows)

    def counted(points: Points, weights: Array) -> Counted:
        firsts, owners = np.unique(first_equals(points), return_inverse=True)
        return (points[firsts], np.bincount(owners, weights)) if len(firsts) <= most else None

    def merge(a: Counted, b: Counted) -> Counted:
        return counted(stack([a[0], b[0]]), np.append(a[1], b[1])) if a and b else None

    found = rows.reduce(lambda block: counted(block.points, block.weights), merge)
    return found and Rows(*found)
