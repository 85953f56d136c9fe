from kcpca._loops.select import Selector
from kcpca._typing import Array

class Cells:
    def __init__(self, centres: Array, members: Array, starts: Array) -> None: ...
    def pack(self, coordinates: Array, first: int, stop: int) -> None: ...
    def host(
        self,
        selector: Selector,
        coordinates: Array,
        visitors: Array,
        cells: Array,
        locks: Array,
        is_self: bool,
    ) -> None: ...
