"""The KernelPCA estimator."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from kcpca import _checks, _kpca
from kcpca._engine import Engine, Kernel, costs, own_copy
from kcpca._kpca import ALL, Inverse, Target, first_columns
from kcpca._rows import Rows
from kcpca._rows.conditioning import condition
from kcpca._typing import Array, Gamma, GramRows, Points, Seed
from kcpca.decomposition._components import KernelComponents, check_target

SOLVERS = ("auto", "dense", "arpack", "randomized")


class KernelPCA(KernelComponents):
    """Exact kernel PCA, in memory proportional to the rows.

    A drop-in for :class:`sklearn.decomposition.KernelPCA`. It chooses its own solver: plain PCA
    for the linear and cosine kernels; a stored matrix for few rows or many components; and
    otherwise block Krylov, which computes kernel values as it needs them. The time grows with the
    square of the rows. :class:`KCKPCA` takes linear time, at a checked error.

    Parameters
    ----------
    n_components : int, float or None, default=None
        How many components, or in (0, 1), the share of the variance in feature space that they
        must explain. None takes all that have a positive eigenvalue, which unless the kernel is
        linear or cosine needs memory for five N x N matrices.
    kernel : str or callable, default="linear"
        Any kernel of :func:`kcpca.pairwise.gram`: a name such as "rbf", or a callable.
    gamma : float, array-like, "variance", "median" or None, default=None
        As for :func:`kcpca.pairwise.gram`, or a rule of :func:`kcpca.pairwise.estimate_gamma`.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=1
        Of the polynomial and sigmoid kernels.
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel.
    alpha : float, default=1.0
        The ridge of the regression that :meth:`inverse_transform` uses.
    fit_inverse_transform : bool, default=False
        Whether to fit that regression. A precomputed kernel has no rows to go back to.
    eigen_solver : {"auto", "dense", "arpack", "randomized"}, default="auto"
        Accepted for compatibility. Each gives the same, exact result.
    tol : float, default=0
        A bound on each eigenvector's residual, relative to its eigenvalue. It can only tighten
        the usual 1e-7 (float32 rows: 1e-5), and 0 leaves that as it is.
    max_iter : int, default=None
        Accepted for compatibility: the solver runs until it converges.
    iterated_power : int or "auto", default="auto"
        Accepted for compatibility.
    remove_zero_eig : bool, default=False
        Whether to leave out components that do not exist, instead of giving columns of zeros.
    random_state : int, Generator, RandomState or None, default=None
        Seeds the solver's start, which matters only within a repeated eigenvalue. None is a
        fixed seed, so every run gives the same result.
    copy_X : bool, default=True
        Whether `X_fit_` is a copy. If it is not, changing X may change the model.
    n_jobs : int, default=None
        Threads. None takes all that the process is allowed.
    gamma_scale : float, default=1.0
        Multiplies gamma. With a named gamma, vary this in a grid search.
    verbose : bool, default=False
        Whether to draw a progress bar on stderr.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components_,)
        Of the centred kernel matrix, largest first: the weighted sums of squares of the scores.
    eigenvectors_ : ndarray of shape (n_samples, n_components_)
        The training rows' scores over the roots of the eigenvalues, or zeros where those are zero.
        Each column's largest entry, among the rows that have weight, is positive.
    explained_variance_ : ndarray of shape (n_components_,)
        ``eigenvalues_ / (n_samples - 1)``. With weights, the divisor is their sum less 1, or less
        the smallest of them if that is below 1.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each component's share of the variance in feature space. The total counts any negative
        eigenvalues; where that leaves less than the components hold, the shares are NaN.
    n_components_ : int
    gamma_ : float, ndarray or None
        The gamma in use; None if a rule was named for a kernel without one.
    X_fit_ : ndarray or sparse array of shape (n_samples, n_features)
    X_transformed_fit_ : ndarray of shape (n_samples, n_components_)
        The training rows' scores. Only with `fit_inverse_transform`, as are the next two.
    dual_coef_ : ndarray of shape (n_samples, n_features)
    intercept_ : ndarray of shape (n_features,)
        The mean row. Scores go back to ``K(scores, X_transformed_fit_) @ dual_coef_ + intercept_``.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from kcpca.decomposition import KernelPCA
    >>> model = KernelPCA(n_components=7, kernel="rbf", gamma="variance")
    >>> model.fit_transform(load_digits().data).shape
    (1797, 7)
    >>> model.explained_variance_ratio_[:3].round(3)
    array([0.063, 0.062, 0.046])
    """

    _always_centres = True
    _fits_in_chunks = False
    _optional_attributes = ("X_transformed_fit_", "dual_coef_", "intercept_")
    # So that a pipeline which routes weights to other steps works as it did with scikit-learn.
    __metadata_request__fit: ClassVar = {"sample_weight": False}

    def __init__(
        self,
        n_components: float | None = None,
        *,
        kernel: str | Callable[..., float] = "linear",
        gamma: Gamma | str = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        random_state: Seed = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        gamma_scale: float = 1.0,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.gamma_scale = gamma_scale
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the symmetric matrix of shape (n_samples, n_samples).
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as the row given twice.

        Returns
        -------
        self
        """
        self._fit(X, sample_weight)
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
        return self._fit(X, sample_weight)

    def _with_inverse(self) -> tuple[Self, Inverse]:
        check_is_fitted(self)
        if self._inverse is None:
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        return self, self._inverse

    def _fit(self, X: ArrayLike, sample_weight: ArrayLike | None) -> Array:
        self._check_options()
        rng = _checks.check_random_state(0 if self.random_state is None else self.random_state)
        with self._fitting(X, sample_weight) as (rows, engine):
            engine = engine._replace(store_bytes=costs.EXACT_STORE_BYTES)
            target, pilot = self._check_target(rows), condition(rows, engine, rng)
            if _kpca.is_plain_pca(rows, engine.kernel, target):
                fit = _kpca.plain_pca(rows, pilot, target)
            else:
                fit = target.kept(_kpca.exact(rows, pilot, target, rng, center=True))

            count = min(target.needed(fit), rows.points.shape[0])
            self._keep(fit, len(fit.eigenvalues) if self.remove_zero_eig else count, rows)
            self._keep_rows(_checks.check_points(X) if self.kernel == "precomputed" else rows.held)
            if fit.scores is not None and rows.has_all:
                scores = first_columns(fit.scores, self.n_components_)
            else:
                scores = self._expansion.project(fit.engine, rows.held)
            scores = np.ascontiguousarray(scores, rows.points.dtype)
            roots = np.sqrt(first_columns(fit.eigenvalues, self.n_components_) * rows.unit_weight)
            vectors = scores / np.where(roots, roots, 1)
            self.eigenvectors_ = vectors.astype(scores.dtype, copy=False)
            self._fit_inverse(engine, scores, rows, rng)
        return scores

    def _keep_rows(self, given: Points) -> None:
        self.X_fit_ = own_copy(given) if self.copy_X else given
        used = self._expansion.points
        if used is given or isinstance(used, GramRows):
            used = self.X_fit_ if used is given else own_copy(used)
            self._expansion = self._expansion._replace(points=used)

    def _fit_inverse(
        self, engine: Engine, scores: Array, rows: Rows, rng: np.random.Generator
    ) -> None:
        self._inverse = None
        if self.fit_inverse_transform:
            self.X_transformed_fit_ = scores = scores.copy()
            self._inverse, dual = _kpca.fit_inverse(
                engine, rows.of_kept(scores), rows, self.alpha, rng
            )
            self.dual_coef_ = rows.with_absent(dual).astype(scores.dtype, copy=False)
            self.intercept_ = -self._inverse.expansion.offset.astype(scores.dtype, copy=False)

    def _check_options(self) -> None:
        for flag in ("fit_inverse_transform", "remove_zero_eig", "copy_X"):
            _checks.check_flag(getattr(self, flag), flag)
        _checks.check_number(self.alpha, "alpha", 0)
        _checks.check_word(self.eigen_solver, "eigen_solver", SOLVERS)
        if self.max_iter is not None:
            _checks.check_count(self.max_iter, "max_iter")
        if self.iterated_power != 0:
            _checks.check_count(self.iterated_power, "iterated_power", ("auto",))
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")

    def _check_target(self, rows: Rows) -> Target:
        usual = 1e-5 if rows.points.dtype == np.float32 else 1e-7
        tol = _checks.check_tol(self.tol, "tol", usual)
        return check_target(ALL if self.n_components is None else self.n_components, tol, True)

    def _check_kernel(self) -> Kernel:
        params = _checks.check_params(self.kernel_params, "kernel_params")
        return super()._check_kernel().with_params(params)
