"""The LocalityPreservingProjection estimator."""

from collections.abc import Callable

import scipy.sparse

from kcpca import _checks
from kcpca._engine import Progress
from kcpca._graph.edges import laplacian
from kcpca._neighbours import Index, check_metric
from kcpca._typing import Matrix
from kcpca.manifold._projection import Projection, check_weighting, refuse_empty


class LocalityPreservingProjection(Projection):
    """The linear form of Laplacian eigenmaps (LPP; He and Niyogi, 2003).

    It solves ``X' L X a = lambda X' D X a`` for the smallest lambda. Two rows are linked if either
    is the other's neighbour. On documents of unit length, with ``metric="cosine"`` and
    ``weight="cosine"``, it is locality preserving indexing.

    Parameters
    ----------
    n_components : int, default=2
    n_neighbors : int, default=10
        At most all the other rows.
    radius : float, default=None
        Links all the rows within this distance instead.
    weight : {"heat", "connectivity", "cosine"}, default="heat"
        Of a link: ``exp(-gamma distance^2)``, 1, or the rows' cosine if that is positive.
    gamma : float or "auto", default="auto"
        "auto" is 1 over the mean squared distance between neighbours.
    metric : str or callable, default="euclidean"
        As in :func:`kcpca.pairwise.kneighbors`.
    n_jobs : int, default=None
        Threads. None takes all that the process is allowed.
    verbose : bool, default=False
        Whether to draw a progress bar on stderr.
    recall : float, default=None
        The least share of the true neighbours to find, as in :func:`kcpca.pairwise.kneighbors`.
        None is exact.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Scaled so that ``a' X' D X a = 1``. Those beyond the rank of X are zeros.
    eigenvalues_ : ndarray of shape (n_components,)
    mean_ : ndarray of shape (n_features,)
        Weighted by the degrees.
    recall_ : float
        The share of the true neighbours that was found, as measured; 1 for an exact search.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from kcpca.manifold import LocalityPreservingProjection
    >>> LocalityPreservingProjection(5).fit_transform(load_digits().data).shape
    (1797, 5)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 10,
        radius: float | None = None,
        weight: str = "heat",
        gamma: float | str = "auto",
        metric: str | Callable[..., float] = "euclidean",
        n_jobs: int | None = None,
        verbose: bool = False,
        recall: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.weight = weight
        self.gamma = gamma
        self.metric = metric
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.recall = recall

    def _fit(self, points: Matrix, n_jobs: int | None, progress: Progress) -> None:
        weighting = check_weighting(self.weight, self.gamma)
        count = _checks.check_count(self.n_neighbors, "n_neighbors")
        radius = None if self.radius is None else _checks.check_radius(self.radius)
        if self.metric == "precomputed":
            raise ValueError("A projection needs the rows, so metric cannot be 'precomputed'.")
        index = Index(points, *check_metric(self.metric), _checks.check_recall(self.recall))
        count = min(count, points.shape[0] - 1)
        distances, self.recall_ = index.graph(None, count, radius, n_jobs, progress)
        affinity = weighting.suited_to(distances).affinities(distances, points, points)
        affinity = affinity.maximum(affinity.T)
        refuse_empty(affinity, "Lower gamma, raise radius, or use another weight.")

        degrees = affinity.sum(axis=1)
        masses = scipy.sparse.diags_array(degrees, format="csr")
        self._solve(points, degrees, laplacian(affinity), masses)
