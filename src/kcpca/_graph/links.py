"""From the eigenvectors at a graph's nodes to the places of other rows."""

from typing import NamedTuple

import numpy as np

from kcpca._graph.spectrum import Spectrum
from kcpca._typing import Array

LEAST_DEGREE = 1e-290  # below it, the affinities have lost their digits


class Links(NamedTuple):
    """How new rows hang on the graph."""

    sums: Array  # W times some columns
    nearest: Array  # the closest node
    is_node: Array  # whether the row is that node

    def places(self, spectrum: Spectrum) -> Array:
        """From the sums of `columns_of`. A row with no affinity takes the closest node's place."""
        is_node = self.is_node | (self.sums[:, -1] < LEAST_DEGREE)
        degrees = np.where(is_node, 1, self.sums[:, -1])
        embedding = spectrum.extend(self.sums[:, :-1] / degrees[:, None], degrees)
        embedding[is_node] = spectrum.vectors[self.nearest[is_node]]
        return embedding


def columns_of(spectrum: Spectrum, node_scales: Array | None = None) -> Array:
    """The vectors, and ones for the degree; times any scale that a node puts on its affinities."""
    columns = np.column_stack([spectrum.vectors, np.ones(len(spectrum.vectors))])
    return columns if node_scales is None else columns * node_scales[:, None]
