"""The arguments that the pairwise functions and KernelOperator share."""

from typing import Any

import numpy as np
import scipy.sparse

from kcpca import _checks
from kcpca._engine import precision
from kcpca._engine.engine import Engine
from kcpca._engine.kernel import check_kernel, given_gamma
from kcpca._engine.points import as_dense
from kcpca._typing import Array, GramRows, Points


def check_operands(
    X: Any, Y: Any, kernel: Any, gamma: Any, degree: Any, coef0: Any, n_jobs: Any
) -> tuple[Engine, Points, Points]:
    """The engine, and the rows. They are one object if Y is None."""
    x = _checks.check_points(X)
    y = x if Y is None or Y is X else _checks.check_points(Y, "Y")
    checked = check_kernel(kernel, degree, coef0)
    checked = checked.with_gamma(given_gamma(gamma, checked, x.shape[1]))
    engine = Engine(
        checked.for_rows(X), precision.float32_as_given(x, y), _checks.check_n_jobs(n_jobs)
    )
    if checked.name == "precomputed":
        if x.shape[1] != y.shape[0] and (Y is not None or x.shape[0] != x.shape[1]):
            raise ValueError(
                f"A precomputed X needs one column for each of the {y.shape[0]} rows of "
                f"{'X' if Y is None else 'Y'}, but has shape {x.shape}."
            )
        rows = GramRows(x)
        return engine, rows, rows if y is x else GramRows(x, np.arange(x.shape[1]))
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"X has {x.shape[1]} columns, but Y has {y.shape[1]}.")
    return engine, x, y


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], *inputs: Points) -> Array:
    """A view of `out` in the machine's byte order. Once it is filled, call `in_own_order`."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}.")
    if out.shape != shape or out.dtype.char != dtype.char:
        raise ValueError(
            f"out must have shape {shape} and dtype {dtype}, not {out.shape} and {out.dtype}."
        )
    if not out.flags.writeable:
        raise ValueError("out is read-only.")
    row = out[:1]
    rows_overlap = len(out) > 1 and abs(out.strides[0]) < row.nbytes
    if not (out.flags.aligned and row.flags.c_contiguous) or rows_overlap:
        raise ValueError("out must be aligned, with each row contiguous and apart from the others.")
    for points in inputs:
        values = points.matrix if isinstance(points, GramRows) else points
        if np.shares_memory(out, _checks.stored_values(values)):
            raise ValueError("out shares memory with an input, which it would overwrite.")
    return np.asarray(out).view(dtype)


def in_own_order(out: Array) -> Array:
    return out if out.dtype.isnative else out.byteswap(inplace=True)


def product(engine: Engine, x: Points, y: Points, V: Any, out: Array | None = None) -> Array:
    """K(x, y) V, for a V that is not checked yet."""
    V = V if type(V) is np.ndarray else _checks.gathered(V)
    V = V if hasattr(V, "ndim") else _checks.plain_array(V, "V")
    is_vector = V.ndim == 1 and not scipy.sparse.issparse(V)
    columns = as_dense(
        _checks.check_points(_checks.plain_array(V, "V")[:, None] if is_vector else V, "V")
    )
    if len(columns) != y.shape[0]:
        raise ValueError(f"V has {len(columns)} rows, but K(X, Y) has {y.shape[0]} columns.")
    engine = engine.in_float32(engine.float32 and precision.float32_as_given(columns))
    dtype = np.dtype(np.float32 if engine.float32 else np.float64)
    shape = (x.shape[0],) if is_vector else (x.shape[0], columns.shape[1])
    if out is None:
        n_bytes = x.shape[0] * columns.shape[1] * dtype.itemsize
        _checks.check_memory(n_bytes, f"A product of shape {shape}", "Pass fewer columns as V.")
        out = target = np.empty(shape, dtype)
    else:
        target = check_out(out, shape, dtype, x, y, columns)
    engine.matmul(x, y, columns, out=target[:, None] if is_vector else target)
    return in_own_order(out)
