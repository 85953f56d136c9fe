"""Products of plain matrices, on the engine's threads, and K V as X (Y' V) by them."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from kcpca._checks import largest_entry
from kcpca._engine import costs
from kcpca._engine.kernel import PRECOMPUTED, Kernel, NotFiniteError
from kcpca._engine.points import (
    as_dense,
    each_block,
    features,
    shifted,
    sparse_features,
    stored_values_per_row,
)
from kcpca._engine.strips import STRIP_VALUES
from kcpca._kernels import KernelMatrix
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array, Matrix, Points, is_dense


def dot(
    A: Array,
    B: Array,
    n_jobs: int | None,
    offset: Array | None = None,
    out: Array | None = None,
    origin: Array | None = None,
    float32: bool = False,
) -> Array:
    """(A - origin) B - offset, summed in float64 unless float32 is allowed."""
    out = np.empty((len(A), B.shape[1]), A.dtype) if out is None else out
    kernel = PRECOMPUTED if origin is None else PRECOMPUTED._replace(origin=origin)
    KernelMatrix(kernel, A, None, float32, n_jobs, None).multiply(B, offset, out)
    return out


def rotate(
    scores: Array, rotation: Array, n_jobs: int | None, offset: Array | None = None
) -> Array:
    """The same product, in the scores' precision; and in place, if the width stays."""
    in_place = scores.shape[1] == rotation.shape[1] <= 256  # wider rows are read more than once
    out, float32 = scores if in_place else None, scores.dtype == np.float32
    return dot(scores, rotation, n_jobs, offset, out, float32=float32)


def factored_product(
    kernel: Kernel,
    X: Points,
    Y: Points,
    V: Array,
    offset: Array | None,
    out: Array,
    n_jobs: int | None,
) -> bool:
    """Fills `out` with K V - offset, unless Y' V is out of range."""
    are_dense = is_dense(X) and is_dense(Y)
    if costs.are_like_axes(X, Y, V.shape[1]):
        return _on_few_rows(kernel, X, as_dense(Y), V, offset, out, n_jobs)
    if X is Y and not are_dense:  # once for both sides; a dense copy would be too large
        X = Y = sparse_features(kernel, X)
        kernel = Kernel("linear")

    def blocks(points: Points, width: int) -> Iterator[tuple[slice, Matrix]]:
        height = 1 + int(STRIP_VALUES / 4 / max(width, stored_values_per_row(points)))
        for rows, block in each_block(points, height):
            yield rows, (features if are_dense else sparse_features)(kernel, block)

    def times(A: Any, B: Array) -> Array:
        return dot(A, B, n_jobs) if are_dense else A @ B

    try:
        with np.errstate(over="ignore", invalid="ignore"):
            middle = reduce(add, (times(block.T, V[rows]) for rows, block in blocks(Y, 1)))
        if V.any() and not 1e-200 < largest_entry(middle) < 1e200:
            return False
        for rows, block in blocks(X, V.shape[1]):
            product = times(block, middle)
            product -= 0 if offset is None else offset
            if not largest_entry(product) <= np.finfo(out.dtype).max:
                return False
            out[rows] = product
    except NotFiniteError:
        return False
    return True


def _on_few_rows(
    kernel: Kernel,
    X: Points,
    Y: Array,
    V: Array,
    offset: Array | None,
    out: Array,
    n_jobs: int | None,
) -> bool:
    """As (X Y') V, for sparse X and a dense Y that may be too wide to copy at each call."""
    if kernel.name == "cosine":
        lengths = np.sqrt(np.einsum("ij,ij->i", Y, Y, dtype=float))
        if not 1e-100 < lengths.min() <= lengths.max() < 1e100:
            return False
        V = V / lengths[:, None]
    if kernel.origin is None and (some := shifted(X)).size < Y.shape[1] / 8:
        used = np.unique(np.append(some.indices, 0))
        X, Y = some[:, used], Y[:, used]
    columns = np.ascontiguousarray((Y if kernel.origin is None else features(kernel, Y)).T, float)

    def multiply(rows: slice) -> None:
        dot(sparse_features(kernel, X[rows]) @ columns, V, n_jobs, offset, out[rows])

    try:
        list(over_blocks(multiply, X.shape[0], X.shape[0] * len(Y) // 200_000, n_jobs))
    except NotFiniteError:
        return False
    return bool(np.isfinite(out).all())
