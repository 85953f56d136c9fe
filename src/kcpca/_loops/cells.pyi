from typing import Any

from kcpca._loops.select import Selector
from kcpca._typing import Array

PARTY_SIZE: int

class Cells:
    def __init__(self, centres: Array, members: Array, starts: Array) -> None: ...
    def pack(self, coordinates: Array, first: int, stop: int) -> None: ...
    def walk(
        self,
        selector: Selector,
        coordinates: Array,
        rows: Array,
        route: Array,
        effort: Any,
        is_self: bool,
        is_repeat: bool,
    ) -> tuple[int, int]: ...
