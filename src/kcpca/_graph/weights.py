"""From distances between neighbours to affinities."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from kcpca._engine import Kernel, features, sparse_features
from kcpca._typing import Array, Points, Sparse, is_dense, saved_as

WEIGHTS = ("connectivity", "heat", "cosine")


@saved_as("weighting", "name gamma")
class Weighting(NamedTuple):
    name: str
    gamma: float | None = None  # of the heat; None until it is chosen from the distances

    def suited_to(self, *graphs: Sparse) -> "Weighting":
        """The automatic gamma is 1 over the mean squared distance to neighbours that differ."""
        if self.name != "heat" or self.gamma is not None:
            return self
        squares = np.concatenate([graph.data[graph.data > 0] for graph in graphs]) ** 2
        return self._replace(gamma=float(1 / squares.mean()) if len(squares) else 1.0)

    def affinities(self, distances: Sparse, X: Points, Y: Points) -> Sparse:
        """For the edges from rows of X to rows of Y."""
        if self.name == "heat":
            assert self.gamma is not None
            values = np.exp(-self.gamma * distances.data**2)
        elif self.name == "cosine":
            values = np.maximum(_cosines(distances, X, Y), 0)
        else:
            values = np.ones(distances.nnz)
        return with_values(distances, values)


def with_values(graph: Sparse, values: Array) -> Sparse:
    return scipy.sparse.csr_array((values, graph.indices.copy(), graph.indptr.copy()), graph.shape)


def row_numbers(graph: Sparse) -> Array:
    """Of each edge."""
    return np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))


def places_of_least(values: Array, starts: Array) -> Array:
    """Where each run of the values first has its least. `starts` is as a CSR matrix's indptr."""
    least = np.minimum.reduceat(values, starts[:-1])
    places = np.flatnonzero(values == np.repeat(least, np.diff(starts)))
    return places[np.searchsorted(places, starts[:-1])]


def without_diagonal(graph: Sparse) -> Sparse:
    graph = with_values(graph, np.where(row_numbers(graph) == graph.indices, 0.0, graph.data))
    graph.eliminate_zeros()
    return graph


def laplacian(affinity: Sparse) -> Sparse:
    return scipy.sparse.diags_array(affinity.sum(axis=1), format="csr") - affinity


def _cosines(edges: Sparse, X: Points, Y: Points) -> Array:
    are_dense = is_dense(X) and is_dense(Y)
    unit_rows = features if are_dense else sparse_features
    x = unit_rows(Kernel("cosine"), X)
    y = x if Y is X else unit_rows(Kernel("cosine"), Y)
    rows, cosines = row_numbers(edges), np.empty(edges.nnz)
    step = 1 + int(2e6 * y.shape[0] / (1 + y.size))
    for first in range(0, edges.nnz, step):
        some = slice(first, first + step)
        cosines[some] = (x[rows[some]] * y[edges.indices[some]]).sum(axis=1)
    return cosines
