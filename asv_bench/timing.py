"""How a race is timed."""

import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Call = Callable[[], object]


class Result(NamedTuple):
    interface: str
    work: str
    ours: float
    theirs: float
    must: float  # the least that theirs / ours may be
    remark: str = ""


def race(ours: Call, *theirs: Call, turns: int = 3, calls: int = 1) -> tuple[float, float]:
    """Our best time, and the best of any of theirs."""
    times = np.empty((turns, 1 + len(theirs)))
    for turn, runner in np.ndindex(times.shape):
        time.sleep(0.2)
        start = time.perf_counter()
        for _ in range(calls):
            (ours, *theirs)[runner]()
        times[turn, runner] = (time.perf_counter() - start) / calls
    return times[:, 0].min(), times[:, 1:].min()


def peak_megabytes(call: Call) -> float:
    """NumPy's peak. The engine adds a few megabytes a thread."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"
