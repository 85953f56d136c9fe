from collections.abc import Callable

import numpy as np

from kcpca._engine.kernel import Kernel
from kcpca._loops.select import Selector
from kcpca._typing import Array

class KernelMatrix:
    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        Y: Array | None,
        float32: bool,
        n_jobs: int | None,
        report: Callable[[int], object] | None,
    ) -> None: ...
    @property
    def dtype(self) -> type[np.floating]: ...
    def skip_diagonal(self, first_column: int) -> KernelMatrix: ...
    def select(self, selector: Selector, first_row: int) -> None: ...
    def store(self, out: Array, is_upper_only: bool = False) -> None: ...
    def diagonal(self) -> Array: ...
    def multiply(
        self, V: Array, offset: Array | None, out: Array, factors: Array | None = None
    ) -> None: ...
    def multiply_sparse(self, columns: Array, values: Array, out: Array) -> None: ...
    def power_step(
        self, V: Array, offset: Array, gains: Array, weights: Array | None, out: Array
    ) -> tuple[Array, Array]: ...
    def assign(
        self, V: Array | None, norms: Array, margin: float, weights: Array | None, with_sums: bool
    ) -> tuple[Array, Array, Array | None]: ...
