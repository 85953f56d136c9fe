"""Names for the kinds of array that pass through the library."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = Any  # a SciPy CSR array in canonical form
Points: TypeAlias = Any  # what a kernel takes: an Array, a Sparse or a GramRows
Seed: TypeAlias = "int | np.random.Generator | np.random.RandomState | None"
