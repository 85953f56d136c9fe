"""The pickled form of a model: plain values and arrays, under one version number.

No class of ours or of SciPy's is named in it, so those are free to change.
"""

from typing import Any

import numpy as np
import scipy.sparse

from kcpca._checks.narrowing import with_short_indices
from kcpca._engine import Kernel
from kcpca._graph import (
    GivenSimilarity,
    KernelSimilarity,
    Labeller,
    LandmarkMDS,
    NeighbourSimilarity,
    Spectrum,
    Weighting,
)
from kcpca._kpca import Directions, Expansion, Inverse
from kcpca._monitoring import Contributions, Gauge, Standardiser
from kcpca._neighbours import Index
from kcpca._rows import Moments
from kcpca._stream import FitSample, ScoreMoments, StandIns, Summary, Weighted
from kcpca._subsets import Centres

STATE_VERSION = 2
RECORDS: dict[str, Any] = {
    "kernel": Kernel,
    "expansion": Expansion,
    "centres": Centres,
    "inverse": Inverse,
    "index": Index,
    "weighting": Weighting,
    "neighbour similarity": NeighbourSimilarity,
    "kernel similarity": KernelSimilarity,
    "given similarity": GivenSimilarity,
    "spectrum": Spectrum,
    "labeller": Labeller,
    "scaling": LandmarkMDS,
    "moments": Moments,
    "score moments": ScoreMoments,
    "fit sample": FitSample,
    "directions": Directions,
    "stand-ins": StandIns,
    "summary": Summary,
    "weighted": Weighted,
    "blame": Contributions,
    "gauge": Gauge,
    "units": Standardiser,
}
KINDS = {record: kind for kind, record in RECORDS.items()}
KIND = "kcpca_kind"


def save(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"state_version": STATE_VERSION} | {k: _plain(v) for k, v in attributes.items()}


def load(state: dict[str, Any], estimator: str) -> dict[str, Any]:
    if state["state_version"] > STATE_VERSION:
        raise ValueError(
            f"This {estimator} was saved with state version {state['state_version']}, and this "
            f"kcpca knows only {STATE_VERSION}. Upgrade kcpca."
        )
    attributes = {k: _rebuilt(v) for k, v in state.items() if k != "state_version"}
    return _from_version_1(attributes) if state["state_version"] == 1 else attributes


def _from_version_1(attributes: dict[str, Any]) -> dict[str, Any]:
    """Records that have gained a field give it a default."""
    if isinstance(attributes.get("_gauge"), Gauge):
        attributes["set_aside_"] = np.empty(0, np.intp)
    if scipy.sparse.issparse(attributes.get("_matrix")) and "_spectrum" in attributes:
        attributes["_matrix"] = with_short_indices(attributes["_matrix"])
    return attributes


def _plain(value: Any) -> Any:
    if type(value) is scipy.sparse.csr_array:  # any other kind is a user's, and stays as it is
        return {
            KIND: "csr",
            "parts": (value.data, value.indices, value.indptr),
            "shape": value.shape,
        }
    if kind := KINDS.get(type(value)):
        return {KIND: kind} | {k: _plain(v) for k, v in value._asdict().items()}
    return [_plain(item) for item in value] if _holds(value, Weighted) else value


def _holds(value: Any, kind: type) -> bool:
    """Whether this is a list of ours, and not a user's long list of labels."""
    return type(value) is list and len(value) > 0 and isinstance(value[0], kind)


def _rebuilt(value: Any) -> Any:
    if _holds(value, dict):
        return [_rebuilt(item) for item in value]
    if isinstance(value, np.ndarray) and not value.flags.aligned:  # as pickle's buffers may be
        return value.copy()
    if not isinstance(value, dict) or KIND not in value:
        return value
    if value[KIND] == "csr":
        return scipy.sparse.csr_array(tuple(map(_rebuilt, value["parts"])), value["shape"])
    return RECORDS[value[KIND]](**{k: _rebuilt(v) for k, v in value.items() if k != KIND})
