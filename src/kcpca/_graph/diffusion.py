"""An affinity with the density divided out (Coifman and Lafon, 2006)."""

import copy

import numpy as np

from kcpca._eigen import Eigenpairs
from kcpca._graph.spectrum import Affinity
from kcpca._typing import Array


class ScaledAffinity:
    """S W S, for a diagonal S, under the normalised cut.

    Once it is normalised, that is the same matrix as W with the degrees (W s) / s.
    """

    def __init__(self, affinity: Affinity, scales: Array) -> None:
        self.plain, self.scales = affinity, scales
        linked = np.flatnonzero(affinity.degrees)
        self.degrees = affinity.degrees * scales
        self.degrees[linked] *= affinity.averages(linked, scales[:, None])[:, 0]
        self.equivalent = copy.copy(affinity)
        self.equivalent.degrees = self.degrees / scales**2

    def connected_components(self) -> Array:
        return self.plain.connected_components()

    def subgraph(self, nodes: Array) -> ScaledAffinity:
        return ScaledAffinity(self.plain.subgraph(nodes), self.scales[nodes])

    def averages(self, nodes: Array, columns: Array) -> Array:
        scales = self.scales[:, None]
        return self.equivalent.averages(nodes, scales * columns) / scales[nodes]

    def smallest(self, masses: Array, known: Array, count: int, tol: float) -> Eigenpairs:
        return self.equivalent.smallest(self.equivalent.degrees, known, count, tol)


def density_scales(densities: Array, alpha: float) -> Array:
    """Their power -alpha, about 1. A node with no affinity keeps its scale."""
    typical = np.median(densities[densities > 0]) if (densities > 0).any() else 1.0
    return np.where(densities > 0, densities / typical, 1) ** -alpha
