from kcpca._loops.cells import Cells
from kcpca._loops.select import Selector
from kcpca._typing import Array

PARTY_SIZE: int

def walk(
    cells: Cells,
    selector: Selector,
    coordinates: Array,
    rows: Array,
    route: Array,
    is_self: bool,
    is_exact: bool,
) -> tuple[int, int]: ...
