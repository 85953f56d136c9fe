"""Refuses a batch that would make every later solve fail, while it can still be left out."""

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
    check_scale(np.array(max(1, largest_entry(batch.points))))  # later rows may be larger
    # No eigenvalue is above the sum of weight times k(x, x).
    room = min(float(np.finfo(batch.points.dtype).max), 1e150) / 1e3 / summary.moments.weight
    if room < 1:
        raise ValueError(
            f"sample_weight now adds up to {summary.moments.weight:.1g}, too much for the "
            f"eigenvalues of {batch.points.dtype} rows."
        )
    summary.kernel.check_domain(batch.points)
    if summary.kernel.is_unbounded or summary.kernel.function:
        engine = engine_for(summary.few_rows())
        if engine.kernel.is_fractional:
            parts = summary.replicas + summary.waiting
            if min(engine.kernel.coef0, *(part.points.min() for part in parts)) < 0:
                raise ValueError(
                    "With a fractional degree, partial_fit takes no negative entry or coef0: a "
                    "later row could make gamma * x.y + coef0 negative."
                )
        if np.abs(engine.diagonal(batch.points)).max() > room:
            raise engine.kernel.not_finite_error()
