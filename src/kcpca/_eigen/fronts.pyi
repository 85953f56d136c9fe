from kcpca._eigen.recurrence import CompiledGraph
from kcpca._typing import Array

def breadth_first_order(graph: CompiledGraph) -> tuple[Array, int]: ...
def hop_coordinates(graph: CompiledGraph, count: int) -> Array: ...

class Front:
    first: int
    size: int
    later: Array
    def __init__(self, first: int, size: int, later: Array) -> None: ...
    def assemble(
        self,
        matrix: CompiledGraph,
        shift: float,
        updates: list[tuple[Front, Array]],
        positions: Array,
    ) -> list[Array]: ...
    def keep(self, panel: Array) -> None: ...

def solve(fronts: list[Front], subtrees: Array, columns: Array, n_jobs: int | None) -> Array: ...
