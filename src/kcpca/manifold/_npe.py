"""The NeighborhoodPreservingEmbedding estimator."""

import numpy as np
import scipy.sparse

from kcpca import _checks
from kcpca._engine import Progress
from kcpca._graph.local import Patches, standard_cost
from kcpca._neighbours import Index
from kcpca._typing import Matrix
from kcpca.manifold._projection import Projection


class NeighborhoodPreservingEmbedding(Projection):
    """The linear form of locally linear embedding (NPE; He, Cai, Yan and Zhang, 2005).

    With R the weights that rebuild each row from its neighbours, it solves
    ``X' (I - R)' (I - R) X a = lambda X' X a`` for the smallest lambda.

    Parameters
    ----------
    n_components : int, default=2
    n_neighbors : int, default=10
        At most all the other rows.
    reg : float, default=1e-3
        As for :class:`LocallyLinearEmbedding`.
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
        Scaled so that ``a' X' X a = 1``. Those beyond the rank of X are zeros.
    eigenvalues_ : ndarray of shape (n_components,)
    mean_ : ndarray of shape (n_features,)
    recall_ : float
        The share of the true neighbours that was found, as measured; 1 for an exact search.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from kcpca.manifold import NeighborhoodPreservingEmbedding
    >>> NeighborhoodPreservingEmbedding(5).fit_transform(load_digits().data).shape
    (1797, 5)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 10,
        reg: float = 1e-3,
        n_jobs: int | None = None,
        verbose: bool = False,
        recall: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.recall = recall

    def _fit(self, points: Matrix, n_jobs: int | None, progress: Progress) -> None:
        count = _checks.check_count(self.n_neighbors, "n_neighbors")
        reg = _checks.check_number(self.reg, "reg", 0)
        index, n_rows = Index(points, recall=_checks.check_recall(self.recall)), points.shape[0]
        _, neighbours, self.recall_ = index.nearest(None, min(count, n_rows - 1), n_jobs, progress)
        cost = standard_cost(Patches(points, points, neighbours, n_jobs), reg)
        self._solve(points, np.ones(n_rows), cost, scipy.sparse.eye_array(n_rows, format="csr"))
