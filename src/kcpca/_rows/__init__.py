"""Passes over the rows, each a function of one block and a merge of two results."""

from kcpca._rows.rows import Block, Rows, Sample, add_fields
from kcpca._rows.sampling import Draw, Pool, Sampler

__all__ = ["Block", "Draw", "Pool", "Rows", "Sample", "Sampler", "add_fields"]
