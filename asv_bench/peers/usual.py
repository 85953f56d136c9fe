"""The usual ways to get kcpca's answers: scikit-learn's parts, and a few lines of NumPy."""

from functools import partial
from typing import Self

import numpy as np
from benchmarks.data import Matrix
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import laplacian
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline, make_pipeline

JOBS = [{"n_jobs": None}, {"n_jobs": -1}]  # either may be the quicker
MOST_FEATURE_BYTES = 5e9  # Nystroem holds rows x landmarks values, up to three times over


def most_landmarks(X: Matrix) -> int:
    """That memory allows, and that Nystroem's SVD of their kernel matrix does in a minute or so."""
    return int(min(X.shape[0], MOST_FEATURE_BYTES / 8 / X.shape[0], 5000))


def nystroem_pca(
    k: int, n_landmarks: int, solver: str = "covariance_eigh", n_jobs: int | None = None, **kernel
) -> Pipeline:
    features = Nystroem(n_components=n_landmarks, n_jobs=n_jobs, random_state=0, **kernel)
    return make_pipeline(features, PCA(k, svd_solver=solver, copy=False, random_state=0))


def nystroem_kmeans(X: Matrix, k: int, n_landmarks: int, **kernel) -> np.ndarray:
    features = Nystroem(n_components=n_landmarks, random_state=0, **kernel).fit_transform(X)
    return KMeans(k, copy_x=False, random_state=0).fit_predict(features)


class StoredKernelKMeans:
    """Kernel K-means on a stored matrix, with one product a step."""

    def __init__(self, n_clusters: int, start: np.ndarray | None = None, *, kernel: str, **params):
        self.n_clusters, self.start = n_clusters, start
        self.gram = partial(pairwise_kernels, metric=kernel, filter_params=True, **params)

    def fit(self, X: Matrix) -> Self:
        K, clusters, labels = self.gram(X), np.arange(self.n_clusters), self.start
        if labels is None:  # the first rows are the seeds
            labels = np.argmin(K.diagonal()[clusters, None] - 2 * K[clusters], axis=0)
        for _ in range(300):
            members = labels[:, None] == clusters
            shares = (members / np.maximum(members.sum(axis=0), 1)).astype(K.dtype, copy=False)
            products = (shares.T @ K).T  # BLAS is quicker this way round
            norms = (shares * products).sum(axis=0)
            labels, before = np.argmin(norms - 2 * products, axis=1), labels
            if np.array_equal(labels, before):
                break
        self.rows, self.shares, self.norms, self.labels_ = X, shares, norms, labels
        return self

    def fit_predict(self, X: Matrix) -> np.ndarray:
        return self.fit(X).labels_

    def transform(self, X: Matrix) -> np.ndarray:
        """The squared distances, less k(x, x)."""
        return self.norms - 2 * (self.gram(X, self.rows) @ self.shares)

    def predict(self, X: Matrix) -> np.ndarray:
        return self.transform(X).argmin(axis=1)

    def score(self, X: Matrix) -> float:
        return -self.transform(X).min(axis=1).sum()


def faiss_neighbours(X: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    import faiss

    rows = np.ascontiguousarray(X, np.float32)
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(rows)
    squares, indices = index.search(rows, count + 1)
    return np.sqrt(np.maximum(squares[:, 1:], 0)), indices[:, 1:]


def generalised_axes(
    X: np.ndarray, A: Matrix, B: Matrix, count: int, largest: bool = False
) -> np.ndarray:
    """Of X' A X a = lambda X' B X a, for centred rows of full rank."""
    wanted = (X.shape[1] - count, X.shape[1] - 1) if largest else (0, count - 1)
    return eigh(X.T @ (A @ X), X.T @ (B @ X), subset_by_index=wanted)[1]


def heat(
    distances: np.ndarray, rows: np.ndarray, columns: np.ndarray, gamma: float, order: int
) -> csr_array:
    graph = csr_array((np.exp(-gamma * distances**2), (rows, columns)), (order, order))
    return graph.maximum(graph.T)


def lpp(X: np.ndarray, count: int) -> np.ndarray:
    distances, ids = NearestNeighbors(n_neighbors=10, n_jobs=-1).fit(X).kneighbors()
    gamma = 1 / (distances[distances > 0] ** 2).mean()
    W = heat(distances.ravel(), np.repeat(np.arange(len(X)), 10), ids.ravel(), gamma, len(X))
    D = diags_array(W.sum(axis=1))
    X = X - np.average(X, axis=0, weights=D.diagonal())
    return X @ generalised_axes(X, D - W, D, count)


def npe(X: np.ndarray, count: int) -> np.ndarray:
    ids = NearestNeighbors(n_neighbors=10, n_jobs=-1).fit(X).kneighbors(return_distance=False)
    steps = X[ids] - X[:, None]
    grams = steps @ steps.transpose(0, 2, 1)
    grams += 1e-3 * np.maximum(np.einsum("ijj->i", grams), 1e-300)[:, None, None] * np.eye(10)
    weights = np.linalg.solve(grams, np.ones(10))
    X = X - X.mean(axis=0)
    misfit = np.einsum("ij,ijk->ik", weights / weights.sum(axis=1, keepdims=True), steps)
    return X @ eigh(misfit.T @ misfit, X.T @ X, subset_by_index=(0, count - 1))[1]


def lde(X: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    same, other = [], []
    for label in np.unique(y):
        own, rest = np.flatnonzero(y == label), np.flatnonzero(y != label)
        distances, ids = NearestNeighbors(n_neighbors=5, n_jobs=-1).fit(X[own]).kneighbors()
        same.append((distances.ravel(), np.repeat(own, 5), own[ids].ravel()))
        distances, ids = NearestNeighbors(n_neighbors=10, n_jobs=-1).fit(X[rest]).kneighbors(X[own])
        other.append((distances.ravel(), np.repeat(own, 10), rest[ids].ravel()))
    edges = [[np.concatenate(part) for part in zip(*graph, strict=True)] for graph in (other, same)]
    lengths = np.concatenate([graph[0] for graph in edges])
    gamma, X = 1 / (lengths[lengths > 0] ** 2).mean(), X - X.mean(axis=0)
    laplacians = [laplacian(heat(*graph, gamma, len(X))) for graph in edges]
    return X @ generalised_axes(X, *laplacians, count, largest=True)
