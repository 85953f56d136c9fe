"""The pickled form of a model: plain values and arrays, under one version number.

It names no class of ours, SciPy's or scikit-learn's, so those are free to change. A record gets its
stored names from `saved_as`, and an estimator's private attributes theirs from its `_saved_as`.
"""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn import config_context

from kcpca._base.migration import KIND, OURS, from_version_1
from kcpca._typing import SAVED_FORMS

STATE_VERSION = 2
REQUESTS = OURS + "metadata requests"


def save(model: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    stored_names, state = _stored_names(model), {"state_version": STATE_VERSION}
    state |= {stored_names.get(name, name): _plain(value) for name, value in attributes.items()}
    if state.pop("_metadata_request", None) is not None:
        routing = model.get_metadata_routing()
        methods = [name for name in vars(routing) if hasattr(model, f"set_{name}_request")]
        state[REQUESTS] = _plain({name: getattr(routing, name).requests for name in methods})
    return state


def load(model: Any, state: dict[str, Any]) -> None:
    state = state.copy()
    if (version := state.pop("state_version")) > STATE_VERSION:
        raise ValueError(
            f"This {type(model).__name__} was saved with state version {version}, and this "
            f"kcpca knows only {STATE_VERSION}. Upgrade kcpca."
        )
    state = from_version_1(state) if version == 1 else state
    requests = state.pop(REQUESTS, {})
    names = {stored: name for name, stored in _stored_names(model).items()}
    model.__dict__.update({names.get(key, key): _rebuilt(value) for key, value in state.items()})
    for method, wanted in requests.items():
        with config_context(enable_metadata_routing=True):
            getattr(model, f"set_{method}_request")(**wanted)


def _stored_names(model: Any) -> dict[str, str]:
    tables = (vars(cls).get("_saved_as", {}) for cls in type(model).__mro__)
    return {name: OURS + stored for table in tables for name, stored in table.items()}


def _plain(value: Any) -> Any:
    if type(value) is scipy.sparse.csr_array:  # any other kind is a user's, and stays as it is
        parts = value.data, value.indices, value.indptr
        return {KIND: "csr", "parts": parts, "shape": value.shape}
    if type(value) in SAVED_FORMS:
        kind, names = SAVED_FORMS[type(value)]
        return {KIND: kind} | dict(zip(names, map(_plain, value), strict=True))
    is_ours = type(value) is list and value and type(value[0]) in SAVED_FORMS
    return list(map(_plain, value)) if is_ours else value


def _rebuilt(value: Any) -> Any:
    if type(value) is list and value and isinstance(value[0], dict):
        return list(map(_rebuilt, value))
    if isinstance(value, np.ndarray) and not value.flags.aligned:  # as pickle's buffers may be
        return value.copy()
    if not isinstance(value, dict) or KIND not in value:
        return value
    if value[KIND] == "csr":
        return scipy.sparse.csr_array(tuple(map(_rebuilt, value["parts"])), value["shape"])
    # The estimator's module has imported every record that it may hold.
    (record,) = (record for record, (kind, _) in SAVED_FORMS.items() if kind == value[KIND])
    return record(*(_rebuilt(value[name]) for name in SAVED_FORMS[record][1]))
