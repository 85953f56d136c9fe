"""Passes over the rows, each a function of one block and a merge of two results."""

from kcpca._rows.rows import Block, Rows, add_fields
from kcpca._rows.sampling import Draw, Sample, Sampler

__all__ = ["Block", "Draw", "Rows", "Sample", "Sampler", "add_fields"]
