import warnings

import numpy as np

import kcpca

from .common import lost_neighbours
from .data import patches, roll

GRAPH = {"affinity": "nearest_neighbors", "n_neighbors": 15}
ADAPTIVE = {"affinity": "adaptive"}
RBF = {"affinity": "rbf", "gamma": "variance"}
CASES = {
    "clustering, rbf": (kcpca.SpectralClustering(10, **RBF), (10_000, 64)),
    "clustering, graph": (kcpca.SpectralClustering(10, **GRAPH), (30_000, 16)),
    "clustering, landmarks": (kcpca.SpectralClustering(10, n_landmarks=1000, **RBF), (10**6, 16)),
    "clustering, adaptive landmarks": (
        kcpca.SpectralClustering(10, n_landmarks=1000, **ADAPTIVE),
        (10**6, 16),
    ),
    "clustering, recall": (kcpca.SpectralClustering(10, recall=0.9, **ADAPTIVE), (100_000, 64)),
    "diffusion map": (kcpca.DiffusionMap(10), (30_000, 16)),
    "eigenmap, rbf": (kcpca.SpectralEmbedding(10, **RBF), (10_000, 64)),
    "eigenmap, roll": (kcpca.SpectralEmbedding(10, **GRAPH), 100_000),
    "isomap": (kcpca.Isomap(n_neighbors=12), 10_000),
    "isomap, landmarks": (kcpca.Isomap(n_neighbors=10, n_landmarks=500), 200_000),
    "lle": (kcpca.LocallyLinearEmbedding(n_neighbors=12), 100_000),
    "ltsa": (kcpca.LocallyLinearEmbedding(n_neighbors=12, method="ltsa"), 10_000),
    "lpp": (kcpca.LocalityPreservingProjection(10), (30_000, 64)),
    "npe": (kcpca.NeighborhoodPreservingEmbedding(10), (30_000, 64)),
    "lde": (kcpca.LocalDiscriminantEmbedding(10), (30_000, 64)),
    "ccipca": (kcpca.CCIPCA(10), (50_000, 256)),
}


class Fit:
    params = (list(CASES),)
    param_names = ("case",)
    timeout = 300

    def setup(self, case):
        warnings.filterwarnings("ignore", ".*not fully connected")
        self.model, shape = CASES[case]
        self.X = roll(shape) if isinstance(shape, int) else patches(*shape)
        self.y = np.digitize(self.X[:, 0], np.quantile(self.X[:, 0], [0.2, 0.4, 0.6, 0.8]))

    def time_fit(self, _):
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, _):
        self.model.fit(self.X, self.y)

    def track_lost_neighbours(self, _):
        model = self.model.fit(self.X, self.y)
        Z = model.embedding_ if hasattr(model, "embedding_") else model.transform(self.X)
        return lost_neighbours(self.X, Z)
