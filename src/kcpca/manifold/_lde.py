"""The LocalDiscriminantEmbedding estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from kcpca import _checks
from kcpca._graph.edges import laplacian
from kcpca._neighbours import Index
from kcpca._typing import Array
from kcpca.manifold._projection import Projection, check_weighting, refuse_empty


class LocalDiscriminantEmbedding(Projection):
    """A projection that parts neighbours of different classes (LDE; Chen, Chang and Liu, 2005).

    It solves ``X' L_other X a = lambda X' L_same X a`` for the largest lambda. One graph links each
    row to its nearest of other classes, and one to its nearest of the same class. If the second
    matrix is singular, as with more columns than rows, it gets a ridge of a tenth of its mean
    eigenvalue.

    Parameters
    ----------
    n_components : int, default=2
    n_neighbors : int, default=5
        Of the same class; at most all the other rows of that class.
    n_other_neighbors : int, default=10
        Of other classes; at most all of those rows.
    weight, gamma
        As for :class:`LocalityPreservingProjection`. "auto" takes both graphs together.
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
        Scaled so that ``a' X' L_same X a = 1``, with any ridge. Those beyond the rank are zeros.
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
    >>> from kcpca.manifold import LocalDiscriminantEmbedding
    >>> X, digit = load_digits(return_X_y=True)
    >>> LocalDiscriminantEmbedding(9).fit_transform(X, digit).shape
    (1797, 9)
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int = 5,
        n_other_neighbors: int = 10,
        weight: str = "heat",
        gamma: float | str = "auto",
        n_jobs: int | None = None,
        verbose: bool = False,
        recall: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.n_other_neighbors = n_other_neighbors
        self.weight = weight
        self.gamma = gamma
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.recall = recall

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:  # type: ignore[override]
        """Find the projection.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The class of each row.

        Returns
        -------
        self
        """
        weighting = check_weighting(self.weight, self.gamma)
        n_same = _checks.check_count(self.n_neighbors, "n_neighbors")
        n_other = _checks.check_count(self.n_other_neighbors, "n_other_neighbors")
        with self._fitting_rows(X, _checks.check_points, y) as (points, n_jobs, progress):
            classes = _check_classes(y, self._checked_size(points).shape[0])
            index = Index(points, recall=_checks.check_recall(self.recall))
            own = index.nearest_by_class(classes, n_same, True, n_jobs, progress)
            others = index.nearest_by_class(classes, n_other, False, n_jobs, progress)
            graphs, self.recall_ = (own.distances, others.distances), min(own.recall, others.recall)
            weighting = weighting.suited_to(*graphs)
            same, other = (weighting.affinities(graph, points, points) for graph in graphs)
            refuse_empty(other, "Lower gamma, or use another weight.")
            same, other = (laplacian(affinity.maximum(affinity.T)) for affinity in (same, other))
            self._solve(points, np.ones(points.shape[0]), other, same, largest=True)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _check_classes(y: ArrayLike, n_rows: int) -> Array:
    labels = _checks.check_labels(column_or_1d(y, warn=True), "y", n_rows)
    check_classification_targets(labels)
    names, classes = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise ValueError("y must have at least 2 classes, but has only 1 class.")
    return classes
