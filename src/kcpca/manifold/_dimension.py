"""The intrinsic_dimension function."""

import numpy as np
from numpy.typing import ArrayLike

from kcpca import _checks
from kcpca._neighbours import Index


def intrinsic_dimension(X: ArrayLike, *, n_neighbors: int = 20, n_jobs: int | None = None) -> float:
    """Estimate how many coordinates the rows need, as a guide to ``n_components``.

    This is Levina and Bickel's maximum-likelihood estimate from Euclidean distances to neighbours,
    with one likelihood for all the rows. Noise raises it. Above ten or so, it is too low.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Equal rows count once.
    n_neighbors : int, default=20
        At least 2, and at most all the other rows. More look past noise, but also past curves.
    n_jobs : int, default=None

    Returns
    -------
    float

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> from kcpca.manifold import intrinsic_dimension
    >>> round(intrinsic_dimension(make_swiss_roll(2000, random_state=0)[0]))
    2
    """
    points, n_jobs = _checks.check_points(X), _checks.check_n_jobs(n_jobs)
    if _checks.check_count(n_neighbors, "n_neighbors") < 2:
        raise ValueError("n_neighbors must be at least 2.")
    while True:
        n_rows = points.shape[0]
        if n_rows < 3:
            raise ValueError("X must have at least 3 different rows.")
        distances, neighbours, _ = Index(points).nearest(None, min(n_neighbors, n_rows - 1), n_jobs)
        is_equal = distances <= 8 * np.finfo(points.dtype).eps * distances[:, -1:]
        kept = np.flatnonzero(~(is_equal & (neighbours < np.arange(n_rows)[:, None])).any(axis=1))
        if len(kept) == n_rows:
            break
        points = points[kept]
    mean_log = np.log(distances[:, -1:] / distances[:, :-1]).mean()
    if not mean_log > 0:
        raise ValueError("Each row's neighbours are all equally far. Raise n_neighbors.")
    return float(1 / mean_log)
