"""The smallest solutions of L y = lambda D y, or of L y = lambda y, for any form of affinity."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, gmres

from kcpca._checks.warning import warn
from kcpca._eigen import Eigenpairs, signs, smallest_eigenpairs
from kcpca._engine import Progress
from kcpca._graph.edges import scaled_laplacian
from kcpca._typing import Array, Sparse, saved_as

LIGHT_DEGREE = 1e-8  # of the largest degree: below it, an eigenvector's entry is lost in rounding


class Affinity(Protocol):
    """A symmetric W."""

    degrees: Array

    def connected_components(self) -> Array:
        """Each node's, numbered from 0."""

    def subgraph(self, nodes: Array) -> Affinity: ...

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
        """Nyström's extension: new nodes by their own rows of the eigenproblem."""
        if self.is_normalised:
            factors = 1 - self.values
            return averages / np.where(np.abs(factors) > 1e-9, factors, np.inf)
        # The formula has a pole where the degree is the eigenvalue.
        values = np.minimum(self.values, 0.9 * degrees[:, None])
        return averages / (1 - values / np.maximum(degrees, 1e-300)[:, None])


def spectrum(
    affinity: Affinity, count: int, is_normalised: bool, tol: float, n_clusters: int = 0
) -> Spectrum:
    """The first `count` pairs, or as many as there are nodes."""
    degrees, components = affinity.degrees, affinity.connected_components()
    n_connected, is_isolated = components.max() + 1, degrees == 0
    if degrees.min() < 0:
        raise ValueError(
            f"The affinities of row {degrees.argmin()} have a negative sum. Use an affinity that "
            "is never negative, such as 'rbf'."
        )
    warn_if_disconnected(n_connected, is_isolated.sum())
    masses = np.ones(len(degrees))
    if is_normalised and not is_isolated.all():
        # An isolated row has no mass, unless it is to be a cluster.
        masses = np.where(is_isolated, degrees.mean() * (n_connected == n_clusters), degrees)

    count = min(count, len(degrees))
    values, vectors = np.zeros(count), np.zeros((len(degrees), count))
    nulls = _null_vectors(components, masses, count)
    vectors[:, : nulls.shape[1]] = nulls
    linked = np.flatnonzero(~is_isolated)
    labels = np.unique(components[linked], return_inverse=True)[1]
    n_more = min(count - nulls.shape[1], len(linked) - int(labels.max(initial=-1)) - 1)
    if n_more > 0:
        more = slice(nulls.shape[1], nulls.shape[1] + n_more)
        subgraph = affinity.subgraph(linked) if is_isolated.any() else affinity
        values[more], vectors[linked, more] = _solve(subgraph, masses[linked], labels, n_more, tol)
        if is_normalised:
            vectors[linked, more] = _mend_light_rows(subgraph, values[more], vectors[linked, more])
    return Spectrum(values, vectors * signs(vectors), is_normalised)


def clusters_by_gap(values: Array) -> int:
    """At least 2. The gaps are between roots, or on a sheet or a curve the later ones would win."""
    gaps = np.diff(np.sqrt(np.maximum(values, 0)))[1:]
    return 2 + int(gaps.argmax()) if gaps.any() else len(values) - (len(values) > 2)


def warn_if_disconnected(n_connected: int, n_isolated: int = 0) -> None:
    if n_connected > 1:
        alone = f", of which {n_isolated} are rows with no affinity at all" if n_isolated else ""
        warn(
            f"Graph is not fully connected: it has {n_connected} connected components{alone}. "
            "The first columns only tell them apart. More neighbours, a larger radius or a "
            "smaller gamma would join them.",
        )


def _null_vectors(components: Array, masses: Array, count: int) -> Array:
    """The constant, and then each component against the smaller ones, from the largest down."""
    totals = np.bincount(components, masses)
    largest = np.argsort(-totals, kind="stable")[: min(count, np.count_nonzero(totals))]
    by_component = np.zeros((len(totals), len(largest)))
    by_component[:, 0] = 1 / np.sqrt(totals.sum())
    rest = totals.copy()
    for column, component in enumerate(largest[:-1], 1):
        own, rest[component] = rest[component], 0
        others = rest.sum()
        by_component[rest > 0, column] = -np.sqrt(own / (own + others)) / np.sqrt(others)
        by_component[component, column] = np.sqrt(others / (own + others)) / np.sqrt(own)
    return by_component[components]


def _solve(affinity: Affinity, masses: Array, labels: Array, count: int, tol: float) -> Eigenpairs:
    """Past the null vectors of the connected components that the labels give."""
    known = np.zeros((len(masses), labels.max() + 1))
    known[np.arange(len(masses)), labels] = np.sqrt(masses / np.bincount(labels, masses)[labels])
    values, vectors = affinity.smallest(masses, known, count, tol)
    return Eigenpairs(values, vectors / np.sqrt(masses)[:, None])


def _mend_light_rows(affinity: Affinity, values: Array, vectors: Array) -> Array:
    """Their entries may be rounding over the root of their degree. Those are solved for again."""
    degrees = affinity.degrees
    light = np.flatnonzero(degrees < LIGHT_DEGREE * degrees.max())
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

    def connected_components(self) -> Array:
        return connected_components(self.matrix, connection="strong")[1]  # needs no transpose

    def subgraph(self, nodes: Array) -> StoredAffinity:
        return StoredAffinity(self.matrix[nodes][:, nodes], self.n_jobs, self.progress)

    def averages(self, nodes: Array, columns: Array) -> Array:
        return self.matrix[nodes] @ columns / self.degrees[nodes, None]

    def smallest(self, masses: Array, known: Array, count: int, tol: float) -> Eigenpairs:
        matrix = scaled_laplacian(self.matrix, self.degrees, masses)
        bound = 2 * float((self.degrees / masses).max())
        return smallest_eigenpairs(matrix, known, count, tol, self.n_jobs, self.progress, bound)
