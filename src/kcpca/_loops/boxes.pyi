from kcpca._typing import Array

AXES: int

class Boxes:
    order: Array
    def __init__(self, places: Array) -> None: ...
