"""The geometry of each row's neighbours, and the matrices that LLE and its variants make of it."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csc_array, csr_array

from kcpca._engine import shifted, stored_values_per_row
from kcpca._neighbours import graph_of
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array, Matrix, Sparse, is_dense

PATCH_VALUES = 1 << 18  # in a block
MODIFIED_REG = 1e-3


class Patches:
    """Each row of X, and its neighbours among the rows of Y."""

    def __init__(self, X: Matrix, Y: Matrix, neighbours: Array, n_jobs: int | None) -> None:
        self.x, self.y, self.neighbours, self.n_jobs = X, Y, neighbours, n_jobs

    def map(self, function: Callable[[Array], Array]) -> Array:
        """Of the Gram matrices of the steps to the neighbours."""
        n_rows, count = self.neighbours.shape
        n_values = n_rows * count * (count + stored_values_per_row(self.y))
        return self.by_blocks(lambda rows: function(self._grams(rows)), n_values)

    def by_blocks(self, function: Callable[[slice], Array], n_values: float) -> Array:
        n_rows, n_blocks = len(self.neighbours), 1 + int(n_values) // PATCH_VALUES
        return np.concatenate(list(over_blocks(function, n_rows, n_blocks, self.n_jobs)))

    def _grams(self, rows: slice) -> Array:
        neighbours = self.neighbours[rows]
        n_rows, count = neighbours.shape
        if is_dense(self.x) and is_dense(self.y):
            steps = np.subtract(self.y[neighbours], self.x[rows, None], dtype=np.float64)
            return steps @ steps.transpose(0, 2, 1)
        owners = np.repeat(np.arange(n_rows), count)
        edges = (shifted(self.y[neighbours.ravel()]) - shifted(self.x[rows][owners])).tocoo()
        # With columns of its own for each row, one product gives all the Gram matrices.
        _, columns = np.unique(owners[edges.row] * edges.shape[1] + edges.col, return_inverse=True)
        apart = csr_array((edges.data, (edges.row, columns)), (len(owners), 1 + edges.nnz))
        products, grams = (apart @ apart.T).tocoo(), np.zeros((len(owners), count))
        grams[products.row, products.col % count] = products.data
        return grams.reshape(n_rows, count, count)


def barycentres(grams: Array, reg: float) -> Array:
    """The weights, summing to 1, that best rebuild each row from its neighbours."""
    count, traces = grams.shape[1], np.einsum("ijj->i", grams)
    grams = grams / np.where(traces > 0, traces, 1)[:, None, None]
    weights = np.linalg.solve(grams + max(reg, 1e-14) * np.eye(count), np.ones(count))
    return weights / weights.sum(axis=1, keepdims=True)


def reconstruction(patches: Patches, reg: float) -> Sparse:
    """R, which rebuilds the rows of X from those of Y."""
    weights = patches.map(lambda grams: barycentres(grams, reg))
    return graph_of(weights, patches.neighbours, patches.y.shape[0])


def standard_cost(patches: Patches, reg: float, own: Array | None = None) -> Sparse:
    """(I - R)'(I - R). If X is only some rows of Y, `own` has their indices."""
    own = np.arange(len(patches.neighbours)) if own is None else own
    weights = patches.map(lambda grams: barycentres(grams, reg))
    values = np.column_stack([np.ones(len(own)), -weights])
    misfit = graph_of(values, np.column_stack([own, patches.neighbours]), patches.y.shape[0])
    return misfit.T.tocsr() @ misfit


def tangent_cost(patches: Patches, n_components: int, is_hessian: bool, reg: float) -> Sparse:
    """What an embedding has on each patch beyond an affine function of its tangent coordinates.

    LTSA counts all of that (Zhang and Zha), and Hessian LLE its quadratic part (Donoho and Grimes).
    """
    count = patches.neighbours.shape[1]

    def penalties(grams: Array) -> Array:
        grams = grams - grams.mean(axis=1, keepdims=True)
        grams -= grams.mean(axis=2, keepdims=True)
        traces = np.einsum("ijj->i", grams)[:, None, None]
        grams -= np.where(traces > 0, traces, 1) / count  # so that the constant is no tangent
        tangents = np.linalg.eigh(grams)[1][:, :, count - n_components :]
        basis = np.concatenate([np.full((len(grams), count, 1), count**-0.5), tangents], axis=2)
        if not is_hessian:
            return np.eye(count) - basis @ basis.transpose(0, 2, 1)
        i, j = np.triu_indices(n_components)
        basis = np.concatenate([basis, tangents[:, :, i] * tangents[:, :, j]], axis=2)
        curved = np.linalg.qr(basis)[0][:, :, 1 + n_components :]
        return curved @ curved.transpose(0, 2, 1)

    cost = _add_up(patches.map(penalties), patches.neighbours)
    # A row that is nobody's neighbour would be free to go anywhere, so its own neighbours hold it.
    free = np.flatnonzero(np.bincount(patches.neighbours.ravel(), minlength=cost.shape[0]) == 0)
    if len(free):
        held = Patches(patches.x[free], patches.y, patches.neighbours[free], patches.n_jobs)
        cost = cost + standard_cost(held, reg, free)
    return cost


def modified_cost(patches: Patches, n_components: int, tol: float) -> Sparse:
    """With a weight vector for each flat direction of a patch (Zhang and Wang)."""
    n_rows, count = patches.neighbours.shape
    rank = min(count, patches.y.shape[1])

    def analyse(grams: Array) -> Array:
        values, vectors = np.linalg.eigh(grams)
        values[:, : count - rank] = 0
        weights = barycentres(grams, MODIFIED_REG)
        return np.dstack([np.maximum(values, 0), weights, vectors])

    found = patches.map(analyse)
    smallest = np.cumsum(found[:, :, 0], axis=1)
    ratios = smallest / np.maximum(smallest[:, -1:] - smallest, 1e-300 * (1 + smallest[:, -1:]))
    typical = np.median(ratios[:, count - n_components - 1]) if count > n_components else 0
    n_flat = count - rank + (ratios[:, count - rank : -1] < typical).sum(axis=1)
    is_flat = np.arange(count) < np.maximum(n_flat, 1)[:, None]

    def penalties(rows: slice) -> Array:
        used, weights = is_flat[rows], found[rows, :, 1:2]
        flat = found[rows, :, 2:] * used[:, None]
        sums = flat.sum(axis=1)
        share = np.sqrt((sums**2).sum(axis=1) / used.sum(axis=1))[:, None]
        mirror = share * used - sums  # Householder's reflection gives each vector the same sum
        lengths = np.linalg.norm(mirror, axis=1, keepdims=True)
        mirror /= np.where(lengths > tol, lengths, np.inf)
        vectors = flat - 2 * (flat @ mirror[:, :, None]) * mirror[:, None]
        vectors += weights * ((1 - share) * used)[:, None]
        misfits = np.concatenate([-1.0 * used[:, None], vectors], axis=1)
        return misfits @ misfits.transpose(0, 2, 1)

    members = np.column_stack([np.arange(n_rows), patches.neighbours])
    return _add_up(patches.by_blocks(penalties, found.size), members)


def _add_up(matrices: Array, members: Array) -> Sparse:
    """The alignment matrix: their sum, with each at the rows and columns of its members."""
    n_rows, size = members.shape
    starts = np.arange(members.size + 1)
    columns = np.repeat(members, size, axis=0).ravel()
    stacked = csr_array((matrices.ravel(), columns, starts * size), (members.size, n_rows))
    gather = csc_array((np.ones(members.size), members.ravel(), starts), (n_rows, members.size))
    return gather.tocsr() @ stacked
