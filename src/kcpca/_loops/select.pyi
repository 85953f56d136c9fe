from kcpca._typing import Array

class Selector:
    keys: Array
    ids: Array
    counts: Array
    count: int
    def __init__(
        self,
        starts: Array,
        squared_radius: float | None,
        y_ids: Array,
        slack: Array,
        scale: float,
        error: float,
        exact_rows: tuple[Array, Array] | None,
    ) -> None: ...
    def skip_within(self, x_classes: Array, y_classes: Array) -> None: ...
    def limit(self, squares: Array) -> None: ...
    def sort(self, first: int, stop: int, n_jobs: int | None) -> None: ...
