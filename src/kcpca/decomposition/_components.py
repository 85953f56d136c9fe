"""What the two kernel PCAs share: a fitted set of components, and its uses."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from kcpca import _checks
from kcpca._base.kernel_estimator import KernelEstimator, diagonal_of
from kcpca._engine import Engine, Progress
from kcpca._kpca import Expansion, Fit, Inverse, Target, denoiser, first_columns
from kcpca._parallel.blas import one_blas_thread
from kcpca._rows import Chunks, Rows, is_dask, map_rows, open_rows, sum_rows
from kcpca._typing import Array, Points

if TYPE_CHECKING:
    from kcpca.decomposition._kckpca import KCKPCA

FIRST_COUNT_FOR_A_FRACTION = 16


class KernelComponents(KernelEstimator):
    _expansion: Expansion
    _inverse: Inverse | None
    _with_inverse: Callable[..., tuple[KernelComponents, Inverse]]
    n_components_: int
    _saved_as: ClassVar = {"_expansion": "expansion", "_inverse": "inverse"}

    def transform(self, X: ArrayLike) -> Array:
        """Project rows onto the components.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)
            For a precomputed kernel, its values between the new rows and the training rows.

        Returns
        -------
        ndarray of shape (n_new, n_components_)
            float32 if X is, and float64 otherwise. Lazy if X is a Dask array.
        """
        self._refuse_to_gather(X)
        model = self._snapshot()
        points, engine = model._check_new_rows(X, in_chunks=not _checks.is_readable(X))
        if not model.verbose:
            return model._project(engine, points)
        with model._showing("projecting", engine, points) as engine:
            return model._project(engine, points)

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Find rows that have roughly these scores, by a kernel ridge regression.

        `KernelPCA` fits it with ``fit_inverse_transform=True``. `KCKPCA` fits it to its landmarks
        at the first call, and chooses its kernel and ridge. More landmarks make it better.

        Parameters
        ----------
        X : array-like of shape (n_new, n_components_)

        Returns
        -------
        ndarray of shape (n_new, n_features)
        """
        model, inverse = self._with_inverse()
        n_jobs, count = model._n_jobs(), model.n_components_
        scores = open_rows(X, n_jobs) if is_dask(X) else _checks.check_scores(X, count)
        _checks.check_score_width(scores.shape[1], count)
        predict = partial(inverse.predict, n_jobs=n_jobs)
        return map_rows(scores, predict, scores.dtype, inverse.expansion.width)

    def denoise(self, X: ArrayLike) -> Array:
        """Replace each row by the point whose image is nearest to the row's projection.

        For the rbf, polynomial and linear kernels. The search starts at the row, and finds a local
        optimum. Under the rbf kernel, a row whose kernel values are all below 1e-4 becomes the
        nearest training row, or the nearest landmark.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)

        Returns
        -------
        ndarray of shape (n_new, n_features)
            float32 if X is, and float64 otherwise. Lazy if X is a Dask array.

        Examples
        --------
        >>> from sklearn.datasets import make_circles
        >>> from kcpca import KernelPCA
        >>> ring, _ = make_circles((400, 0), noise=0.05, random_state=0)
        >>> model = KernelPCA(6, kernel="rbf", gamma=2).fit(ring)
        >>> model.denoise([[1.3, 0.0]]).round(1) + 0
        array([[1., 0.]])
        """
        model = self._snapshot()
        points, engine = model._check_new_rows(X)
        return map_rows(points, denoiser(engine, model._expansion), points.dtype, points.shape[1])

    def score_samples(self, X: ArrayLike, diagonal: ArrayLike | None = None) -> Array:
        """Find how well the components describe each row.

        The score is minus the squared distance, in feature space, between the row and its
        projection. It is 0 at best, and lowest for outliers. A kernel with negative eigenvalues,
        such as the sigmoid, has no such distances.

        Parameters
        ----------
        X
            As for :meth:`transform`.
        diagonal : array-like of shape (n_new,), default=None
            k(x, x) for each row: for a precomputed kernel only, whose X does not hold it.

        Returns
        -------
        ndarray of shape (n_new,)
        """
        model = self._snapshot()
        points, engine = model._check_new_rows(X)
        with model._showing("scoring", engine, points) as engine:
            return map_rows(points, model._scorer(engine, points, diagonal), points.dtype)

    def score(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        diagonal: ArrayLike | None = None,
    ) -> float:
        """Find the mean of :meth:`score_samples`.

        Each kernel and gamma has its own feature space, so scores cannot choose between them.

        Parameters
        ----------
        X, diagonal
            As for :meth:`score_samples`.
        y, sample_weight
            As for :meth:`fit`.

        Returns
        -------
        float
        """
        model = self._snapshot()
        points, engine = model._check_new_rows(X)
        with model._showing("scoring", engine, points) as engine:
            total, weight = sum_rows(points, model._scorer(engine, points, diagonal), sample_weight)
        return total / weight

    def compress(self, tol: float = 1e-2) -> "KCKPCA":  # noqa: UP037, for inspect.signature
        """Write the components on the fewest landmarks that hold `tol`, for serving.

        The new model is smaller and quicker, and each of its columns stays close to this model's.
        It holds no summary of a stream, so it takes no `partial_fit`, nor another `compress`.
        A `KCKPCA` that is on landmarks has no rows to try fewer on, so it keeps a margin.

        Parameters
        ----------
        tol : float, default=1e-2
            The most that the new `approximation_error_` may be. It includes this model's own.

        Returns
        -------
        KCKPCA
            Fitted. If no fewer landmarks will do, it has the same ones.

        Examples
        --------
        >>> from sklearn.datasets import make_moons
        >>> from kcpca import KernelPCA
        >>> X, _ = make_moons(2000, noise=0.1, random_state=0)
        >>> small = KernelPCA(3, kernel="rbf").fit(X).compress()
        >>> small.n_landmarks_ < 30, small.approximation_error_ <= 0.01
        (True, True)
        """
        from kcpca.decomposition._serving import for_serving  # which needs this class

        (model := self._snapshot())._check_fitted()
        with one_blas_thread:
            return for_serving(model, _checks.check_number(tol, "tol", 0, strict=True))

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @contextmanager
    def _showing(self, stage: str, engine: Engine, points: Points | Chunks) -> Iterator[Engine]:
        is_lazy = isinstance(points, Chunks) and points.is_remote
        with Progress.shown(self.verbose and not is_lazy) as progress:
            progress.start(stage, points.shape[0] * len(self._expansion.mean))
            yield engine._replace(progress=progress)

    def _project(self, engine: Engine, points: Points | Chunks) -> Array:
        project = partial(self._expansion.project, engine)
        return map_rows(points, project, points.dtype, self.n_components_)

    def _scorer(
        self, engine: Engine, points: Points | Chunks, diagonal: Any
    ) -> Callable[[Points], Array]:
        if engine.kernel.is_indefinite or np.isnan(self.explained_variance_ratio_).any():
            raise ValueError(
                "This kernel has negative eigenvalues, so it has no distances to score."
            )
        expansion, own_values = self._expansion, diagonal_of(engine, points, diagonal)

        def score(rows: Points) -> Array:
            residuals = expansion.residuals(engine, rows, own_values(rows))
            return np.minimum(-residuals, 0).astype(rows.dtype, copy=False)

        return score

    def _keep(self, fit: Fit, count: int, rows: Rows) -> None:
        """Sets the attributes for exactly `count` components, of which some may not exist."""
        self.n_components_, self._expansion = count, fit.expansion.first(count)
        self._kernel, self._float32 = fit.engine.kernel, fit.engine.float32
        values, dtype = first_columns(fit.eigenvalues, count), rows.points.dtype
        if values.max(initial=0) * rows.unit_weight > np.finfo(dtype).max:
            raise fit.engine.kernel.not_finite_error()
        ratios = values / fit.total_variance if fit.total_variance > fit.floor else 0 * values
        if fit.is_indefinite:
            ratios = np.full(count, np.nan)
        self.eigenvalues_ = (values * rows.unit_weight).astype(dtype)
        self.explained_variance_ = (values / (rows.degrees_of_freedom or np.inf)).astype(dtype)
        self.explained_variance_ratio_ = ratios.astype(dtype)


def check_target(n_components: Any, tol: float | None, keeps_scores: bool) -> Target:
    if isinstance(n_components, Real) and 0 < float(n_components) < 1:
        return Target(FIRST_COUNT_FOR_A_FRACTION, float(n_components), tol, keeps_scores)
    if not isinstance(n_components, Integral) or isinstance(n_components, bool) or n_components < 1:
        raise ValueError(
            "n_components must be a positive integer or a fraction in (0, 1), not "
            f"{n_components!r}."
        )
    return Target(int(n_components), None, tol, keeps_scores)
