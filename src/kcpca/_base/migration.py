"""From the stored form of an earlier release to today's. It knows only stored names."""

from typing import Any

import numpy as np

KIND = "kcpca_kind"  # the key under which a record says what it is
OURS = "kcpca: "  # begins the stored name of a private attribute

Stored = dict[str, Any]

_ATTRIBUTES_1 = (
    *("blame", "centres", "directions", "expansion", "gauge", "index", "inverse", "kernel"),
    *("labeller", "landmark_weights", "matrix", "reach", "rule", "scaling", "seen", "similarity"),
    *("single", "spectrum", "squares", "units"),
)


def from_version_1(state: Stored) -> Stored:
    ours = {name: state.pop(f"_{name}") for name in _ATTRIBUTES_1 if f"_{name}" in state}
    if "single" in ours:
        ours["float32"] = ours.pop("single")
    if "seen" in ours:
        seen = ours.pop("seen")
        is_summary = seen is not None and seen[KIND] == "summary"
        seen = seen | {"chances": None, "stand_ins": None} if is_summary else seen
        kernel = seen["kernel"] if is_summary else ours["kernel"]
        ours["stream"] = {KIND: "stream", "kernel": kernel, "seen": seen}
    if inverse := ours.get("inverse"):
        ours["inverse"] = _with_expansion(
            inverse, inverse["points"], inverse["coefficients"], -inverse["mean"]
        )
    if gauge := ours.get("gauge"):
        ours["gauge"] = _with_expansion(gauge, gauge["points"], gauge["columns"], gauge["offsets"])
        state["set_aside_"] = np.empty(0, np.intp)
    if "centres" in ours:  # those rows were not kept
        state["exemplars_"] = state["exemplar_indices_"] = None
    if mds := ours.get("scaling"):
        columns = np.arange(len(mds["coefficients"]))
        ours["scaling"] = _with_expansion(mds, columns, mds["coefficients"], mds["offset"])
    if "n_neighbors" in state:
        state["recall"] = None
        if "n_features_in_" in state:  # it is fitted
            state["recall_"] = 1.0
    if index := ours.get("index"):
        ours["index"] = index | {"recall": None}
    if "search" in (similarity := ours.get("similarity", {})):
        ours["similarity"] = similarity | {"search": similarity["search"] | {"recall": None}}
    if similarity.get("weights") is not None:  # of landmarks, whose error was not measured
        state["approximation_error_"] = None
    if "labeller" in ours:
        state["n_clusters_"] = state["n_clusters"]
    matrix = ours.get("matrix")
    if isinstance(matrix, dict) and max(len(matrix["parts"][0]), *matrix["shape"]) < 2**31:
        values, *indices = matrix["parts"]  # much of scikit-learn takes only short ones
        ours["matrix"] = matrix | {"parts": (values, *(each.astype(np.int32) for each in indices))}
    if similarity.get("kernel_name"):  # chi2, which had no tile
        kernel = {"name": "chi2", "gamma": similarity["gamma"], "degree": 3.0, "coef0": 1.0}
        kernel |= {KIND: "kernel", "function": None, "row_type": "float64", "origin": None}
        kernel |= dict.fromkeys(["has_matrix_rows", "drop_constant", "drop_limit"], False)
        given = {"kernel": kernel, "points": similarity["points"], "weights": None}
        ours["similarity"] = {KIND: "kernel similarity"} | given
    return state | {OURS + name: _with_column_gammas(value) for name, value in ours.items()}


def _with_column_gammas(value: Any) -> Any:
    """In every kernel, however deep it lies."""
    if not isinstance(value, dict) or KIND not in value:
        return value
    if value[KIND] == "kernel":
        return value | {"column_gammas": None}
    return {name: _with_column_gammas(field) for name, field in value.items()}


def _with_expansion(record: Stored, points: Any, coefficients: Any, offset: Any) -> Stored:
    expansion = {"points": points, "coefficients": coefficients, "offset": offset}
    no_mean = {"mean": np.zeros(0), "mean_norm": 0.0, "rotation": None}
    return record | {"expansion": {KIND: "expansion"} | expansion | no_mean}
