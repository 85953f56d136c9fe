"""The graph methods, rendered densely from their definitions. Nothing here uses kcpca."""

import numpy as np
from scipy.linalg import eigh, null_space, subspace_angles
from scipy.spatial.distance import cdist


def neighbour_mask(X, count, metric="euclidean", allowed=True):
    distances = np.where(allowed & ~np.eye(len(X), dtype=bool), cdist(X, X, metric), np.inf)
    ranks = np.argsort(np.argsort(distances, axis=1, kind="stable"), axis=1)
    return (ranks < count) & np.isfinite(distances)


def laplacian(W):
    W = W - np.diag(W.diagonal())
    return np.diag(W.sum(axis=1)) - W


def eigenmap(W, count, normalised=True):
    L = laplacian(W)
    return eigh(L, np.diag(L.diagonal()) if normalised else None, subset_by_index=(0, count - 1))


def reconstruction_weights(X, count, reg=1e-3):
    R = np.zeros((len(X), len(X)))
    for i, near in enumerate(neighbour_mask(X, count)):
        gram = (X[near] - X[i]) @ (X[near] - X[i]).T
        weights = np.linalg.solve(gram + reg * gram.trace() * np.eye(count), np.ones(count))
        R[i, near] = weights / weights.sum()
    return R


def hessian_cost(X, count):
    """Donoho and Grimes, for two components."""
    M = np.zeros((len(X), len(X)))
    for near in neighbour_mask(X, count):
        u, v = np.linalg.svd(X[near] - X[near].mean(axis=0))[0].T[:2]
        affine = np.array([np.ones(count), u, v])
        beyond = null_space(np.vstack([affine, u * u, u * v, v * v]))
        M[np.ix_(near, near)] += null_space(affine) @ null_space(affine).T - beyond @ beyond.T
    return M


def assert_same_span(A, B, angle):
    assert A.shape == B.shape
    assert subspace_angles(A, B).max() <= angle


def adaptive_weights(distances, is_edge, own_scales, other_scales):
    exponents = distances**2 / np.outer(own_scales, other_scales)
    return np.exp(-np.minimum(exponents, 4)) * is_edge


def adaptive_affinity(X, count, metric="euclidean"):
    """For `count` neighbours besides the row itself, whose affinity is 1."""
    distances, is_edge = cdist(X, X, metric), neighbour_mask(X, count, metric)
    scales = (distances * is_edge).max(axis=1)
    half = adaptive_weights(distances, is_edge, scales, scales)
    return (half + half.T) / 2 + np.eye(len(X))


def anchor_affinity(X, landmarks, count):
    distances = cdist(X, landmarks)
    own, theirs = (np.sort(cdist(rows, landmarks))[:, count - 1] for rows in (X, landmarks))
    steps = adaptive_weights(distances, distances <= own[:, None], own, theirs)
    steps /= steps.sum(axis=1, keepdims=True)
    return steps / steps.sum(axis=0) @ steps.T


def diffusion_walk(W, alpha):
    """The chances of each step, and the stationary distribution."""
    scaled = W / np.outer(W.sum(axis=1), W.sum(axis=1)) ** alpha
    return scaled / scaled.sum(axis=1, keepdims=True), scaled.sum(axis=1) / scaled.sum()


def diffusion_map(W, count, alpha, time):
    walk, stationary = diffusion_walk(W, alpha)
    values, vectors = eigh(stationary[:, None] * walk, np.diag(stationary))
    values, vectors = values[::-1][1 : count + 1], vectors[:, ::-1][:, 1 : count + 1]
    return values, vectors * values**time
