"""Checks of rows and matrices. Plain arrays take a short way past scikit-learn's validation."""

import copy
import math
from typing import Any

import numpy as np
import scipy.sparse

from kcpca._checks.containers import common_type, gathered, is_a
from kcpca._checks.missing import check_columns_present, plain_array
from kcpca._typing import Array, Matrix, Sparse, is_dense


def check_points(X: Any, name: str = "X") -> Matrix:
    """Finite rows of float32 or float64, dense with any strides, or canonical CSR."""
    points = as_points(X, name)
    check_finite(stored_values(points), name)
    return points


def as_points(X: Any, name: str = "X") -> Matrix:
    """The same, without a look at the values."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return _native_floats(X)
    X = gathered(X)
    if scipy.sparse.issparse(X):
        return _canonical_csr(X, name)
    if is_a(X, "pandas", "DataFrame"):
        return as_points(_frame_values(X, name), name)
    values = plain_array(X, name)
    if not (values.ndim == 2 and values.size and values.dtype.kind in "biuf"):
        values = _convert(values, name)
    is_listed = isinstance(X, list | tuple)
    return _native_floats(values.astype(float, copy=False) if is_listed else values)


def is_readable(X: Any) -> bool:
    """Whether the engine reads it in place. Taking it in parts would cost a copy of the result."""
    return type(X) is np.ndarray and X.dtype in (np.float32, np.float64) and X.flags.aligned


def _native_floats(values: Array) -> Array:
    dtype = float_type(values.dtype)
    values = values.astype(dtype, copy=not values.flags.aligned)
    # Some types equal the plain one but have another buffer format, which they pass on to every
    # array that is made from them: one that spells out its byte order, or longdouble on Windows.
    is_plain = values.dtype.byteorder == "=" and values.dtype.char == dtype.char
    return values if is_plain else values.view(dtype)


def _frame_values(frame: Any, name: str) -> Matrix:
    dtype = common_type(frame)
    if dtype.kind == "O" or not frame.size:
        check_columns_present(frame, name)
        return _convert(frame, name)  # sparse, for a frame of sparse columns
    return frame.to_numpy(float_type(dtype), na_value=np.nan)


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype("f" if dtype.char == "f" else "d")


def _convert(X: Any, name: str) -> Any:
    from sklearn.utils import check_array

    floats = [np.float64, np.float32]
    return check_array(
        X, accept_sparse="csr", dtype=floats, ensure_all_finite=False, input_name=name
    )


def _canonical_csr(X: Any, name: str) -> Sparse:
    try:  # SciPy's conversions trust the indices, as our loops do
        if X.format in ("csr", "csc", "bsr"):
            copy.copy(X).check_format(full_check=True)  # a copy, because it tidies what it checks
            if (X.indptr[1:] < X.indptr[:-1]).any():  # which it skips if the last is not positive
                raise ValueError("indptr must not decrease")
        elif X.format in ("coo", "dia"):  # their constructors check
            parts = X.data, (X.coords if X.format == "coo" else X.offsets)
            X = type(X)(parts, shape=X.shape)
        elif X.format == "lil" and list(map(len, X.rows)) != list(map(len, X.data)):
            raise ValueError("its rows and data differ in length")
        if X.format in ("lil", "dok"):
            (X := X.tocsr()).check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"Input {name} is a malformed sparse matrix: {error}.") from None
    is_ready = X.ndim == 2 and min(X.shape) and X.dtype.kind in "biuf"
    rows = scipy.sparse.csr_array(X if is_ready else _convert(X, name))
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    rows.data = _native_floats(rows.data)
    return rows


def check_finite(values: Array, name: str) -> None:
    if values.size < 10_000:
        suspect = not np.isfinite(values).all()
    else:  # a sum needs no second array, and einsum's is the quickest
        suspect = not math.isfinite(np.einsum(values, range(values.ndim), ()))
    if suspect and not (math.isfinite(values.min()) and math.isfinite(values.max())):
        cause = "NaN" if math.isnan(values.min()) else "infinity"
        raise ValueError(f"Input {name} contains {cause}.")


def stored_values(matrix: Matrix) -> Array:
    return matrix if is_dense(matrix) else matrix.data


def largest_entry(points: Matrix) -> float:
    values = stored_values(points)
    return float(max(values.max(initial=0), -values.min(initial=0)))


def check_scale(points: Matrix) -> Matrix:
    """For methods that square the entries."""
    size = largest_entry(points)
    if size and not 1e-100 <= size <= 1e100:
        raise ValueError(
            f"The largest entry of X is {size:.1g}, beyond 1e-100 to 1e100. Rescale X."
        )
    return points


def check_graph_rows(points: Matrix) -> None:
    if points.shape[0] < 2:
        raise ValueError("A graph needs at least 2 rows, but X has only 1 sample.")


def check_square(matrix: Matrix, what: str = "kernel") -> Matrix:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"A precomputed {what} must be square, but X has shape {matrix.shape}.")
    return matrix


def check_symmetric(matrix: Matrix, is_centred: bool) -> Matrix:
    """By a product from each side. Centring hides a constant added to a row, so that is undone."""
    order = matrix.shape[0]
    probe = np.random.default_rng(0).standard_normal(order) / order
    columns = np.array([probe - probe.mean(), np.full(order, 1 / order)], matrix.dtype)
    right, left = (np.array([m @ c for c in columns], np.float64) for m in (matrix, matrix.T))
    difference = right[0] - left[0]
    signal = 1e-4 * np.abs(right[0] - right[0].mean()).max()
    rounding = 8 * np.finfo(matrix.dtype).eps * (np.abs(right[1]).max() + np.abs(left[1]).max())
    if np.abs(difference - difference.mean() * is_centred).max() > signal + rounding:
        raise ValueError("A precomputed kernel must be symmetric. Try (X + X.T) / 2.")
    offsets = left[1] - right[1]
    if is_centred and np.abs(offsets).max() > 1e-5 * signal + rounding * math.sqrt(order):
        dense = matrix if is_dense(matrix) else matrix.toarray()
        return dense + offsets.astype(matrix.dtype)[:, None]
    return matrix


def check_scores(X: Any, n_components: int) -> Array:
    """The input of an inverse transform."""
    if n_components == 0 and np.shape(X)[1:] == (0,):
        return np.asarray(X, np.float32 if np.asarray(X).dtype == np.float32 else np.float64)
    scores = check_points(X)
    check_score_width(scores.shape[1], n_components)
    return scores if is_dense(scores) else scores.toarray()


def check_score_width(width: int, n_components: int) -> None:
    if width != n_components:
        raise ValueError(
            f"X has {width} columns, but inverse_transform takes scores on "
            f"{n_components} components."
        )
