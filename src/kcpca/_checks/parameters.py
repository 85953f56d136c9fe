"""Checks of the parameters' values."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from kcpca._checks.missing import plain_array
from kcpca._typing import Array


def check_number(value: Any, name: str, minimum: float = -math.inf, strict: bool = False) -> float:
    if type(value) not in (float, int) and (not isinstance(value, Real) or type(value) is bool):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value!r}.")
    if value < minimum or (strict and value == minimum):
        bound = "above" if strict else "at least"
        raise ValueError(f"{name} must be {bound} {minimum}: {value!r}.")
    return float(value)


def check_gamma(gamma: Any, n_features: int) -> float | Array:
    """A number, or a copy of one for each column."""
    if type(gamma) is float or not np.iterable(gamma) or isinstance(gamma, str | dict | set):
        return check_number(gamma, "gamma", 0)
    values = plain_array(gamma, "gamma")
    if values.shape != (n_features,) or values.dtype.kind not in "iuf":
        raise ValueError(
            f"gamma must be a number, or one for each of the {n_features} columns, not "
            f"{values.dtype} of shape {values.shape}."
        )
    for extreme in values.min(), values.max():
        check_number(float(extreme), "Each gamma", 0)
    return values.astype(np.float64)


def check_tol(value: Any, name: str, usual: float) -> float:
    """A drop-in's tolerance can only tighten ours, and 0 leaves it as it is."""
    return min(check_number(value, name, 0) or usual, usual)


def check_radius(radius: Any) -> float:
    is_infinite = isinstance(radius, Real) and radius == math.inf
    return math.inf if is_infinite else check_number(radius, "radius", 0)


def check_recall(recall: Any) -> float | None:
    """None stands for an exact search."""
    if recall is not None and not 0 < check_number(recall, "recall") <= 1:
        raise ValueError(f"recall must be None or in (0, 1], such as 0.95, not {recall!r}.")
    return None if recall is None or recall == 1 else float(recall)


def check_params(params: Any, name: str) -> dict[str, Any]:
    if not isinstance(params, dict | None):
        raise TypeError(f"{name} must be a dict or None, not {params!r}.")
    return dict(params or {})


def check_count(value: Any, name: str, words: Collection[str] = ()) -> Any:
    """A positive integer, or one of the words."""
    if isinstance(value, str) and value in words:
        return value
    if isinstance(value, Integral) and type(value) is not bool and int(value) >= 1:
        return int(value)
    choices = " or ".join(["a positive integer", *map(repr, words)])
    raise ValueError(f"{name} must be {choices}, not {value!r}.")


def check_word(value: Any, name: str, words: Collection[str], otherwise: str = "") -> str:
    if not isinstance(value, str) or value not in words:
        raise ValueError(f"{name} must be one of {list(words)}{otherwise}, not {value!r}.")
    return value


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, Integral | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}.")
    return int(n_jobs)


def check_random_state(random_state: Any) -> np.random.Generator:
    """A generator of our own: NumPy's global one is never used."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31, size=4)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(f"random_state={random_state!r} cannot seed a generator.") from error
