"""Other libraries' arrays and frames. None of those libraries is imported to recognise them."""

import sys
from typing import Any

import numpy as np

from kcpca._typing import Array


def is_a(value: Any, module: str, name: str) -> bool:
    """Whoever holds an instance has already imported its module."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ()))


def is_dask(X: Any) -> bool:
    """An array, a frame or a series of Dask's, or an xarray over one."""
    if isinstance(X, np.ndarray):
        return False
    if is_a(X, "xarray", "DataArray"):
        return X.chunks is not None
    return is_a(X, "dask.base", "DaskMethodsMixin")


def is_stored(X: Any) -> bool:
    """An array that reads from its file whenever it is sliced."""
    return is_a(X, "h5py", "Dataset") or is_a(X, "zarr", "Array")


def unlabelled(X: Any) -> Any:
    return X.data if is_a(X, "xarray", "DataArray") else X


def gathered(X: Any) -> Any:
    """What an xarray or a Dask collection holds, in memory. PyData's sparse becomes SciPy's."""
    X = unlabelled(X)
    X = X.compute() if is_dask(X) else X
    if not is_a(X, "sparse", "SparseArray"):
        return X
    return X.asformat("coo").tocsr() if X.ndim == 2 and X.fill_value == 0 else X.todense()


def header_of(X: Any) -> Any:
    """For a Dask frame, an empty pandas frame of the same columns."""
    return X._meta if is_a(X, "dask.dataframe", "DataFrame") else X


def common_type(frame: Any) -> np.dtype[Any]:
    """Of a pandas frame's columns, nullable or not; `object` unless they all hold dense numbers."""
    types = {getattr(each, "numpy_dtype", each) for each in set(frame.dtypes.array)}
    if types and all(isinstance(each, np.dtype) and each.kind in "biuf" for each in types):
        return np.result_type(*types)
    return np.dtype(object)


def given_type(X: Any) -> np.dtype[Any]:
    """Of the user's rows. Those that are lazy or on disk are not read."""
    if is_a(X := header_of(X), "pandas", "DataFrame"):
        return common_type(X)
    return X.dtype if isinstance(getattr(X, "dtype", None), np.dtype) else np.asarray(X).dtype


def frame_like(X: Any, values: Array, has_index: bool) -> Any:
    """The values under the column names of X, if that is a frame."""
    if is_a(X, "polars", "DataFrame"):
        return sys.modules["polars"].DataFrame(values, schema=X.columns, orient="row")
    if is_a(header_of(X), "pandas", "DataFrame"):
        index = gathered(X.index) if has_index else None
        return sys.modules["pandas"].DataFrame(values, index, X.columns)
    return values
