"""Features whose products approximate a kernel, for a linear model to use."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kcpca import _checks
from kcpca._base.kernel_estimator import KernelEstimator
from kcpca._checks.warning import warn
from kcpca._eigen import all_eigenpairs
from kcpca._engine import Engine, Kernel, check_kernel, own_copy, precision
from kcpca._kpca import Expansion
from kcpca._parallel.blas import one_blas_thread
from kcpca._rows import Rows, map_rows
from kcpca._rows.conditioning import condition
from kcpca._subsets import spread_landmarks
from kcpca._typing import Array, Gamma, GramRows, Points, Seed

__all__ = ["Nystroem"]

USUAL_PARAMETERS = {"gamma": None, "degree": 3, "coef0": 1}


class Nystroem(KernelEstimator):
    """The Nyström feature map: a row's kernel values to some landmarks, whitened.

    A drop-in for :class:`sklearn.kernel_approximation.Nystroem`, which takes the same rows for the
    same seed. The products of the features approximate the kernel. Unlike principal components,
    they come in no order, and their error is not measured.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        Any kernel of :func:`kcpca.pairwise.gram`, or "additive_chi2".
    gamma : float, array-like, "variance", "median" or None, default=None
        As for :func:`kcpca.pairwise.gram`, or a rule of :func:`kcpca.pairwise.estimate_gamma`.
    coef0 : float, default=None
        Of the polynomial and sigmoid kernels. None stands for 1.
    degree : float, default=None
        Of the polynomial kernel. None stands for 3.
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel. For a named one, it may hold the three above.
    n_components : int, default=100
        How many landmarks, and so how many features.
    random_state : int, Generator, RandomState or None, default=None
    n_jobs : int, default=None
        Threads. None takes all that the process is allowed.
    landmarks : "random", "k-means" or array-like, default="random"
        "k-means" spreads them over the rows, and as a rule approximates the kernel better.
        Rows that are given are used as they are, whatever `n_components` says.
    gamma_scale : float, default=1.0
        Multiplies gamma. With a named gamma, vary this in a grid search.

    Attributes
    ----------
    components_ : ndarray or sparse array of shape (n_components, n_features)
        The landmarks.
    component_indices_ : ndarray of shape (n_components,) or None
        The training rows that they are, or that k-means moved them from. None if they were given.
    normalization_ : ndarray of shape (n_components, n_components)
        The features are ``K(X, components_) @ normalization_.T``.
    gamma_ : float, ndarray or None
        The gamma in use; None if a rule was named for a kernel without one.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from kcpca.kernel_approximation import Nystroem
    >>> X, y = make_circles(500, factor=0.5, noise=0.05, random_state=0)
    >>> features = Nystroem(gamma="variance", n_components=20, landmarks="k-means", random_state=0)
    >>> Z = features.fit_transform(X)
    >>> RidgeClassifier().fit(Z, y).score(Z, y)
    1.0
    """

    def __init__(
        self,
        kernel: str | Callable[..., float] = "rbf",
        *,
        gamma: Gamma | str = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        n_components: int = 100,
        random_state: Seed = None,
        n_jobs: int | None = None,
        landmarks: str | ArrayLike = "random",
        gamma_scale: float = 1.0,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.coef0 = coef0
        self.degree = degree
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.landmarks = landmarks
        self.gamma_scale = gamma_scale

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Choose the landmarks, and whiten their kernel matrix.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            For a precomputed kernel, the symmetric matrix of shape (n_samples, n_samples).
        y : ignored

        Returns
        -------
        self
        """
        with self._fitting(X, None) as (rows, engine):
            landmarks, self.component_indices_ = self._choose_landmarks(rows, engine)
            self._kernel, self._float32 = engine.kernel, precision.float32_as_given(landmarks)
            self.normalization_ = _inverse_root(engine, landmarks)
            if isinstance(landmarks, GramRows):
                landmarks = landmarks.matrix[landmarks.index]
            self.components_ = own_copy(landmarks)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Map rows to their features.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_new, n_features)
            For a precomputed kernel, its values between the new rows and the training rows.

        Returns
        -------
        ndarray of shape (n_new, n_components)
            float32 if X is, and float64 otherwise. Lazy if X is a Dask array.
        """
        self._refuse_to_gather(X)
        model = self._snapshot()
        points, engine = model._check_new_rows(X, in_chunks=not _checks.is_readable(X))
        engine = engine.in_float32(engine.float32 and points.dtype == np.float32)
        landmarks = model.component_indices_ if isinstance(points, GramRows) else model.components_
        assert landmarks is not None
        expansion = Expansion(landmarks, model.normalization_.T, np.zeros(landmarks.shape[0]))
        return map_rows(points, partial(expansion.project, engine), points.dtype, expansion.width)

    @property
    def _n_features_out(self) -> int:
        return len(self.normalization_)

    def _choose_landmarks(self, rows: Rows, engine: Engine) -> tuple[Points, Array | None]:
        count = _checks.check_count(self.n_components, "n_components")
        if not isinstance(self.landmarks, str):
            return self._given_landmarks(rows), None
        way = _checks.check_word(self.landmarks, "landmarks", ("random", "k-means"), " or rows")
        if count > rows.n_rows:
            warn(
                f"n_components > n_samples, so there will be only {rows.n_rows} features, from "
                "the whole kernel matrix."
            )
        _check_room(count := min(count, rows.n_rows))
        if way == "random" or count == rows.n_rows:
            indices = _legacy_generator(self.random_state).permutation(rows.n_rows)[:count].copy()
            return rows.take(np.sort(indices))[indices.argsort().argsort()], indices
        rng = _checks.check_random_state(self.random_state)
        points, _, indices, _ = spread_landmarks(rows, condition(rows, engine, rng), count, rng)
        filled = np.arange(count) % len(indices)  # too few rows may differ
        return points[filled], indices[filled]

    def _given_landmarks(self, rows: Rows) -> Points:
        if self.kernel == "precomputed":
            raise ValueError("With kernel='precomputed', landmarks must be 'random' or 'k-means'.")
        points = _checks.check_points(self.landmarks, "landmarks")
        names = getattr(self, "feature_names_in_", None)
        if points.shape[1] != self.n_features_in_:
            raise ValueError(
                f"landmarks has {points.shape[1]} columns, but X has {self.n_features_in_}."
            )
        if names is not None and list(getattr(self.landmarks, "columns", names)) != list(names):
            raise ValueError("landmarks must have the columns of X, in the same order.")
        _check_room(points.shape[0])
        return points.astype(rows.points.dtype, copy=False)

    def _check_kernel(self) -> Kernel:
        params = _checks.check_params(self.kernel_params, "kernel_params")
        if callable(self.kernel) or self.kernel == "precomputed":
            if self._own_parameters():
                raise ValueError(
                    "Don't pass gamma, coef0 or degree to Nystroem with a callable or precomputed "
                    "kernel. A function takes kernel_params."
                )
            return check_kernel(self.kernel).with_params(params)
        if self.kernel == "additive_chi2":
            return Kernel("additive_chi2")
        params = USUAL_PARAMETERS | params | self._own_parameters()
        return check_kernel(self.kernel, params["degree"], params["coef0"])

    def _own_parameters(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in USUAL_PARAMETERS}
        return {name: value for name, value in given.items() if value is not None}

    def _gamma_parameter(self) -> Gamma | str:
        if self.gamma is None and not callable(self.kernel):
            return (self.kernel_params or {}).get("gamma")
        return self.gamma


def _inverse_root(engine: Engine, landmarks: Points) -> Array:
    """Of their kernel matrix. Eigenvalues are raised to where rounding is not magnified."""
    gram = engine.gram(landmarks, landmarks)
    floor = precision.whitening_floor(np.abs(gram).max() or 1, landmarks.dtype)
    with one_blas_thread.lifted_for(len(gram) ** 3, engine.n_jobs):
        values, vectors = all_eigenpairs(gram)
        gains = np.where(values < -floor, -1, 1) / np.sqrt(np.maximum(np.abs(values), floor))
        return (vectors * gains @ vectors.T).astype(landmarks.dtype, copy=False)


def _check_room(count: int) -> None:
    _checks.check_memory(40 * count**2, f"Whitening {count:,} landmarks", "Lower n_components.")


def _legacy_generator(seed: Seed) -> np.random.RandomState | np.random.Generator:
    """scikit-learn's kind, for the seeds that it takes."""
    if isinstance(seed, np.random.RandomState):
        return seed
    rng = _checks.check_random_state(seed)
    return np.random.RandomState(seed) if isinstance(seed, int | np.integer) else rng
