"""What an expert would assemble from NumPy, SciPy, faiss and pynndescent in place of kcpca.

The kernel is rbf and the rows are float32. Each setting is chosen with hindsight: a race takes the
quickest one that reaches kcpca's accuracy.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
import scipy.linalg
import scipy.sparse
from benchmarks.data import Matrix
from scipy.linalg import blas
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, eigsh

Array = np.ndarray


def _float32(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def _sample(X: Array, count: int) -> Array:
    return X[np.random.default_rng(0).choice(len(X), min(len(X), count), replace=False)]


def _centres(X: Array, count: int, steps: int, starts: int = 1) -> Array:
    import faiss

    any_size = {"min_points_per_centroid": 1, "max_points_per_centroid": 10**6}
    means = faiss.Kmeans(X.shape[1], count, niter=steps, nredo=starts, seed=1, **any_size)
    means.train(X)
    return means.centroids


def _kernel_blocks(X: Array, landmarks: Array, gamma: float, height: int) -> Iterator[tuple]:
    right, bias = _float32(2 * gamma * landmarks.T), _float32(-gamma * (landmarks**2).sum(axis=1))
    for first in range(0, len(X), height):
        rows = X[first : first + height]
        K = rows @ right
        K += bias
        K -= np.float32(gamma) * np.einsum("ij,ij->i", rows, rows)[:, None]
        yield slice(first, first + height), np.exp(K, out=K)


def _project(X: Array, landmarks: Array, gamma: float, coefficients: Array) -> Array:
    out, coefficients = (
        np.empty((len(X), coefficients.shape[1]), np.float32),
        _float32(coefficients),
    )
    for rows, K in _kernel_blocks(X, landmarks, gamma, 512):
        np.matmul(K, coefficients, out=out[rows])
    return out


def _whitener(landmarks: Array, gamma: float) -> Array:
    points = landmarks.astype(float)
    norms = (points**2).sum(axis=1)
    K = np.exp(-gamma * (norms[:, None] + norms - 2 * points @ points.T))
    values, vectors = scipy.linalg.eigh(K, driver="evd")
    kept = values > 1e-6 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])


def kernel_pca(X: Array, n_components: int, gamma: float, n_landmarks: int, share: float) -> Array:
    """Nyström on k-means landmarks, with the covariance of the first `share` of shuffled rows."""
    landmarks = _centres(_sample(X, 12 * n_landmarks), n_landmarks, 4)
    whitener, fitted = _whitener(landmarks, gamma), X[: int(share * len(X))]
    squares, mean, shift = 0, 0, None
    for _, K in _kernel_blocks(fitted, landmarks, gamma, 2048):
        shift = K.mean(axis=0) if shift is None else shift
        K -= shift
        squares = squares + (K.T @ K).astype(float)
        mean = mean + np.ones(len(K), np.float32) @ K / len(fitted)
    covariance = whitener.T @ (squares - len(fitted) * np.outer(mean, mean)) @ whitener
    order = len(covariance)
    largest = max(order - n_components, 0), order - 1  # the whitener may keep too few
    axes = scipy.linalg.eigh(covariance, subset_by_index=largest)[1]
    Z = _project(X, landmarks, gamma, whitener @ axes)
    Z -= np.ones(len(Z), np.float32) @ Z / len(Z)
    return Z @ _float32(np.linalg.eigh((Z.T @ Z).astype(float))[1][:, ::-1])


def _arpack_scores(multiply: Callable[[Array], Array], like: Array, n_components: int) -> Array:
    """Of the centred matrix, in the precision of the rows."""

    def apply(vector: Array) -> Array:
        image = multiply(vector - vector.mean())
        return image - image.mean()

    operator = LinearOperator((len(like),) * 2, apply, dtype=like.dtype)
    tol, start = 1e-8 if like.itemsize == 8 else 1e-5, np.random.default_rng(0).random(len(like))
    values, vectors = eigsh(operator, n_components, which="LA", tol=tol, v0=start)
    return (vectors * np.sqrt(values))[:, ::-1]


def stored_kernel_pca(X: Array, n_components: int, gamma: float) -> Array:
    """ARPACK on one triangle of a float32 matrix, which is made by blocks."""
    X = X - X.mean(axis=0)
    K, biases = np.zeros((len(X), len(X)), np.float32), -gamma * np.einsum("ij,ij->i", X, X)
    for first in range(0, len(X), 500):
        rows = slice(first, first + 500)
        block = np.float32(2 * gamma) * X[rows] @ X[first:].T
        block += biases[first:]
        block += biases[rows, None]
        np.exp(block, out=K[rows, first:])
    return _arpack_scores(lambda v: blas.ssymv(1, K.T, v, lower=True), X, n_components)


def gauss_transform_pca(X: Array, n_components: int, gamma: float) -> Array:
    """ARPACK on products by two non-uniform Fourier transforms, each right to 1e-9."""
    import finufft

    reach = np.sqrt(np.log(1e10))  # of a Gaussian, in its widths
    periods = np.ptp(X, axis=0) * np.sqrt(gamma) + reach
    halves = np.ceil(periods * reach / np.pi).astype(int)
    angles = np.ascontiguousarray((2 * np.pi * np.sqrt(gamma) * (X - X.mean(axis=0)) / periods).T)
    spectra = [
        np.sqrt(np.pi) / period * np.exp(-((np.pi * np.arange(-half, half + 1) / period) ** 2))
        for period, half in zip(periods, halves, strict=True)
    ]
    spectrum = reduce(np.multiply.outer, spectra)
    there, back = (finufft.Plan(kind, spectrum.shape, eps=1e-9) for kind in (1, 2))
    for plan in there, back:
        plan.setpts(*angles)
    return _arpack_scores(
        lambda v: back.execute(spectrum * there.execute(v.astype(complex))).real, X, n_components
    )


def kernel_kmeans(
    X: Array, n_clusters: int, gamma: float, n_landmarks: int, n_fitted: int
) -> Array:
    """K-means of a sample's Nyström features, then one pass for the labels."""
    sample = _sample(X, n_fitted)
    landmarks = _centres(sample[: 20 * n_landmarks], n_landmarks, 4)
    whitener = _whitener(landmarks, gamma)
    centres = _centres(_project(sample, landmarks, gamma, whitener), n_clusters, 20, 3).astype(
        float
    )
    coefficients, halves = _float32(whitener @ centres.T), _float32((centres**2).sum(axis=1) / 2)
    blocks = _kernel_blocks(X, landmarks, gamma, 4096)
    return np.concatenate([(K @ coefficients - halves).argmax(axis=1) for _, K in blocks])


def neighbours(X: Array, n_neighbors: int, n_spare: int = 0) -> Array:
    """Indices, each row's own among them. Spare ones raise the recall. The first call compiles."""
    import pynndescent

    quick = {"n_trees": 4, "delta": 0.02, "n_jobs": -1, "random_state": 0}
    index = pynndescent.NNDescent(X, n_neighbors=n_neighbors + 1 + n_spare, **quick)
    return index.neighbor_graph[0][:, : n_neighbors + 1]


def graph_embedding(W: Matrix, n_components: int) -> Array:
    """ARPACK on the normalised affinity, reordered for the cache. W has no diagonal."""
    order = reverse_cuthill_mckee(scipy.sparse.csr_matrix(W), True)
    W = scipy.sparse.csr_array(W, dtype=float)[order][:, order].tocsr()
    scales = 1 / np.sqrt(W.sum(axis=1))
    values = W.data * np.repeat(scales, np.diff(W.indptr)) * scales[W.indices]
    A = scipy.sparse.csr_array(
        (values, W.indices.astype(np.int32), W.indptr.astype(np.int32)), W.shape
    )
    values, vectors = eigsh(
        A, n_components + 1, which="LA", tol=1e-8, ncv=max(40, 3 * n_components)
    )
    return (vectors[:, np.argsort(-values)[1:]] * scales[:, None])[np.argsort(order)]


def factored_embedding(W, n_components):
    """ARPACK on the inverse of the normalised Laplacian, by CHOLMOD. W has no diagonal."""
    from sksparse.cholmod import cho_factor

    scales = scipy.sparse.diags_array(1 / np.sqrt(W.sum(axis=1)))
    shifted = scipy.sparse.eye_array(W.shape[0]) * (1 + 1e-10) - scales @ W @ scales
    factor = cho_factor(shifted.tocsc(), order="amd")
    values, vectors = eigsh(
        LinearOperator(W.shape, factor.solve, dtype=float), n_components + 1, tol=1e-8
    )
    return scales @ vectors[:, np.argsort(-values)[1:]]


def anchor_clustering(
    X: Array, n_clusters: int, n_anchors: int = 1000, n_nearest: int = 5
) -> Array:
    """U-SPEC (Huang et al. 2020): join each row to its nearest anchors, and cut among anchors."""
    import faiss

    anchors = _centres(_sample(X, 10 * n_anchors), n_anchors, 10)
    squares, nearest = faiss.knn(X, anchors, n_nearest)
    squares = np.maximum(squares, 0).astype(float)
    weights = np.exp(-squares / (2 * np.sqrt(squares).mean() ** 2)) + 1e-16
    starts = np.arange(len(X) + 1) * n_nearest
    B = scipy.sparse.csr_array((weights.ravel(), nearest.ravel(), starts), (len(X), n_anchors))
    steps = scipy.sparse.diags_array(1 / B.sum(axis=1)) @ B
    W = (B.T @ steps).toarray()
    scales = 1 / np.sqrt(W.sum(axis=1) + 1e-300)
    largest = n_anchors - n_clusters, n_anchors - 1
    vectors = scipy.linalg.eigh(W * scales * scales[:, None], subset_by_index=largest)[1]
    Z = _float32(steps @ (scales[:, None] * vectors))
    Z /= np.linalg.norm(Z, axis=1, keepdims=True) + 1e-10
    centres = _centres(_sample(Z, 10_000), n_clusters, 30, 3)
    return (Z @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
