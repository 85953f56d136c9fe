from kcpca._typing import Array, Sparse

LANES: int

class CompiledGraph:
    def __init__(self, csr: Sparse) -> None: ...
    def recur(
        self,
        block: Array,
        factors: Array,
        n_jobs: int | None,
        drive: Array | None = None,
        gains: Array | None = None,
    ) -> Array: ...
