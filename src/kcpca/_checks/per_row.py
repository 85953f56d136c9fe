"""Checks of weights and labels."""

import math
from typing import Any

import numpy as np

from kcpca._checks.missing import plain_array, plain_labels
from kcpca._checks.points import check_finite
from kcpca._typing import Array


def check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    weights = check_weight_values(check_weight_shape(sample_weight, n_rows))
    check_any_weight(1 if weights is None else weights.max(), sample_weight)
    return weights


def check_any_weight(total: float, sample_weight: Any) -> None:
    if not total and sample_weight is None:
        raise ValueError("X has no rows.")
    if not 0 < total < math.inf:
        raise ValueError(f"sample_weight {'overflows' if total else 'is zero for every row'}.")


def check_weight_shape(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = plain_array(sample_weight, "sample_weight")
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    return np.broadcast_to(weights, n_rows)


def check_weight_values(weights: Array | None) -> Array | None:
    if weights is None:
        return None
    if weights.dtype.kind not in "biufO":
        raise TypeError(f"sample_weight must hold real numbers, not {weights.dtype}.")
    weights = weights.astype(np.float64)
    check_finite(weights, "sample_weight")
    if weights.min() < 0:
        raise ValueError("sample_weight must not be negative.")
    return weights


def check_labels(labels: Any, name: str, n_rows: int) -> Array:
    labels = plain_labels(labels, name)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"{name} must give one label for each of {n_rows} rows, but has shape {labels.shape}."
        )
    if labels.dtype.kind == "f":
        check_finite(labels, name)
    objects = labels if labels.dtype.kind == "O" else labels[:0]
    if len({isinstance(label, str) or type(label) for label in objects}) > 1:
        raise ValueError(f"{name} has labels of different types.")
    return labels
