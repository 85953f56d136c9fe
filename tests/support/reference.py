"""The definitions, computed densely from direct differences. Nothing here uses kcpca."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel

KERNELS = ["rbf", "poly", "linear", "sigmoid", "cosine", "laplacian"]
KERNELS += ["matern12", "matern32", "matern52", "tanimoto"]
ALL_KERNELS = [*KERNELS, "chi2"]  # which takes no negative entry


def normal(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).standard_normal((n_rows, n_columns))


def words(n_rows, n_columns, n_words, seed=0):
    """Sparse rows in which some columns are far commoner, with an empty row and two equal ones."""
    rng = np.random.default_rng(seed)
    columns = (n_columns * rng.random((n_rows, n_words)) ** 2).astype(int)
    values = rng.normal(1, 1, columns.shape) / np.sqrt(n_words)
    columns[-1], values[-1], values[n_rows // 2] = columns[0], values[0], 0
    rows = np.repeat(np.arange(n_rows), n_words)
    return csr_array((values.ravel(), (rows, columns.ravel())), (n_rows, n_columns))


def in_domain(X, kernel):
    return abs(X) if kernel == "chi2" else X


def precise_gram(X, Y, kernel="rbf", gamma=None, degree=3, coef0=1):
    """In extended precision. An array of gammas weighs the columns' terms."""
    X, Y = np.asarray(X, np.longdouble), np.asarray(Y, np.longdouble)
    gamma = (1 if kernel == "chi2" else 1 / X.shape[1]) if gamma is None else gamma

    def sums(term):
        return np.array([(gamma * term(x)).sum(axis=1) for x in X])

    if kernel == "laplacian":
        return np.exp(-sums(lambda x: np.abs(x - Y)))
    if kernel == "chi2":
        return np.exp(-sums(lambda x: (x - Y) ** 2 / np.where(x + Y, x + Y, 1)))
    if kernel == "rbf" or kernel.startswith("matern"):
        return _of_squares(kernel, sums(lambda x: (x - Y) ** 2))
    return _of_products(kernel, X, Y, gamma, degree, coef0)


def dense_gram(X, Y, kernel="rbf", gamma=None, degree=3, coef0=1):
    """In float64, for larger inputs."""
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    gamma = (1 if kernel == "chi2" else 1 / X.shape[1]) if gamma is None else gamma
    weights, factor = ({"w": gamma}, 1) if np.ndim(gamma) else ({}, gamma)
    if kernel == "chi2":
        return chi2_kernel(X * gamma, Y * gamma)
    if kernel == "laplacian":
        return np.exp(-factor * cdist(X, Y, "cityblock", **weights))
    if kernel == "rbf" or kernel.startswith("matern"):
        return _of_squares(kernel, factor * cdist(X, Y, "sqeuclidean", **weights))
    return _of_products(kernel, X, Y, gamma, degree, coef0)


def _of_squares(kernel, squares):
    if kernel == "rbf":
        return np.exp(-squares)
    r = np.sqrt(int(kernel[-2]) * squares)
    return np.exp(-r) * {"matern12": 1, "matern32": 1 + r, "matern52": 1 + r + r**2 / 3}[kernel]


def _of_products(kernel, X, Y, gamma, degree, coef0):
    if kernel in ("poly", "sigmoid"):
        inner = (gamma * X) @ Y.T + coef0
        return inner**degree if kernel == "poly" else np.tanh(inner)
    if kernel == "cosine":
        X, Y = (
            A / np.sqrt((A * A).sum(axis=1, keepdims=True) + (A == 0).all(1)[:, None])
            for A in (X, Y)
        )
    if kernel != "tanimoto":
        return X @ Y.T
    either = (X * X).sum(axis=1)[:, None] + (Y * Y).sum(axis=1) - X @ Y.T
    return np.where(either, X @ Y.T / np.where(either, either, 1), 1)


def centred(K):
    return K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean()


def eigenvalues(K, count):
    return np.linalg.eigvalsh(K)[::-1][:count]


def leading_eigenvalues(K, count):
    """Far quicker for a few of a large matrix, but it may miss a copy of a repeated one."""
    start = normal(len(K), 1)[:, 0]
    return np.sort(eigsh(K, count, which="LA", v0=start, return_eigenvectors=False))[::-1]


def dense_kpca(K, count):
    """Eigenvalues and unit eigenvectors, each with its largest entry positive."""
    values, vectors = np.linalg.eigh(centred(K))
    vectors = vectors[:, ::-1][:, :count]
    return values[::-1][:count], vectors * np.sign(vectors[np.abs(vectors).argmax(0), range(count)])


def true_error(K, Z):
    Z = Z[:, Z.any(axis=0)].astype(float)
    return np.linalg.norm(K @ Z / (Z**2).sum(axis=0) - Z) / np.linalg.norm(Z)


def sampled_error(X, Z, **kernel):
    """The true error, with R taken on 150 rows."""
    Z = Z[:, Z.any(axis=0)].astype(float)
    some = np.random.default_rng(0).choice(len(X), 150, replace=False)
    parts, Zc = np.array_split(np.arange(len(X)), 1 + len(X) // 5000), Z - Z.mean(axis=0)
    images = sum(dense_gram(X[some], X[part], **kernel) @ Zc[part] for part in parts)
    residuals = images / (Z**2).sum(axis=0) - Z[some]
    return np.sqrt(residuals.var(axis=0).sum() / (Z**2).mean(axis=0).sum())


def assert_same_but_for_signs(A, B, atol):
    np.testing.assert_allclose(A * np.sign((A * B).sum(axis=0)), B, atol=atol, rtol=0)


def paper_kpca(K, labels, share):
    """Deng et al.'s steps. Returns each P_i, the block matrix's eigenvalues, and A b."""
    columns, ranks = [], []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        values, vectors = np.linalg.eigh(K[np.ix_(members, members)])
        ranks.append(np.argmax(np.cumsum(values[::-1]) >= share * values.sum()) + 1)
        columns.append(np.zeros((len(K), ranks[-1])))
        columns[-1][members] = vectors[:, ::-1][:, : ranks[-1]]
    A = np.hstack(columns)
    values, vectors = np.linalg.eigh(A.T @ K @ A)
    return ranks, values[::-1], A @ vectors[:, ::-1]


def cluster_distances(K, labels, weights=None):
    """The paper's D(x, C)."""
    weights = np.ones(len(K)) if weights is None else weights
    distances = []
    for label in np.unique(labels):
        shares = np.where(labels == label, weights, 0) / weights[labels == label].sum()
        distances.append(K.diagonal() - 2 * K @ shares + shares @ K @ shares)
    return np.transpose(distances)


def naive_kmeans(K, labels, weights=None, max_iter=300):
    for _ in range(max_iter):
        labels, previous = cluster_distances(K, labels, weights).argmin(axis=1), labels
        if np.array_equal(labels, previous):
            break
    return labels


def unaligned(X):
    moved = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[:] = X
    return moved


def with_order_spelt_out(X):
    """As loadmat, Zarr and h5py give it: the buffer's format is "<d", and not "d"."""
    return X.view(X.dtype.newbyteorder().newbyteorder())


LAYOUTS = {
    "plain": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=-1)[::2][..., ::3],
    "reversed": lambda X: np.flip(np.flip(X).copy()),
    "unaligned": unaligned,
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "order spelt out": with_order_spelt_out,
    "read-only": lambda X: np.broadcast_to(X, X.shape),
}
