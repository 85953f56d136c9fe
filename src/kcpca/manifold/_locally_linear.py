"""The LocallyLinearEmbedding estimator, and its function."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from kcpca import _checks
from kcpca._eigen import signs, smallest_eigenpairs
from kcpca._engine import Progress, own_copy
from kcpca._graph.local import Patches, modified_cost, reconstruction, standard_cost, tangent_cost
from kcpca._graph.spectrum import warn_if_disconnected
from kcpca._neighbours import ALGORITHMS, Index, graph_of
from kcpca._typing import Array, Matrix, Seed, Sparse
from kcpca.manifold._embedding import Embedding

METHODS = ("standard", "hessian", "modified", "ltsa")


class LocallyLinearEmbedding(Embedding):
    """An embedding in which each row is the same mixture of its neighbours as it was.

    A drop-in for :class:`sklearn.manifold.LocallyLinearEmbedding`.

    Parameters
    ----------
    n_neighbors : int, default=5
    n_components : int, default=2
    reg : float, default=1e-3
        The ridge on each row's weights, as a share of the trace of its neighbours' Gram matrix.
    eigen_solver : {"auto", "arpack", "dense"}, default="auto"
        Accepted for compatibility, as are `max_iter`, `hessian_tol`, `neighbors_algorithm` and
        `random_state`. The result does not depend on them.
    tol : float, default=1e-6
        About the error of an eigenvector. It can only be tightened.
    max_iter : int, default=100
    method : {"standard", "hessian", "modified", "ltsa"}, default="standard"
        "modified" takes several sets of weights for each row, and distorts less. "ltsa" aligns the
        tangent spaces; it needs more than ``n_components + 1`` neighbours. "hessian" minimises the
        curvature; it needs more than ``n_components * (n_components + 3) / 2``.
    hessian_tol : float, default=1e-4
    modified_tol : float, default=1e-12
        Below this length, the modified method leaves out a reflection.
    neighbors_algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
    random_state : int, Generator, RandomState or None, default=None
    n_jobs : int, default=None
        Threads. None takes all that the process is allowed.
    verbose : bool, default=False
        Whether to draw a progress bar on stderr.
    recall : float, default=None
        The least share of the true neighbours to find, as in :func:`kcpca.pairwise.kneighbors`.
        None is exact.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        In float64. Its columns are centred and orthonormal.
    reconstruction_error_ : float
        The sum of their eigenvalues.
    nbrs_ : sklearn.neighbors.NearestNeighbors
        Of the training rows. It is built each time that it is read.
    recall_ : float
        The share of the true neighbours that was found, as measured; 1 for an exact search.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> from kcpca.manifold import LocallyLinearEmbedding
    >>> X, _ = make_swiss_roll(1000, random_state=0)
    >>> LocallyLinearEmbedding(n_neighbors=12, method="modified").fit_transform(X).shape
    (1000, 2)
    """

    _built_on_read = ("nbrs_",)
    _saved_as: ClassVar = {"_index": "index", "_neighbours_and_reg": "rule"}

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        n_components: int = 2,
        reg: float = 1e-3,
        eigen_solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        method: str = "standard",
        hessian_tol: float = 1e-4,
        modified_tol: float = 1e-12,
        neighbors_algorithm: str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        recall: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.reg = reg
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.method = method
        self.hessian_tol = hessian_tol
        self.modified_tol = modified_tol
        self.neighbors_algorithm = neighbors_algorithm
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.recall = recall

    def _fit(self, points: Matrix, n_jobs: int | None, progress: Progress) -> None:
        tol = self._check_solver()
        self._check_counts(_checks.check_scale(points))
        self._index = Index(own_copy(points), recall=_checks.check_recall(self.recall))
        self._neighbours_and_reg = (int(self.n_neighbors), float(self.reg))
        nearest = self._index.nearest(None, self.n_neighbors, n_jobs, progress)
        n_rows, self.recall_ = points.shape[0], nearest.recall
        graph = graph_of(nearest.distances, nearest.indices, n_rows)
        warn_if_disconnected(connected_components(graph, directed=False)[0])

        cost = self._cost(Patches(points, points, nearest.indices, n_jobs))
        constant = np.full((n_rows, 1), n_rows**-0.5)
        values, vectors = smallest_eigenpairs(
            cost, constant, self.n_components, tol, n_jobs, progress
        )
        self.embedding_ = np.ascontiguousarray(vectors * signs(vectors))
        self.reconstruction_error_ = float(np.maximum(values, 0).sum())

    def _transform(self, points: Matrix, n_jobs: int | None) -> Array:
        """Places new rows as the same mixtures of their neighbours."""
        count, reg = self._neighbours_and_reg
        distances, neighbours, _ = self._index.nearest(points, count, n_jobs)
        patches = Patches(points, self._index.points, neighbours, n_jobs)
        embedding = reconstruction(patches, reg) @ self.embedding_
        return np.where(distances[:, :1] == 0, self.embedding_[neighbours[:, 0]], embedding)

    @property
    def nbrs_(self) -> Any:
        check_is_fitted(self)
        (count, _), algorithm = self._neighbours_and_reg, self.neighbors_algorithm
        return self._index.scikit_learn(self.n_jobs, n_neighbors=count, algorithm=algorithm)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _cost(self, patches: Patches) -> Sparse:
        if self.method == "standard":
            return standard_cost(patches, self.reg)
        if self.method == "modified":
            return modified_cost(patches, self.n_components, self.modified_tol)
        return tangent_cost(patches, self.n_components, self.method == "hessian", self.reg)

    def _check_solver(self) -> float:
        _checks.check_word(self.eigen_solver, "eigen_solver", ("auto", "arpack", "dense"))
        _checks.check_word(self.neighbors_algorithm, "neighbors_algorithm", ALGORITHMS)
        _checks.check_count(self.max_iter, "max_iter")
        _checks.check_random_state(self.random_state)
        for name in ("reg", "hessian_tol", "modified_tol"):
            _checks.check_number(getattr(self, name), name, 0)
        return _checks.check_tol(self.tol, "tol", 1e-6)

    def _check_counts(self, points: Matrix) -> None:
        n_rows, n_features = points.shape
        method = _checks.check_word(self.method, "method", METHODS)
        count = _checks.check_count(self.n_neighbors, "n_neighbors")
        k = _checks.check_count(self.n_components, "n_components")
        if k > n_features or k >= n_rows:
            raise ValueError(
                f"n_components={k} must be at most n_features={n_features}, "
                f"and below n_samples={n_rows}."
            )
        least = {"standard": 1, "modified": k, "ltsa": k + 2, "hessian": k * (k + 3) // 2 + 1}
        if count < least[method]:
            raise ValueError(
                f"With method={method!r} and n_components={k}, "
                f"n_neighbors must be at least {least[method]}, not {count}."
            )
        width = min(count, n_rows // count + 1 if method == "standard" else n_rows)
        work = f"Coupling {count:,} neighbours of each row"
        _checks.check_memory(40 * n_rows * min(count, n_rows) * width, work, "Lower n_neighbors.")


def locally_linear_embedding(
    X: ArrayLike,
    *,
    n_neighbors: int,
    n_components: int,
    reg: float = 1e-3,
    eigen_solver: str = "auto",
    tol: float = 1e-6,
    max_iter: int = 100,
    method: str = "standard",
    hessian_tol: float = 1e-4,
    modified_tol: float = 1e-12,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> tuple[Array, float]:
    """Embed the rows, as :func:`sklearn.manifold.locally_linear_embedding` does.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_neighbors, n_components, reg, eigen_solver, tol, max_iter, method
        As for :class:`LocallyLinearEmbedding`.
    hessian_tol, modified_tol, random_state, n_jobs
        The same.

    Returns
    -------
    embedding : ndarray of shape (n_samples, n_components)
    squared_error : float

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> from kcpca.manifold import locally_linear_embedding
    >>> X, _ = make_swiss_roll(500, random_state=0)
    >>> embedding, error = locally_linear_embedding(X, n_neighbors=10, n_components=2)
    >>> embedding.shape, error < 1e-5
    ((500, 2), True)
    """
    params = {name: value for name, value in locals().items() if name != "X"}
    model = LocallyLinearEmbedding(**params).fit(X)
    return model.embedding_, model.reconstruction_error_
