"""Data and measures that the benchmarks, the races and the accuracy sweep share."""

import numpy as np
import scipy.sparse
from sklearn.datasets import load_sample_images, make_swiss_roll

from kcpca.pairwise import KernelOperator

PATCH_SHAPES = {2: (1, 2), 16: (4, 4), 36: (6, 6), 64: (8, 8), 256: (16, 16), 800: (25, 32)}


def patches(n_rows: int, n_columns: int, dtype: str = "float64", seed: int = 0) -> np.ndarray:
    """Real rows of any count: grey patches of scikit-learn's two photographs, shuffled."""
    photographs = np.mean(load_sample_images().images, axis=3) / 255
    windows = np.lib.stride_tricks.sliding_window_view(
        photographs.astype(dtype), PATCH_SHAPES[n_columns], axis=(1, 2)
    )
    corners = np.random.default_rng(seed).integers(windows.shape[:3], size=(n_rows, 3))
    return windows[tuple(corners.T)].reshape(n_rows, n_columns)


def roll(n_rows: int, seed: int = 0) -> np.ndarray:
    return make_swiss_roll(n_rows, noise=0.05, random_state=seed)[0]


def load_rows(path: str):
    """A .npy array, a .npz file with the rows under "X", or one with the parts of a CSR matrix."""
    stored = np.load(path)
    if isinstance(stored, np.ndarray):
        return stored.astype(float)
    if "X" in stored:
        return stored["X"].astype(float)
    parts = stored["data"].astype(float), stored["indices"], stored["indptr"]
    return scipy.sparse.csr_array(parts, shape=tuple(stored["shape"]))


def true_error(X, Z: np.ndarray, most_rows: int = 20_000, **kernel) -> float:
    """|Kc Z / diag(Z'Z) - Z| / |Z| in float64: in full, or above `most_rows`, on a fixed sample."""
    X, Z = X.astype(float), Z[:, Z.any(axis=0)].astype(float)
    if X.shape[0] <= most_rows:
        images, own = KernelOperator(X, center=True, **kernel) @ Z, Z
    else:
        some = np.random.default_rng(0).choice(len(Z), most_rows // 5, replace=False)
        images = KernelOperator(X[some], X, center=True, **kernel) @ Z
        own = Z[some] - Z[some].mean(axis=0)
    squares = (Z**2).sum(axis=0)
    return float(np.sqrt(((images / squares - own) ** 2).sum() / len(own) * len(Z) / squares.sum()))
