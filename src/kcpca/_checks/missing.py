"""Missing values other than NaN. A conversion would hide them, or make numbers of them."""

from collections import deque
from typing import Any

import numpy as np

from kcpca._checks.containers import gathered
from kcpca._typing import Array

MARKERS = {"NoneType": "None", "NAType": "NA", "NaTType": "NaT", "MaskedConstant": "masked entries"}


def plain_array(values: Any, name: str) -> Array:
    """As `np.asarray`, but nothing in the result stands for a missing value, other than NaN."""
    if type(values) is not np.ndarray:
        values = np.asarray(unmasked(values, name))
    if values.dtype.kind in "mM" and np.isnat(values).any():
        raise _missing_error(name, "NaT")
    if values.dtype.kind == "O":
        _check_objects(values, name)
    return values


def plain_labels(given: Any, name: str) -> Array:
    """The same, and no NaN lies among strings or other objects."""
    labels = plain_array(given, name)
    is_spelt = labels.dtype.kind == "U" and isinstance(given, list | tuple)  # NaN is now "nan"
    if is_spelt or labels.dtype.kind in "OT":
        objects = plain_array(np.asarray(given if is_spelt else labels, object), name)
        if (objects != objects).any():
            raise ValueError(f"Input {name} contains NaN: it has missing labels.")
    return labels


def unmasked(values: Any, name: str) -> Any:
    """The values, in memory. No entry is masked, nor in a list, any entry of an item."""
    values = gathered(values)
    items = values if isinstance(values, list | tuple | deque) else [values]
    has_masks = any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, items)))
    if has_masks and any(map(np.ma.is_masked, items)):
        raise _missing_error(name, "masked entries")
    return values


def check_columns_present(frame: Any, name: str) -> None:
    """Of a pandas frame. Its columns of numbers will show their own gaps as NaN."""
    others = [dtype.kind in "mMO" for dtype in frame.dtypes]
    if any(others) and frame.loc[:, others].isna().any(axis=None):
        raise _missing_error(name, "NaT, NA or None")


def _check_objects(values: Array, name: str) -> None:
    kinds = set(map(type, values.flat))
    if markers := sorted(MARKERS.keys() & {kind.__name__ for kind in kinds}):
        raise _missing_error(name, MARKERS[markers[0]])
    times = np.datetime64, np.timedelta64
    if kinds.intersection(times) and any(np.isnat(v) for v in values.flat if isinstance(v, times)):
        raise _missing_error(name, "NaT")


def _missing_error(name: str, marker: str) -> ValueError:
    return ValueError(
        f"Input {name} contains NaN, in the form of {marker}. Fill them, or drop their rows."
    )
