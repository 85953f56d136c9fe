from kcpca._typing import Array

def update(
    rows: Array, mean: Array, directions: Array, variances: Array, n_seen: int, amnesia: float
) -> float: ...
