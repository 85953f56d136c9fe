from collections.abc import Callable
from typing import Self

from kcpca._engine.kernel import Kernel
from kcpca._typing import Array, Sparse

class SparseRows:
    sizes: Array
    block_rows: int
    def __init__(self, kernel: Kernel, csr: Sparse) -> None: ...
    def indexed(self, block_rows: int) -> Self: ...
    def mapped(self, sums: Array) -> Array: ...

def sparse_gram(
    X: SparseRows, Y: SparseRows, first_column: int, n_jobs: int | None, result: Array
) -> Array: ...
def product_beyond(
    X: SparseRows,
    Y: SparseRows,
    x_apart: Array,
    y_apart: Array,
    V: Array,
    skips_diagonal: bool,
    n_jobs: int | None,
    report: Callable[[int], None],
) -> Array: ...
