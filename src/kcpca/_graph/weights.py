"""From distances between neighbours to affinities."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Kernel, features, row_blocks, sparse_features
from kcpca._graph.edges import row_indices, with_values
from kcpca._typing import Array, Matrix, Sparse, is_dense, saved_as

WEIGHTS = ("connectivity", "heat", "cosine")
LARGEST_EXPONENT = 4  # of an adaptive weight, or a few far rows would be a cluster


@saved_as("weighting", "name gamma")
class Weighting(NamedTuple):
    name: str
    gamma: float | None = None  # of the heat; None until it is chosen from the distances

    def suited_to(self, *graphs: Sparse) -> Weighting:
        """The automatic gamma is 1 over the mean squared distance to neighbours that differ."""
        if self.name != "heat" or self.gamma is not None:
            return self
        squares = np.concatenate([graph.data[graph.data > 0] for graph in graphs]) ** 2
        return self._replace(gamma=float(1 / squares.mean()) if len(squares) else 1.0)

    def affinities(self, distances: Sparse, X: Matrix, Y: Matrix) -> Sparse:
        """For the edges from rows of X to rows of Y."""
        if self.name == "heat":
            assert self.gamma is not None
            values = np.exp(-self.gamma * distances.data**2)
        elif self.name == "cosine":
            values = np.maximum(_cosines(distances, X, Y), 0)
        else:
            values = np.ones(distances.nnz)
        return with_values(distances, values)


@saved_as("adaptive weighting", "scales")
class AdaptiveWeighting(NamedTuple):
    """exp(-distance^2 / (s s')), where s is a row's distance to its farthest neighbour.

    That is the local scaling of Zelnik-Manor and Perona (2004).
    """

    scales: Array | None = None  # of the rows that are linked to

    def suited_to(self, graph: Sparse) -> AdaptiveWeighting:
        return AdaptiveWeighting(_longest_edges(graph))

    def affinities(self, distances: Sparse, X: Matrix, Y: Matrix) -> Sparse:
        assert self.scales is not None
        lengths, own = distances.data, _longest_edges(distances)
        with np.errstate(over="ignore"):
            exponents = lengths / np.repeat(np.maximum(own, 1e-300), np.diff(distances.indptr))
            exponents *= lengths
            exponents /= np.maximum(self.scales, 1e-300)[distances.indices]
        return with_values(distances, np.exp(-np.minimum(exponents, LARGEST_EXPONENT)))


def _longest_edges(graph: Sparse) -> Array:
    longest = np.maximum.reduceat(np.append(graph.data, 0), graph.indptr[:-1])
    return longest * (np.diff(graph.indptr) > 0)


def _cosines(edges: Sparse, X: Matrix, Y: Matrix) -> Array:
    unit_rows = features if is_dense(X) and is_dense(Y) else sparse_features
    x = unit_rows(Kernel("cosine"), X)
    y = x if Y is X else unit_rows(Kernel("cosine"), Y)
    rows, cosines = row_indices(edges), np.empty(edges.nnz)
    for block in row_blocks(edges.nnz, 1 + 2e6 * y.shape[0] / (1 + y.size)):
        cosines[block] = (x[rows[block]] * y[edges.indices[block]]).sum(axis=1)
    return cosines
