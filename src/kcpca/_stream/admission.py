"""Refuses a batch that would make every later solve fail, while it can still be left out."""

import math
from collections.abc import Callable

import numpy as np

from kcpca._checks import check_scale, largest_entry
from kcpca._engine import Engine
from kcpca._rows import Rows
from kcpca._stream.summary import Summary
from kcpca._stream.weighted import Weighted


def check_batch(batch: Weighted, summary: Summary, engine_for: Callable[[Rows], Engine]) -> None:
    """The summary includes the batch."""
    assert summary.moments is not None
    if not math.isfinite(summary.moments.weight):
        raise ValueError("sample_weight overflows.")
    if largest_entry(batch.points) > 1:
        check_scale(batch.points)
    if summary.kernel.name in ("poly", "linear", "callable"):  # the others are bounded
        few = summary.few_rows()
        engine = engine_for(few)
        if engine.kernel.name == "poly" and engine.kernel.degree % 1:
            engine.gram(batch.points, few.points)
        largest = float(np.abs(engine.diagonal(batch.points)).max())
        if largest * float(batch.weights.max()) > min(
            float(np.finfo(batch.points.dtype).max), 1e150
        ):
            raise engine.kernel.not_finite_error()
