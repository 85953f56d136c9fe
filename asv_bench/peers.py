"""The fastest other ways to get kcpca's answers."""

from collections.abc import Callable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import Pipeline, make_pipeline

JOBS = (None, -1)
MOST_FEATURE_BYTES = 5e9  # the peer holds rows x landmarks values, up to three times over


def nystroem(n_landmarks: int, n_jobs: int | None = None, **kernel) -> Nystroem:
    return Nystroem(n_components=n_landmarks, n_jobs=n_jobs, random_state=0, **kernel)


def nystroem_pca(
    n_landmarks: int, solver: str = "covariance_eigh", n_jobs: int | None = None, **kernel
) -> Pipeline:
    pca = PCA(10, svd_solver=solver, copy=False, random_state=0)
    return make_pipeline(nystroem(n_landmarks, n_jobs, **kernel), pca)


def nystroem_kmeans(n_landmarks: int, n_clusters: int, **kernel) -> Pipeline:
    kmeans = KMeans(n_clusters, copy_x=False, random_state=0)
    return make_pipeline(nystroem(n_landmarks, **kernel), kmeans)


def fewest_landmarks(is_enough: Callable[[int], bool], guess: int, n_rows: int) -> tuple[int, bool]:
    """To within a tenth, and whether that many are enough: memory may stop the search."""
    most = int(min(n_rows, MOST_FEATURE_BYTES / 8 / n_rows))
    low, high = 10, min(guess, most)
    while not is_enough(high):
        if high == most:
            return most, False
        low, high = high, min(round(1.5 * high), most)
    while high > 1.1 * low:
        middle = max(round(np.sqrt(low * high)), round(high / 1.5))
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high, True


def stored_kernel_kmeans(X: np.ndarray, labels: np.ndarray, **kernel) -> np.ndarray:
    """Kernel K-means on a stored matrix, with one product a step."""
    K, clusters = pairwise_kernels(X, metric=kernel.pop("kernel"), **kernel), np.unique(labels)
    while True:
        members = labels[:, None] == clusters
        shares = members / members.sum(axis=0)
        products = (shares.T @ K).T  # BLAS is quicker this way round
        nearest = np.argmin((shares * products).sum(axis=0) - 2 * products, axis=1)
        if np.array_equal(nearest, labels):
            return labels
        labels = nearest
