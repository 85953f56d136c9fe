"""The KCKPCA estimator."""

from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from kcpca import _checks
from kcpca._base.estimator import check_row_labels
from kcpca._engine import Engine, own_copy
from kcpca._kpca import Approximation, Directions, Target, approximate, first_columns, tuned_inverse
from kcpca._parallel.turns import reading
from kcpca._rows import Rows
from kcpca._stream import FitSample, StandIns
from kcpca._subsets import PARTITIONS, Recipe
from kcpca._typing import Array, Points, Seed
from kcpca.decomposition._components import check_target
from kcpca.decomposition._streaming import Streaming


class KCKPCA(Streaming):
    """Kernel PCA in time proportional to the rows, with a checked error.

    Kernel K-means splits a set of landmarks, each subset keeps its leading directions, and one
    small block matrix is decomposed [1]_. The result is refined against all the rows and its error
    is measured. The landmarks grow until the error is at most `tol`; an exact solver takes over
    when that is cheaper.

    Parameters
    ----------
    n_components : int or float, default=2
        How many components, or in (0, 1), the share of the variance in feature space that they
        must explain. Components that do not exist are columns of zeros.
    kernel : str or callable, default="rbf"
        "rbf", "poly", "linear", "sigmoid", "cosine", "laplacian", "precomputed", a function of
        two rows, or a kernel object of scikit-learn's. :func:`kcpca.pairwise.gram` defines them.
    gamma : float, "variance", "median" or None, default="variance"
        A rule of :func:`kcpca.pairwise.estimate_gamma`, a number, or None for ``1 / n_features``.
    gamma_scale : float, default=1.0
        Multiplies gamma. Vary this in a grid search.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=1
        Of the polynomial and sigmoid kernels.
    tol : float or None, default=1e-2
        The most that `approximation_error_` may be, from 1e-10 up (float32 rows: 1e-6). Each
        eigenvalue is then within ``5 * tol`` of the exact one, relatively. A stream may have twice
        as much. None is the paper's single solve, without refinement or growth.
    n_landmarks : int, "auto" or "all", default="auto"
        "auto" takes what `tol` needs, up to 4,096 landmarks or an exact solve with
        ``n_samples**2 * (n_features + 16) <= 1e12``. Past both it warns, or if the error is above
        0.1, refuses. A count takes at most that many and only reports the error. "all" takes
        every row: the exact solver without a limit, or with ``tol=None``, the paper's method.
    n_subsets : int or "auto", default="auto"
        The paper's M. "auto" is half the root of the number of landmarks.
    partition : str or array-like of shape (n_samples,), default="kernel-kmeans"
        How the landmarks are split: "kernel-kmeans"; "equal" or "random" sizes, of shuffled rows;
        or by one label for each row, in which case `n_subsets` is not used.
    subset_variance : float or "auto", default="auto"
        The paper's cumulative contribution, in (0, 1]: the share of its own variance that each
        subset keeps.
    center : bool, default=True
        Whether to centre in feature space. The paper does not.
    random_state : int, Generator, RandomState or None, default=None
        An integer gives the same result on every run, with any number of threads.
    n_jobs : int, default=None
        Threads. None takes all that the process is allowed.
    verbose : bool, default=False
        Whether to draw a progress bar on stderr.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components_,)
        The weighted sums of squares of the training rows' scores, largest first. With
        ``tol=None``, the eigenvalues of the block matrix.
    explained_variance_ : ndarray of shape (n_components_,)
        ``eigenvalues_ / (n_samples - 1)``. With weights, the divisor is their sum less 1, or less
        the smallest of them if that is below 1.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each component's share of the variance in feature space. The total counts any negative
        eigenvalues; where that leaves less than the components hold, the shares are NaN.
    approximation_error_ : float
        An estimate of ``|Kc Z / diag(Z'Z) - Z| / |Z|``, for the scores Z and the centred kernel
        matrix Kc. It is zero for exact kernel PCA.
    n_components_ : int
    gamma_ : float or None
        The gamma in use; None if a rule was named for a kernel without one.
    landmarks_ : ndarray or sparse array of shape (n_landmarks_, n_features)
        The points that a row is compared with: all the rows after an exact solve, though "auto"
        may take equal rows once. For a precomputed kernel, their numbers.
    n_landmarks_ : int
    subset_labels_ : ndarray of shape (n_landmarks_,)
        The subset of each landmark.
    subset_ranks_ : ndarray of shape (n_subsets,)
        The paper's P_i: how many directions each subset kept, in the order of their labels.
    n_samples_seen_ : int
        The rows with weight, in `fit` and in the batches since.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    References
    ----------
    .. [1] Deng, Chen, Chen, Wang and Lu, "Improved kernel principal component analysis based on a
       clustering algorithm", CAAI Transactions on Intelligent Systems 5(3), 2010, 221-226.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from kcpca import KCKPCA
    >>> model = KCKPCA(n_components=10, random_state=0)
    >>> model.fit_transform(load_digits().data).shape
    (1797, 10)
    >>> model.approximation_error_ <= model.tol
    True
    """

    _built_on_read = ("landmarks_",)

    def __init__(
        self,
        n_components: float = 2,
        *,
        kernel: str | Callable[..., float] = "rbf",
        gamma: float | str | None = "variance",
        gamma_scale: float = 1.0,
        degree: float = 3,
        coef0: float = 1,
        tol: float | None = 1e-2,
        n_landmarks: int | str = "auto",
        n_subsets: int | str = "auto",
        partition: str | ArrayLike = "kernel-kmeans",
        subset_variance: float | str = "auto",
        center: bool = True,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.gamma_scale = gamma_scale
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.n_landmarks = n_landmarks
        self.n_subsets = n_subsets
        self.partition = partition
        self.subset_variance = subset_variance
        self.center = center
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            A memory map is read in blocks, and a Dask array where its chunks are.
            For a precomputed kernel, the symmetric matrix of shape (n_samples, n_samples).
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as the row given twice.

        Returns
        -------
        self
        """
        with self._fitting(X, sample_weight) as (rows, engine):
            self._fit(rows, engine, keeps_scores=False)
        return self

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Find the components, and project the rows onto them.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
        """
        self._refuse_to_gather(X)
        with self._fitting(X, sample_weight) as (rows, engine):
            scores = self._fit(rows, engine, keeps_scores=rows.has_all and not rows.is_remote)
            if scores is not None:
                return first_columns(scores, self.n_components_)
            return self._project(Engine(self._kernel, self._float32, engine.n_jobs), rows.points)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Find rows that have roughly these scores.

        The first call fits a ridge regression from the landmarks' scores to the landmarks. It
        chooses its own kernel and ridge, and is better with more landmarks.

        Parameters
        ----------
        X : array-like of shape (n_new, n_components_)

        Returns
        -------
        ndarray of shape (n_new, n_features)
        """
        with reading(self) as state:
            check_is_fitted(model := self._solved(state))
            if model._kernel.name == "precomputed":
                raise ValueError(
                    "inverse_transform has no rows to go back to: the kernel is precomputed."
                )
            if (inverse := model._inverse) is None:
                landmarks = Rows(model.landmarks_, model._landmark_weights)
                engine = Engine(model._kernel, model._float32, model._n_jobs())
                inverse = state["_inverse"] = tuned_inverse(engine, model._expansion, landmarks)
        return model._inverse_transform(inverse, X)

    @property
    def landmarks_(self) -> Points:
        check_is_fitted(self)
        return self._expansion.points

    def _fit(self, rows: Rows, engine: Engine, keeps_scores: bool) -> Array | None:
        self._seen = None
        result = self._solve(rows, engine, self.random_state, keeps_scores)
        if engine.kernel.name != "precomputed":
            self._seen = self._start_of_a_stream(rows, result)
        self.n_samples_seen_ = rows.n_rows
        return result.fit.scores

    def _start_of_a_stream(self, rows: Rows, result: Approximation) -> FitSample | StandIns:
        """It holds no rows but the landmarks."""
        if result.is_exact or self.n_landmarks_ == rows.n_rows:
            weights = result.weights if result.is_exact else rows.weights()
            return FitSample(self.landmarks_, weights * rows.unit_weight)
        expansion, variances = result.directions
        directions = Directions(
            expansion._replace(points=self.landmarks_), variances / rows.total_weight
        )
        total, errors = result.fit.total_variance / rows.total_weight, result.fit.column_errors()
        return StandIns(self._kernel, directions, total, errors, result.weights, rows.moments())

    def _solve(self, rows: Rows, engine: Engine, seed: Seed, keeps_scores: bool) -> Approximation:
        target = self._check_target(rows.points.dtype, keeps_scores)
        recipe = self._check_recipe(rows)
        n_landmarks = self._check_n_landmarks()
        n_landmarks = {"auto": None, "all": rows.n_rows}.get(n_landmarks, n_landmarks)
        rng = _checks.check_random_state(seed)

        result = approximate(rows, engine, target, n_landmarks, recipe, rng)
        fit = result.fit

        fit = fit._replace(expansion=fit.expansion._replace(points=own_copy(fit.expansion.points)))
        count = target.needed(fit)  # a stream's width does not wait for its rows
        self._keep(fit, count if self._is_stream else min(count, rows.n_given), rows)
        self.subset_labels_, self.subset_ranks_ = result.subset_labels, result.subset_ranks
        self.n_landmarks_, self.approximation_error_ = len(result.subset_labels), fit.error()
        self._landmark_weights, self._inverse = result.weights, None
        return result._replace(fit=target.kept(fit))

    def _check_for_stream(self, dtype: np.dtype[Any]) -> None:
        if not isinstance(self.partition, str):
            raise ValueError("partial_fit takes no labels as partition, since more rows will come.")
        self._check_target(dtype)
        self._check_recipe(None)
        self._check_n_landmarks()

    def _check_n_landmarks(self) -> Any:
        return _checks.check_count(self.n_landmarks, "n_landmarks", ("auto", "all"))

    def _check_target(self, dtype: np.dtype[Any], keeps_scores: bool = False) -> Target:
        tol, least = self.tol, 1e-6 if dtype == np.float32 else 1e-10
        if tol is not None:
            tol = _checks.check_number(tol, f"For {dtype.type.__name__} rows, tol", least)
        return check_target(self.n_components, tol, keeps_scores)

    def _check_recipe(self, rows: Rows | None) -> Recipe:
        partition: str | Array
        if isinstance(self.partition, str) or rows is None:
            partition = _checks.check_word(self.partition, "partition", PARTITIONS, " or labels")
        else:
            partition = rows.of_kept(check_row_labels(self.partition, "partition", rows)).copy()
        n_subsets = _checks.check_count(self.n_subsets, "n_subsets", ("auto",))
        share = self.subset_variance
        if share != "auto" and not (isinstance(share, Real) and 0 < float(share) <= 1):
            raise ValueError(f"subset_variance must be 'auto' or in (0, 1], not {share!r}.")
        return Recipe(
            partition,
            None if n_subsets == "auto" else n_subsets,
            None if share == "auto" else float(share),
            _checks.check_flag(self.center, "center"),
        )
