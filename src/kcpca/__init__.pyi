from . import cluster as cluster
from . import decomposition as decomposition
from . import kernel_approximation as kernel_approximation
from . import manifold as manifold
from . import monitor as monitor
from . import neighbors as neighbors
from . import pairwise as pairwise
from . import plot as plot
from ._config import get_include as get_include
from ._config import show_config as show_config
from .cluster import KernelKMeans as KernelKMeans
from .cluster import SpectralClustering as SpectralClustering
from .decomposition import CCIPCA as CCIPCA
from .decomposition import KCKPCA as KCKPCA
from .decomposition import KernelPCA as KernelPCA
from .kernel_approximation import Nystroem as Nystroem
from .manifold import DiffusionMap as DiffusionMap
from .manifold import Isomap as Isomap
from .manifold import LocalDiscriminantEmbedding as LocalDiscriminantEmbedding
from .manifold import LocalityPreservingProjection as LocalityPreservingProjection
from .manifold import LocallyLinearEmbedding as LocallyLinearEmbedding
from .manifold import NeighborhoodPreservingEmbedding as NeighborhoodPreservingEmbedding
from .manifold import SpectralEmbedding as SpectralEmbedding
from .monitor import KernelPCAMonitor as KernelPCAMonitor
from .neighbors import KNeighborsTransformer as KNeighborsTransformer

__version__: str
__all__: list[str]

def _blank_estimator(name: str) -> object: ...
