"""Many equal rows. Each two of them tie, so a search would have to measure every such pair."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kcpca._typing import Array, Points, is_dense

FEWEST_ROWS = 1000  # below which the ties cost less than a look for them
SAMPLED_ROWS = 2000
LEAST_COPIES = 0.005  # of the rows
GOLDEN_RATIO = (1 + 5**0.5) / 2


def nearest_despite_copies(
    search: Callable[..., Any], X: Points, Y: Points, count: int, classes: Array | None = None
) -> tuple[Array, Array]:
    """The nearest, by search(X, Y[kept], kept). Rows of different classes are not equal.

    Ties go by number, so only the first few of some equal rows can be anyone's neighbours.
    """
    n_rows = Y.shape[0]
    if min(X.shape[0], n_rows) < FEWEST_ROWS or not _has_copies(Y):
        return search(X, Y, slice(None)).nearest(count)
    stand_ins = _stand_ins(Y, count + 1, classes)
    kept = np.flatnonzero(stand_ins == np.arange(n_rows))
    fewer = Y if len(kept) == n_rows else Y[kept]
    squares, ids = search(fewer if X is Y else X, fewer, kept).nearest(count)
    rows = np.searchsorted(kept, stand_ins) if X is Y else slice(None)
    return squares[rows], np.append(kept, n_rows)[ids[rows]]  # the last is for "none found"


def first_equals(points: Points) -> Array:
    """For each row, the number of the first that equals it."""
    return _stand_ins(points, 1, None)


def _has_copies(points: Points) -> bool:
    """Enough to matter, in a sample. That goes by the golden ratio: a stride misses a cycle."""
    n_rows = points.shape[0]
    shares = np.arange(min(n_rows // 4, SAMPLED_ROWS)) * GOLDEN_RATIO % 1
    hashes = np.sort(_hashes(points[(shares * n_rows).astype(np.intp)]))
    return bool((hashes[1:] == hashes[:-1]).mean() > LEAST_COPIES)


def _stand_ins(points: Points, most: int, classes: Array | None) -> Array:
    """Each row itself if it is among the first `most` of its equals, or else the last of those."""
    keys = np.array([_hashes(points)] if classes is None else [_hashes(points), classes])
    order = np.lexsort(keys)
    is_copy = np.append(False, (keys[:, order[1:]] == keys[:, order[:-1]]).all(axis=0))
    alike = np.flatnonzero(is_copy)
    for some in np.array_split(alike, 1 + points.size // 1_000_000):
        is_copy[some] = (points[order[some]] != points[order[some - 1]]).sum(axis=1) == 0
    places = np.arange(len(order))
    firsts = np.maximum.accumulate(np.where(is_copy, 0, places))
    stand_ins = np.empty_like(order)
    stand_ins[order] = order[np.minimum(places, firsts + most - 1)]
    return stand_ins


def _hashes(points: Points) -> Array:
    mixture = np.sin(np.arange(1, points.shape[1] + 1))  # of which no whole multiples cancel
    if is_dense(points):  # BLAS may round equal rows differently
        return np.einsum("ij,j->i", points, mixture)
    return points @ mixture
