from collections.abc import Callable

from kcpca._eigen.recurrence import CompiledGraph
from kcpca._typing import Array

SOURCES_PER_SWEEP: int

def shortest_paths(
    graph: CompiledGraph,
    sources: Array,
    rows: Array,
    nodes: Array,
    out: Array,
    n_jobs: int | None,
    report: Callable[[int], None],
) -> None: ...
def extend_paths(links: CompiledGraph, lengths: Array, n_jobs: int | None) -> Array: ...
