"""Embeddings that keep neighbours close."""

from kcpca.manifold._dimension import intrinsic_dimension
from kcpca.manifold._isomap import Isomap
from kcpca.manifold._lde import LocalDiscriminantEmbedding
from kcpca.manifold._locally_linear import LocallyLinearEmbedding, locally_linear_embedding
from kcpca.manifold._lpp import LocalityPreservingProjection
from kcpca.manifold._npe import NeighborhoodPreservingEmbedding
from kcpca.manifold._spectral_embedding import SpectralEmbedding, spectral_embedding

__all__ = [
    "Isomap",
    "LocalDiscriminantEmbedding",
    "LocalityPreservingProjection",
    "LocallyLinearEmbedding",
    "NeighborhoodPreservingEmbedding",
    "SpectralEmbedding",
    "intrinsic_dimension",
    "locally_linear_embedding",
    "spectral_embedding",
]
