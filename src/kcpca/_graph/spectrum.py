"""The smallest solutions of L y = lambda D y, or of L y = lambda y, for any form of affinity."""

from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, gmres

from kcpca._checks.warning import warn
from kcpca._eigen import Eigenpairs, signs, smallest_eigenpairs
from kcpca._engine import Progress
from kcpca._graph.weights import row_numbers, with_values
from kcpca._typing import Array, Sparse, saved_as

LIGHT = 1e-8  # of the largest degree: below it, an eigenvector's entry is lost in rounding


class Affinity(Protocol):
    """A symmetric W."""

    degrees: Array

    def pieces(self) -> Array:
        """Each node's, numbered from 0."""

    def among(self, nodes: Array) -> "Affinity": ...

    def averages(self, nodes: Array, columns: Array) -> Array:
        """The rows of D^-1 W columns at some nodes."""

    def smallest(self, masses: Array, known: Array, count: int, tol: float) -> Eigenpairs:
        """Of M^-1/2 L M^-1/2, for the masses M, apart from the known null vectors."""


@saved_as("spectrum", "values vectors is_normalised")
class Spectrum(NamedTuple):
    values: Array
    vectors: Array  # the first is constant
    is_normalised: bool

    def extend(self, averages: Array, degrees: Array) -> Array:
        """New nodes, by their own rows of the eigenproblem, from their neighbours' average."""
        if self.is_normalised:
            factors = 1 - self.values
            return averages / np.where(np.abs(factors) > 1e-9, factors, np.inf)
        # The formula has a pole where the degree is the eigenvalue.
        shares = (
            np.minimum(self.values, 0.9 * degrees[:, None]) / np.maximum(degrees, 1e-300)[:, None]
        )
        return averages / (1 - shares)


def spectrum(
    affinity: Affinity, count: int, is_normalised: bool, tol: float, n_clusters: int = 0
) -> Spectrum:
    """The first `count` pairs, or as many as there are nodes."""
    degrees, pieces = affinity.degrees, affinity.pieces()
    n_pieces, is_alone = pieces.max() + 1, degrees == 0
    if degrees.min() < 0:
        raise ValueError(
            f"The affinities of row {degrees.argmin()} have a negative sum. Use an affinity that "
            "is never negative, such as 'rbf'."
        )
    warn_of_pieces(n_pieces, is_alone.sum())
    masses = np.ones(len(degrees))
    if is_normalised and not is_alone.all():  # a lone row has no mass, unless it is to be a cluster
        masses = np.where(is_alone, degrees.mean() * (n_pieces == n_clusters), degrees)

    count = min(count, len(degrees))
    values, vectors = np.zeros(count), np.zeros((len(degrees), count))
    nulls = _null_vectors(pieces, masses, count)
    vectors[:, : nulls.shape[1]] = nulls
    linked = np.flatnonzero(~is_alone)
    labels = np.unique(pieces[linked], return_inverse=True)[1]
    n_more = min(count - nulls.shape[1], len(linked) - labels.max(initial=-1) - 1)
    if n_more > 0:
        more = slice(nulls.shape[1], nulls.shape[1] + n_more)
        part = affinity.among(linked) if is_alone.any() else affinity
        values[more], vectors[linked, more] = _solve(part, masses[linked], labels, n_more, tol)
        if is_normalised:
            vectors[linked, more] = _mend_light_rows(part, values[more], vectors[linked, more])
    return Spectrum(values, vectors * signs(vectors), is_normalised)


def warn_of_pieces(n_pieces: int, n_alone: int = 0) -> None:
    if n_pieces > 1:
        alone = f", of which {n_alone} are rows with no affinity at all" if n_alone else ""
        warn(
            f"Graph is not fully connected: it has {n_pieces} pieces{alone}. The first "
            "components only tell them apart. More neighbours, a larger radius or a smaller gamma "
            "would join them.",
        )


def _null_vectors(pieces: Array, masses: Array, count: int) -> Array:
    """The constant, and then each piece against the smaller ones, from the largest down."""
    totals = np.bincount(pieces, masses)
    largest = np.argsort(-totals, kind="stable")[: min(count, np.count_nonzero(totals))]
    by_piece = np.zeros((len(totals), len(largest)))
    by_piece[:, 0] = 1 / np.sqrt(totals.sum())
    rest = totals.copy()
    for column, piece in enumerate(largest[:-1], 1):
        own, rest[piece] = rest[piece], 0
        others = rest.sum()
        by_piece[rest > 0, column] = -np.sqrt(own / (own + others)) / np.sqrt(others)
        by_piece[piece, column] = np.sqrt(others / (own + others)) / np.sqrt(own)
    return by_piece[pieces]


def _solve(affinity: Affinity, masses: Array, pieces: Array, count: int, tol: float) -> Eigenpairs:
    known = np.zeros((len(masses), pieces.max() + 1))
    known[np.arange(len(masses)), pieces] = np.sqrt(masses / np.bincount(pieces, masses)[pieces])
    values, vectors = affinity.smallest(masses, known, count, tol)
    return Eigenpairs(values, vectors / np.sqrt(masses)[:, None])


def _mend_light_rows(affinity: Affinity, values: Array, vectors: Array) -> Array:
    """Their entries may be rounding over the root of their degree. Those are solved for again."""
    degrees = affinity.degrees
    light = np.flatnonzero(degrees < LIGHT * degrees.max())
    if not len(light):
        return vectors
    is_sure = np.abs(vectors) * np.sqrt(degrees[:, None]) > 1e-5
    sizes = np.abs(vectors * is_sure).max(axis=0)
    misfits = np.abs(affinity.averages(light, vectors) - (1 - values) * vectors[light])
    for column, value, is_lost in zip(vectors.T, values, (misfits > 1e-5 * sizes).T, strict=True):
        if is_lost.any():
            _solve_for(affinity, light[is_lost], column, value)
    return vectors


def _solve_for(affinity: Affinity, nodes: Array, vector: Array, value: float) -> None:
    """Sets the vector at the nodes, by their rows of the eigenproblem."""

    def apply(entries: Array) -> Array:
        alone = np.zeros((len(vector), 1))
        alone[nodes, 0] = entries
        return (1 - value) * entries - affinity.averages(nodes, alone)[:, 0]

    vector[nodes] = 0
    if abs(1 - value) > 1e-9:
        system = LinearOperator((len(nodes),) * 2, apply, dtype=float)
        pull = affinity.averages(nodes, vector[:, None])[:, 0]
        vector[nodes] = gmres(system, pull, rtol=1e-9, restart=200, maxiter=3)[0]


class StoredAffinity:
    """W as a sparse matrix without negative entries."""

    def __init__(self, matrix: Sparse, n_jobs: int | None, progress: Progress) -> None:
        self.matrix, self.n_jobs, self.progress = matrix, n_jobs, progress
        self.degrees = matrix.sum(axis=1)

    def pieces(self) -> Array:
        return connected_components(self.matrix, connection="strong")[1]  # which needs no transpose

    def among(self, nodes: Array) -> "StoredAffinity":
        return StoredAffinity(self.matrix[nodes][:, nodes], self.n_jobs, self.progress)

    def averages(self, nodes: Array, columns: Array) -> Array:
        return self.matrix[nodes] @ columns / self.degrees[nodes, None]

    def smallest(self, masses: Array, known: Array, count: int, tol: float) -> Eigenpairs:
        matrix = scaled_laplacian(self.matrix, self.degrees, masses)
        bound = 2 * float((self.degrees / masses).max())
        return smallest_eigenpairs(matrix, known, count, tol, self.n_jobs, self.progress, bound)


def scaled_laplacian(affinity: Sparse, degrees: Array, masses: Array) -> Sparse:
    scales = 1 / np.sqrt(masses)
    scaled = affinity.data * scales[row_numbers(affinity)] * scales[affinity.indices]
    return scipy.sparse.diags_array(degrees / masses, format="csr") - with_values(affinity, scaled)
