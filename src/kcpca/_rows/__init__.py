"""Passes over the rows, each a function of one block and a merge of two results."""

from kcpca._checks import is_dask
from kcpca._rows.block import Block, Moments, add_fields
from kcpca._rows.parted import as_rows
from kcpca._rows.parts import Parts
from kcpca._rows.reading import each_part, map_rows, read, sum_rows
from kcpca._rows.rows import Rows, Sample, stack
from kcpca._rows.sampling import Draw, Drawn, Pool, Sampler

__all__ = [
    "Block",
    "Draw",
    "Drawn",
    "Moments",
    "Parts",
    "Pool",
    "Rows",
    "Sample",
    "Sampler",
    "add_fields",
    "as_rows",
    "each_part",
    "is_dask",
    "map_rows",
    "read",
    "stack",
    "sum_rows",
]
