"""Passes over the rows, each a function of one block and a merge of two results."""

from kcpca._checks import is_dask
from kcpca._rows.block import Block, Moments, add_fields
from kcpca._rows.chunked import as_dense_rows, as_rows
from kcpca._rows.chunks import Chunks
from kcpca._rows.reading import each_chunk, map_rows, open_rows, sum_rows
from kcpca._rows.rows import Rows, Sample
from kcpca._rows.sampling import Draw, Drawn, Pool, Sampler
