"""Kernel matrices, products with them that never hold the matrix, and exact neighbours.

Every function takes rows as arrays of any layout, nested lists, data frames or sparse matrices.
The result is float32 if all the input is, and float64 otherwise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from kcpca import _checks
from kcpca._checks.narrowing import saturated
from kcpca._engine import check_kernel
from kcpca._engine.operands import check_operands, check_out, in_own_order, product
from kcpca._neighbours import Index, check_metric
from kcpca._rows import Rows
from kcpca._rows.gamma import RULES, gamma_by_rule
from kcpca._typing import Array, Gamma

if TYPE_CHECKING:
    from kcpca._base.kernel_operator import KernelOperator

__all__ = [
    "KernelOperator",
    "blockwise",
    "estimate_gamma",
    "gram",
    "kernel_diagonal",
    "kernel_matmul",
    "kneighbors",
    "polynomial_kernel",
    "rbf_kernel",
]


def __getattr__(name: str) -> Any:
    if name == "KernelOperator":  # its base class takes a third of a second to import
        from kcpca._base.kernel_operator import KernelOperator

        return KernelOperator
    raise AttributeError(f"module 'kcpca.pairwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


@dataclass(frozen=True)
class blockwise:
    """Mark a function as one that takes two blocks of rows, to use it as a kernel.

    That is far quicker than a function of two rows. Every `kernel` and `affinity` takes the result.

    Parameters
    ----------
    function : callable
        ``function(X, Y)`` gives the matrix of shape (n_x, n_y), and is symmetric. The blocks are
        dense or sparse as the rows are. To be pickled, it must have an importable name.

    Examples
    --------
    >>> import numpy as np
    >>> from kcpca.pairwise import blockwise, gram
    >>> def intersection(X, Y):
    ...     return np.minimum(X[:, None], Y).sum(axis=2)
    >>> gram([[1.0, 2.0], [3.0, 0.0]], kernel=blockwise(intersection))
    array([[3., 1.],
           [1., 3.]])
    """

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"blockwise takes a function, not {self.function!r}.")

    def __call__(self, X: Any, Y: Any, **params: Any) -> Any:
        return self.function(X, Y, **params)


def gram(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    *,
    out: Array | None = None,
    kernel: str | Callable[..., float] = "rbf",
    gamma: Gamma = None,
    degree: float = 3,
    coef0: float = 1,
    n_jobs: int | None = None,
) -> Array:
    """Compute the kernel matrix K(X, Y).

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
    Y : array-like or sparse matrix of shape (n_y, n_features), default=None
        None stands for X, and is up to twice as fast.
    out : ndarray of shape (n_x, n_y), default=None
        Where to write. It has the result's dtype, and each of its rows is contiguous.
    kernel : str or callable, default="rbf"
        - "rbf": ``exp(-gamma |x - y|^2)``
        - "laplacian": ``exp(-gamma |x - y|_1)``
        - "matern12", "matern32", "matern52": scikit-learn's ``Matern`` with `nu` 0.5, 1.5 and 2.5,
          and ``length_scale = gamma ** -0.5``
        - "chi2": ``exp(-gamma sum (x - y)^2 / (x + y))``, for entries that are not negative
        - "tanimoto": ``x.y / (|x|^2 + |y|^2 - x.y)``, and 1 for two rows of zeros
        - "poly": ``(gamma x.y + coef0)^degree``
        - "sigmoid": ``tanh(gamma x.y + coef0)``
        - "linear": ``x.y``
        - "cosine": ``x.y / (|x| |y|)``, and 0 for a row of zeros
        - "precomputed": X is the kernel matrix itself
        - a symmetric function that takes two rows and returns a number
        - a function of two blocks of rows, wrapped in :class:`blockwise`
        - a kernel object of :mod:`sklearn.gaussian_process.kernels`, such as ``Matern()``
    gamma : float or array-like of shape (n_features,), default=None
        An array weighs each column's term of the sum by its own gamma. None stands for
        ``1 / n_features``, or for "chi2", 1. See also :func:`estimate_gamma`.
    degree : float, default=3
    coef0 : float, default=1
    n_jobs : int, default=None
        Threads. None or -1 takes all that the process is allowed; -2, all but one.
        The result has the same bits for any number.

    Returns
    -------
    ndarray of shape (n_x, n_y)

    Examples
    --------
    >>> from kcpca.pairwise import gram
    >>> gram([[0.0, 1.0], [2.0, 1.0]], kernel="poly", gamma=1, degree=2)
    array([[ 4.,  4.],
           [ 4., 36.]])
    """
    engine, x, y = check_operands(X, Y, kernel, gamma, degree, coef0, n_jobs)
    shape, dtype = (x.shape[0], y.shape[0]), np.dtype(np.float32 if engine.float32 else np.float64)
    if out is None:
        _checks.check_memory(
            shape[0] * shape[1] * dtype.itemsize,
            f"A kernel matrix of shape {shape}",
            "kernel_matmul and KernelOperator never hold it, and out= may be a memory map.",
        )
        return engine.gram(x, y)
    engine.gram(x, y, check_out(out, shape, dtype, x, y))
    return in_own_order(out)


def rbf_kernel(X: ArrayLike, Y: ArrayLike | None = None, gamma: Gamma = None) -> Array:
    """Compute ``exp(-gamma |x - y|^2)``, as scikit-learn's function of this name does.

    Parameters
    ----------
    X, Y, gamma
        As for :func:`gram`.

    Returns
    -------
    ndarray of shape (n_x, n_y)

    Examples
    --------
    >>> from kcpca.pairwise import rbf_kernel
    >>> rbf_kernel([[0.0], [1.0]], gamma=0.5).round(4)
    array([[1.    , 0.6065],
           [0.6065, 1.    ]])
    """
    return gram(X, Y, gamma=gamma)


def polynomial_kernel(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    degree: float = 3,
    gamma: Gamma = None,
    coef0: float = 1,
) -> Array:
    """Compute ``(gamma x.y + coef0)^degree``, as scikit-learn's function of this name does.

    Parameters
    ----------
    X, Y, degree, gamma, coef0
        As for :func:`gram`.

    Returns
    -------
    ndarray of shape (n_x, n_y)

    Examples
    --------
    >>> from kcpca.pairwise import polynomial_kernel
    >>> polynomial_kernel([[1.0, 1.0]], [[1.0, 1.0], [0.0, 0.0]])
    array([[8., 1.]])
    """
    return gram(X, Y, kernel="poly", gamma=gamma, degree=degree, coef0=coef0)


def kernel_matmul(
    X: ArrayLike,
    Y: ArrayLike | None,
    V: ArrayLike,
    *,
    out: Array | None = None,
    kernel: str | Callable[..., float] = "rbf",
    gamma: Gamma = None,
    degree: float = 3,
    coef0: float = 1,
    n_jobs: int | None = None,
) -> Array:
    """Compute ``K(X, Y) @ V`` without holding K.

    Parameters
    ----------
    X, Y
        As for :func:`gram`.
    V : array-like of shape (n_y,) or (n_y, n_columns)
    out, kernel, gamma, degree, coef0, n_jobs
        As for :func:`gram`.

    Returns
    -------
    ndarray of shape (n_x,) or (n_x, n_columns)

    Examples
    --------
    >>> from kcpca.pairwise import kernel_matmul
    >>> kernel_matmul([[1.0], [2.0]], None, [1.0, 10.0], kernel="linear")
    array([21., 42.])
    """
    return product(*check_operands(X, Y, kernel, gamma, degree, coef0, n_jobs), V, out)


def kernel_diagonal(
    X: ArrayLike,
    *,
    kernel: str | Callable[..., float] = "rbf",
    gamma: Gamma = None,
    degree: float = 3,
    coef0: float = 1,
    n_jobs: int | None = None,
) -> Array:
    """Compute k(x, x) for each row.

    Parameters
    ----------
    X, kernel, gamma, degree, coef0, n_jobs
        As for :func:`gram`.

    Returns
    -------
    ndarray of shape (n_x,)

    Examples
    --------
    >>> from kcpca.pairwise import kernel_diagonal
    >>> kernel_diagonal([[3.0, 4.0], [1.0, 0.0]], kernel="linear")
    array([25.,  1.])
    """
    engine, x, _ = check_operands(X, None, kernel, gamma, degree, coef0, n_jobs)
    values = engine.diagonal(x)
    if np.abs(values).max() > np.finfo(x.dtype).max:
        raise engine.kernel.not_finite_error()
    return values.astype(x.dtype, copy=False)


def kneighbors(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    *,
    n_neighbors: int,
    metric: str | Callable[..., float] = "euclidean",
    recall: float | None = None,
    n_jobs: int | None = None,
) -> tuple[Array, Array]:
    """Find the nearest rows of Y to each row of X.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
    Y : array-like or sparse matrix of shape (n_y, n_features), default=None
        None searches X, leaves each row out of its own neighbours, and is up to twice as fast.
    n_neighbors : int
    metric : str or callable, default="euclidean"
        "euclidean", or "cosine" for 1 minus the cosine. With these, rows at equal distances come
        in the order of their indices. Under "cosine", a row of zeros is at 1 from every
        row. Any other metric goes to :class:`sklearn.neighbors.NearestNeighbors`.
    recall : float, default=None
        None is exact. With 0.95, the search may be quicker, and finds at least that share of all
        the true neighbours, as measured on a sample of the rows. Its distances are still exact.
        Sparse rows and scikit-learn's metrics are always searched exactly.
    n_jobs : int, default=None
        As for :func:`gram`.

    Returns
    -------
    distances : ndarray of shape (n_x, n_neighbors)
        Nearest first.
    indices : ndarray of shape (n_x, n_neighbors)

    Examples
    --------
    >>> from kcpca.pairwise import kneighbors
    >>> distances, indices = kneighbors([[0.0], [1.0], [5.0]], n_neighbors=1)
    >>> distances.ravel(), indices.ravel()
    (array([1., 1., 4.]), array([1, 0, 1]))
    """
    x = _checks.check_points(X)
    y = x if Y is None else _checks.check_points(Y, "Y")
    if x.shape[1] != y.shape[1]:
        raise ValueError(f"X has {x.shape[1]} columns, but Y has {y.shape[1]}.")
    count = _checks.check_count(n_neighbors, "n_neighbors")
    index = Index(y, *check_metric(metric), _checks.check_recall(recall))
    distances, indices, _ = index.nearest(
        None if Y is None else x, count, _checks.check_n_jobs(n_jobs)
    )
    return saturated(distances, np.result_type(x.dtype, y.dtype)), indices


def estimate_gamma(
    X: ArrayLike,
    rule: str = "variance",
    *,
    kernel: str = "rbf",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Choose a gamma that suits the scale of the rows, as the estimators do.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    rule : {"variance", "median"}, default="variance"
        "variance" is 1 over the mean squared distance from the mean row, which is the sum of the
        columns' variances. "median" is 1 over the median squared distance between rows that
        differ; above 2,048 rows, in a fixed sample of that many. Equal rows give 1.
    kernel : str, default="rbf"
        For "laplacian" and "chi2", their own distances replace the squared ones.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 2 counts as the row given twice.

    Returns
    -------
    float

    Examples
    --------
    >>> from kcpca.pairwise import estimate_gamma
    >>> estimate_gamma([[0.0], [4.0]]), estimate_gamma([[0.0], [4.0]], "median")
    (0.25, 0.0625)
    """
    rule, checked = _checks.check_word(rule, "rule", RULES), check_kernel(kernel)
    if checked.name == "precomputed":
        raise ValueError("kernel='precomputed' has no gamma. Pass the rows themselves.")
    points = _checks.check_points(X)
    rows = Rows(points, _checks.check_weights(sample_weight, points.shape[0]), unit=None)
    return gamma_by_rule(rows, rule, checked, None)
