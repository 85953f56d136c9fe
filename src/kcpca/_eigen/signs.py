"""The choice between an eigenvector and its negative."""

import numpy as np

from kcpca._typing import Array


def signs(columns: Array) -> Array:
    """Those that make each column's largest entry positive; of entries that tie, the first."""
    sizes = np.abs(columns, order="F")
    largest = np.argmax(sizes >= (1 - 1e-5) * sizes.max(axis=0), axis=0)
    return np.where(columns[largest, np.arange(columns.shape[1])] < 0, -1.0, 1.0)
