"""Graphs of rows: their weights, their spectra, their paths and their local geometry."""

from kcpca._graph.geodesics import connected_graph, path_lengths
from kcpca._graph.labels import LABELLERS, Labeller
from kcpca._graph.local import Patches, modified_cost, reconstruction, standard_cost, tangent_cost
from kcpca._graph.mds import LandmarkMDS, classical_scaling, minus_half_squared
from kcpca._graph.projection import RowSpace
from kcpca._graph.similarity import (
    GivenSimilarity,
    KernelSimilarity,
    NeighbourSimilarity,
    Similarity,
    as_affinity,
    fingerprints_of,
    place,
    refuse_lone_rows,
    symmetrised,
)
from kcpca._graph.spectrum import Spectrum, spectrum, warn_of_pieces
from kcpca._graph.weights import WEIGHTS, Weighting, laplacian

__all__ = [
    "LABELLERS",
    "WEIGHTS",
    "GivenSimilarity",
    "KernelSimilarity",
    "Labeller",
    "LandmarkMDS",
    "NeighbourSimilarity",
    "Patches",
    "RowSpace",
    "Similarity",
    "Spectrum",
    "Weighting",
    "as_affinity",
    "classical_scaling",
    "connected_graph",
    "fingerprints_of",
    "laplacian",
    "minus_half_squared",
    "modified_cost",
    "path_lengths",
    "place",
    "reconstruction",
    "refuse_lone_rows",
    "spectrum",
    "standard_cost",
    "symmetrised",
    "tangent_cost",
    "warn_of_pieces",
]
