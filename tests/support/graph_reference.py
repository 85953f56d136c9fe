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
