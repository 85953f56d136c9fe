"""Results in the narrower types that users and other libraries expect."""

from typing import Any

import numpy as np
import scipy.sparse

from kcpca._typing import Array, Matrix, is_dense


def saturated(values: Array, dtype: np.dtype[Any]) -> Array:
    """In that type. What is beyond its range becomes its largest number, and not infinity."""
    if values.dtype == dtype:
        return values
    largest = np.finfo(dtype).max
    return values.clip(-largest, largest).astype(dtype)


def with_short_indices(matrix: Matrix) -> Matrix:
    """Of 32 bits, if the matrix is CSR and they suffice: much of scikit-learn takes no others."""
    if is_dense(matrix) or max(matrix.nnz, *matrix.shape) >= 2**31:
        return matrix
    indices = (part.astype(np.int32, copy=False) for part in (matrix.indices, matrix.indptr))
    return scipy.sparse.csr_array((matrix.data, *indices), matrix.shape)
