"""Many equal rows. Each two of them tie, so a search would have to measure every such pair."""

from collections.abc import Callable

import numpy as np

from kcpca._engine import as_matrix
from kcpca._neighbours.search import Found
from kcpca._typing import Array, Matrix, Points, is_dense

FEWEST_FOR_COPIES = 1000  # below which the ties cost less than a look for them
HASHED_ROWS = 2000
LEAST_COPIES = 0.005  # of the rows
GOLDEN_RATIO = (1 + 5**0.5) / 2


def nearest_despite_copies(
    search: Callable[[Matrix, Matrix, Array | slice], Found],
    X: Matrix,
    Y: Matrix,
    count: int,
    classes: Array | None = None,
) -> Found:
    """The nearest, by search(X, Y[kept], kept). Rows of different classes are not equal.

    Ties go by index, so only the first few of many equal rows can be anyone's neighbours.
    """
    n_rows = Y.shape[0]
    if min(X.shape[0], n_rows) < FEWEST_FOR_COPIES or not _has_copies(Y):
        return search(X, Y, slice(None))
    representatives = _representatives(Y, count + 1, classes)
    kept = np.flatnonzero(representatives == np.arange(n_rows))
    fewer = Y if len(kept) == n_rows else Y[kept]
    squares, indices, recall = search(fewer if X is Y else X, fewer, kept)
    rows = np.searchsorted(kept, representatives) if X is Y else slice(None)
    names = np.append(kept, n_rows)  # the last is for "none found"
    return Found(squares[rows], names[indices[rows]], recall)


def first_equals(points: Points) -> Array:
    """For each row, the index of the first that equals it."""
    return _representatives(as_matrix(points), 1, None)


def _has_copies(points: Matrix) -> bool:
    """Enough to matter, in a sample. That goes by the golden ratio: a stride misses a cycle."""
    n_rows = points.shape[0]
    shares = np.arange(min(n_rows // 4, HASHED_ROWS)) * GOLDEN_RATIO % 1
    hashes = np.sort(_hashes(points[(shares * n_rows).astype(np.intp)]))
    return bool((hashes[1:] == hashes[:-1]).mean() > LEAST_COPIES)


def _representatives(points: Matrix, most: int, classes: Array | None) -> Array:
    """Each row itself if it is among the first `most` of its equals, or else the last of those."""
    keys = np.array([_hashes(points)] if classes is None else [_hashes(points), classes])
    order = np.lexsort(keys)
    is_copy = np.append(False, (keys[:, order[1:]] == keys[:, order[:-1]]).all(axis=0))
    alike = np.flatnonzero(is_copy)
    for block in np.array_split(alike, 1 + points.size // 1_000_000):
        differs = points[order[block]] != points[order[block - 1]]
        is_copy[block] = differs.sum(axis=1) == 0
    positions = np.arange(len(order))
    firsts = np.maximum.accumulate(np.where(is_copy, 0, positions))
    representatives = np.empty_like(order)
    representatives[order] = order[np.minimum(positions, firsts + most - 1)]
    return representatives


def _hashes(points: Matrix) -> Array:
    mixture = np.sin(np.arange(1, points.shape[1] + 1))  # of which no whole multiples cancel
    if is_dense(points):  # BLAS may round equal rows differently
        return np.einsum("ij,j->i", points, mixture)
    return points @ mixture
