"""K V as X (Y' V), for the kernels whose rows are their own features."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add

import numpy as np

from kcpca._checks import largest_entry
from kcpca._engine import blocks
from kcpca._engine.kernel import Kernel, NotFiniteError
from kcpca._typing import Array, Points


def factored_product(
    kernel: Kernel,
    single: bool,
    times: Callable[[Points, Array], Array],
    X: Points,
    Y: Points,
    V: Array,
    offset: Array | None,
    out: Array,
) -> bool:
    """Fills `out` with K V - offset, unless this is the longer way, or Y' V is out of range."""
    is_dense = isinstance(X, np.ndarray) and isinstance(Y, np.ndarray)
    if not _is_shorter(X, Y, V, is_dense, single):
        return False

    features = blocks.features if is_dense else blocks.sparse_features
    if X is Y and not is_dense:  # once for both sides; a dense copy would be too large
        X = Y = features(kernel, X)
        kernel = Kernel("linear")

    def strips(points: Points, width: int) -> Iterator[tuple[slice, Points]]:
        step = 1 + int(blocks.STRIP_VALUES / 4 / max(width, blocks.stored_values_per_row(points)))
        for first in range(0, points.shape[0], step):
            rows = slice(first, first + step)
            part = points if step >= points.shape[0] else points[rows]
            yield rows, features(kernel, part)

    try:
        with np.errstate(over="ignore", invalid="ignore"):
            middle = reduce(add, (times(part.T, V[rows]) for rows, part in strips(Y, 1)))
        if V.any() and not 1e-200 < largest_entry(middle) < 1e200:
            return False
        for rows, part in strips(X, V.shape[1]):
            product = times(part, middle)
            product -= 0 if offset is None else offset
            if not largest_entry(product) <= np.finfo(out.dtype).max:
                return False
            out[rows] = product
    except NotFiniteError:
        return False
    return True


def _is_shorter(X: Points, Y: Points, V: Array, is_dense: bool, single: bool) -> bool:
    n_pairs, depth, width = X.shape[0] * Y.shape[0], X.shape[1], V.shape[1]
    if not is_dense:
        return depth * width <= max(1 << 20, min(n_pairs, 1 << 25))
    # Not if rows are narrowed to float32: a row's result would visibly depend on its batch.
    work = (len(X) + len(Y)) * depth * (4 * width + 100) + 1e6
    return work < n_pairs * (depth + width) and not (single and X.dtype == np.float64)
