"""Products of plain matrices, on the engine's threads and not on those of BLAS."""

import numpy as np

from kcpca._engine.kernel import PRECOMPUTED
from kcpca._kernels import KernelMatrix
from kcpca._typing import Array


def dot(
    A: Array,
    B: Array,
    n_jobs: int | None,
    offset: Array | None = None,
    out: Array | None = None,
    origin: Array | None = None,
) -> Array:
    """(A - origin) B - offset, summed in float64."""
    out = np.empty((len(A), B.shape[1]), A.dtype) if out is None else out
    kernel = PRECOMPUTED if origin is None else PRECOMPUTED._replace(origin=origin)
    KernelMatrix(kernel, A, None, False, n_jobs, None).multiply(B, offset, out)
    return out


def rotate(
    scores: Array, rotation: Array, n_jobs: int | None, offset: Array | None = None
) -> Array:
    """The same product; in place, if the width stays."""
    in_place = scores.shape[1] == rotation.shape[1] <= 256  # wider rows are read more than once
    return dot(scores, rotation, n_jobs, offset, scores if in_place else None)
