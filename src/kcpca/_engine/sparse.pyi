from kcpca._engine.kernel import Kernel
from kcpca._typing import Array, Sparse

class SparseRows:
    def __init__(self, csr: Sparse) -> None: ...

def sparse_gram(
    kernel: Kernel, X: SparseRows, Y: SparseRows, n_jobs: int | None, result: Array
) -> Array: ...
def sparse_diagonal(kernel: Kernel, X: SparseRows) -> Array: ...
