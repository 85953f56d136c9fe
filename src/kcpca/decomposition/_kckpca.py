"""The KCKPCA estimator."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from kcpca import _checks, _kpca
from kcpca._base.deferred import Deferred
from kcpca._base.kernel_estimator import check_row_labels
from kcpca._checks.warning import warn
from kcpca._engine import Engine, Progress, as_matrix, own_copy
from kcpca._kpca import ALL, Approximation, Inverse, Target, first_columns
from kcpca._parallel.turns import reading, writing
from kcpca._rows import Rows
from kcpca._stream import Stream
from kcpca._subsets import PARTITIONS, Recipe
from kcpca._typing import Array, Gamma, Matrix, Seed
from kcpca.decomposition._components import KernelComponents, check_target


class KCKPCA(KernelComponents):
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
        Any kernel of :func:`kcpca.pairwise.gram`: a name such as "rbf", or a callable.
    gamma : float, array-like, "variance", "median" or None, default="variance"
        As for :func:`kcpca.pairwise.gram`, or a rule of :func:`kcpca.pairwise.estimate_gamma`.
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
        "auto" takes what `tol` needs, up to 12,288 landmarks or an exact solve with
        ``n_samples**2 * (n_features + 16) <= 1e12``. Past both it warns, or if the error is above
        0.1, refuses. A count takes at most that many and only reports the error. "all" takes
        every row: the exact solver without a limit, or with ``tol=None``, the paper's method.
    n_subsets : int or "auto", default="auto"
        The paper's M. "auto" is half the root of the number of landmarks; or after an exact solve
        that keeps every row, 1, if `partition` and `subset_variance` are also at their defaults.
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
    gamma_ : float, ndarray or None
        The gamma in use; None if a rule was named for a kernel without one.
    landmarks_ : ndarray or sparse array of shape (n_landmarks_, n_features)
        The points that a row is compared with: all the rows after an exact solve, unless "auto"
        finds that fewer hold `tol`. For a precomputed kernel, their indices.
    n_landmarks_ : int
    coef_ : ndarray of shape (n_landmarks_, n_components_)
    intercept_ : ndarray of shape (n_components_,)
        Up to rounding, `transform` gives ``K(X, landmarks_) @ coef_ + intercept_``. Both are
        float64.
    subset_labels_ : ndarray of shape (n_landmarks_,)
        The subset of each landmark.
    subset_ranks_ : ndarray of shape (n_subsets,)
        The paper's P_i: how many directions each subset kept, in the order of their labels. If
        over 2,000 rows are landmarks after an exact solve, the subsets are those of a sample.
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

    _stream: Stream
    _takes_means = True
    _saved_as: ClassVar = {"_stream": "stream", "_landmark_weights": "landmark_weights"}

    # What a stream finds only when one of them is read.
    eigenvalues_: Any = Deferred()
    explained_variance_: Any = Deferred()
    explained_variance_ratio_: Any = Deferred()
    approximation_error_: Any = Deferred()
    n_components_: Any = Deferred()
    gamma_: Any = Deferred()
    n_landmarks_: Any = Deferred()
    subset_labels_: Any = Deferred()
    subset_ranks_: Any = Deferred()
    _deferred = tuple(name for name, value in vars().items() if isinstance(value, Deferred))
    _built_on_read = ("landmarks_", "coef_", "intercept_", *_deferred)
    _solution = (*_deferred, "_kernel", "_float32", "_expansion", "_landmark_weights", "_inverse")

    def __init__(
        self,
        n_components: float = 2,
        *,
        kernel: str | Callable[..., float] = "rbf",
        gamma: Gamma | str = "variance",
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

    def partial_fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows, however few, to those of `fit` and of earlier batches.

        They go into a summary of bounded size, in any order. The components are found when a result
        is next needed, with the parameters of that moment. Its error includes the summary's, and
        above ``2 * tol`` it warns. A batch that is refused changes nothing. Calls from several
        threads take turns.

        The rows of a `fit` count only through its weighted landmarks, which adds to the error. If
        a stream will follow, use `partial_fit` from the first batch.

        Parameters
        ----------
        X, y, sample_weight
            As for :meth:`fit`. The kernel cannot be precomputed.

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> from kcpca import KCKPCA
        >>> rng, model = np.random.default_rng(0), KCKPCA(random_state=0)
        >>> for _ in range(30):
        ...     model = model.partial_fit(rng.random((10_000, 3)))
        >>> model.n_samples_seen_, model.approximation_error_ <= 2 * model.tol
        (300000, True)
        """
        with self._all_or_nothing() as n_jobs:
            is_first = "n_features_in_" not in self.__dict__
            points = (self._check_first_rows if is_first else self._check_rows)(X, self._open)
            self._check_for_stream(points.dtype)
            stream = Stream(self._check_kernel().for_rows(X)) if is_first else self._stream
            if not is_first and stream.seen is None and stream.kernel.name != "precomputed":
                raise ValueError("A compressed model takes no more rows. Add them before compress.")
            dtype = self.__dict__.get("eigenvalues_", points).dtype
            stream = stream.opened(self.random_state, dtype, n_jobs)
            engine = Engine(stream.checked_kernel(self._check_kernel()), n_jobs=n_jobs)
            engine_for = partial(self._resolve_gamma, engine)
            self._stream, n_new = stream.extended(points, sample_weight, self.tol, engine_for)
            self.n_samples_seen_ = self.__dict__.get("n_samples_seen_", 0) + n_new
            _checks.check_any_weight(self.n_samples_seen_, sample_weight)
            self._forget_solution()
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters. After :meth:`partial_fit`, the next result follows them.

        Parameters
        ----------
        **params
            By name.

        Returns
        -------
        self
        """
        with writing(self):
            super().set_params(**params)
            if params.keys() - {"n_jobs", "verbose"} and self._has_batches:
                self._forget_solution()
        return self

    def _with_inverse(self) -> tuple[Self, Inverse]:
        with reading(self) as state:
            check_is_fitted(model := self._solved(state))
            if model._kernel.name == "precomputed":
                raise ValueError(
                    "inverse_transform has no rows to go back to: the kernel is precomputed."
                )
            if (inverse := model._inverse) is None:
                landmarks = model.landmarks_, model._landmark_weights
                engine = Engine(model._kernel, model._float32, model._n_jobs())
                inverse = _kpca.tuned_inverse(engine, model._expansion, *landmarks)
                state["_inverse"] = inverse
        return model, inverse

    @property
    def landmarks_(self) -> Matrix:
        return as_matrix(self._for_attribute()._expansion.points)

    @property
    def coef_(self) -> Array:
        return self._for_attribute()._expansion.folded().coefficients.copy()

    @property
    def intercept_(self) -> Array:
        kernel, expansion = (model := self._for_attribute())._kernel, model._expansion.folded()
        plain = kernel._replace(drop_constant=False, drop_limit=False, origin=None)
        if kernel.name == "precomputed" or kernel.function:
            return -expansion.offset
        # Our kernel may lack a constant, which shows at any one row.
        row, coefficients = expansion.points[:1], expansion.coefficients
        ours = expansion.unrotated_scores(Engine(kernel), row)
        return (ours - Engine(plain).matmul(row, expansion.points, coefficients))[0]

    def _method(self, n_rows: int) -> Callable[..., Approximation]:
        size = {"auto": None, "all": n_rows}.get(size := self._check_n_landmarks(), size)
        if self.tol is None:
            return partial(_kpca.papers_method, size)
        return partial(_kpca.on_fixed_landmarks, size) if size else _kpca.growing_to_tol

    def _fit(self, rows: Rows, engine: Engine, keeps_scores: bool) -> Array | None:
        result = self._solve(rows, engine, self.random_state, keeps_scores, rows.n_given)
        self._stream = Stream.after_fit(rows, result, as_matrix(self._expansion.points))
        self.n_samples_seen_ = rows.n_rows
        return result.fit.scores

    def _solve(
        self, rows: Rows, engine: Engine, seed: Seed, keeps_scores: bool, most_kept: int
    ) -> Approximation:
        target = self._check_target(rows.points.dtype, keeps_scores)
        if self._check_n_landmarks() == "auto":
            target = target._replace(most=_kpca.most_components(rows.n_rows))
        recipe, rng = self._check_recipe(rows), _checks.check_random_state(seed)
        result = _kpca.solve(self._method(rows.n_rows), rows, engine, target, recipe, rng)

        fit = result.fit
        landmarks = own_copy(fit.expansion.points)
        landmarks = csr_array(landmarks) if rows.were_sparse else landmarks
        fit = fit._replace(expansion=fit.expansion._replace(points=landmarks))
        self._keep(fit, min(target.needed(fit), most_kept), rows)
        self.subset_labels_, self.subset_ranks_ = result.subset_labels, result.subset_ranks
        self.n_landmarks_, self.approximation_error_ = len(result.subset_labels), fit.error()
        self._landmark_weights, self._inverse = result.weights, None
        return result._replace(fit=target.kept(fit))

    def _solve_stream(self) -> str | None:
        """Returns what the user must know, if a promise may be broken."""
        with self._all_or_nothing() as n_jobs, Progress.shown(self.verbose) as progress:
            summary = self._stream.summary
            self._check_for_stream((rows := summary.rows()).points.dtype)
            kernel = self._stream.checked_kernel(self._check_kernel())
            engine = self._resolve_gamma(Engine(kernel, False, n_jobs, progress), rows)
            # A stream's width does not wait for its rows.
            result = self._solve(rows, engine, summary.seed, False, most_kept=ALL)
            tol = self.tol if self.n_landmarks == "auto" else None
            self.approximation_error_, doubt = self._stream.error(rows, result, tol)
        return doubt

    def _for_attribute(self) -> Self:
        check_is_fitted(self)
        _ = self.n_landmarks_  # if a stream cannot be solved, hasattr must get an AttributeError
        return self._snapshot()

    def _snapshot(self) -> Self:
        with reading(self) as state:
            return self._solved(state)

    def _solved(self, state: dict[str, Any]) -> Self:
        """A copy. A stream is solved there, so that no other thread reads half a solution."""
        model = self._with_state(state)
        if "_expansion" not in model.__dict__ and model._has_batches:
            doubt = model._solve_stream()
            state.update({name: model.__dict__[name] for name in self._solution})
            if doubt:
                warn(doubt, ConvergenceWarning)
        return model

    def _forget_solution(self) -> None:
        self.__dict__ = {k: v for k, v in self.__dict__.items() if k not in self._solution}

    @property
    def _has_batches(self) -> bool:
        return "_stream" in self.__dict__ and self._stream.has_batches

    @property
    def _n_features_out(self) -> int:
        """Without a solve if possible, since a notebook asks in order to display the model."""
        is_known = self._has_batches and isinstance(self.n_components, Integral)
        return int(self.n_components) if is_known else self.n_components_

    def _check_for_stream(self, dtype: np.dtype[Any]) -> None:
        if not isinstance(self.partition, str):
            raise ValueError("partial_fit takes no labels as partition, since more rows will come.")
        self._check_gamma(self._check_kernel())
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
