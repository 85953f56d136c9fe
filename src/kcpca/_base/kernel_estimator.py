"""What the estimators with a kernel share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import Tags

from kcpca import _checks
from kcpca._base.estimator import Transformer
from kcpca._checks import is_dask
from kcpca._engine import Engine, Kernel, as_dense, check_kernel, costs, given_gamma
from kcpca._rows import Chunks, Rows, as_dense_rows, as_rows
from kcpca._rows.gamma import RULES, gamma_by_rule
from kcpca._typing import Array, Gamma, GramRows, Points


class KernelEstimator(Transformer):
    kernel: str | Callable[..., float]
    gamma: Gamma | str
    gamma_scale: float
    degree: float | None
    coef0: float | None
    n_jobs: int | None
    verbose: bool
    _kernel: Kernel
    _float32: bool
    _saved_as: ClassVar = {"_kernel": "kernel", "_float32": "float32"}
    _always_centres = False
    _fits_in_chunks = True
    _takes_means = False  # of narrow sparse rows, which serve better as landmarks than the rows do

    @contextmanager
    def _fitting(self, X: Any, sample_weight: Any) -> Iterator[tuple[Rows, Engine]]:
        """Also settles the kernel."""
        kernel = self._check_kernel()
        reader = self._reader(kernel, X, self._fits_in_chunks)
        with self._fitting_rows(X, reader) as (points, n_jobs, progress):
            if isinstance(points, GramRows):
                square = _checks.check_square(points.matrix)
                points = GramRows(_checks.check_symmetric(square, self._always_centres))
            if self._takes_means and isinstance(points, csr_array) and _is_narrow(kernel, points):
                rows = as_dense_rows(points, sample_weight, n_jobs)
            else:
                rows = as_rows(points, sample_weight)
            engine = Engine(kernel.for_rows(X), False, n_jobs, progress)
            yield rows, self._resolve_gamma(engine, rows)

    def _resolve_gamma(self, engine: Engine, rows: Rows) -> Engine:
        self.gamma_ = self._find_gamma(rows, engine.kernel, engine.n_jobs)
        gamma = 0.0 if self.gamma_ is None else self.gamma_
        return engine._replace(kernel=engine.kernel.with_gamma(gamma))

    def _check_kernel(self) -> Kernel:
        return check_kernel(self.kernel, self.degree, self.coef0)

    def _gamma_parameter(self) -> Gamma | str:
        return self.gamma

    def _check_gamma(self, kernel: Kernel) -> str | float | Array:
        """The name of a rule, or the value before it is scaled."""
        _checks.check_number(self.gamma_scale, "gamma_scale", 0, strict=True)
        if isinstance(gamma := self._gamma_parameter(), str):
            return _checks.check_word(gamma, "gamma", RULES, ", numbers or None")
        return given_gamma(gamma, kernel, self.n_features_in_)

    def _find_gamma(self, rows: Rows, kernel: Kernel, n_jobs: int | None) -> float | Array | None:
        if isinstance(gamma := self._check_gamma(kernel), str):
            if not kernel.has_gamma:
                return None
            gamma = gamma_by_rule(rows, gamma, kernel, n_jobs)
        _checks.check_number(float(np.max(gamma)) * self.gamma_scale, "gamma times gamma_scale")
        return gamma * float(self.gamma_scale)

    def _check_new_rows(self, X: Any, in_chunks: bool = True) -> tuple[Points | Chunks, Engine]:
        """With the engine of the fit."""
        self._check_fitted()
        points = self._check_rows(X, self._reader(self._kernel, X, in_chunks))
        return points, Engine(self._kernel, self._float32, self._n_jobs())

    def _reader(self, kernel: Kernel, X: Any, in_chunks: bool) -> Callable[[Any], Points | Chunks]:
        if kernel.name != "precomputed":
            return self._open if in_chunks else _checks.check_points
        if is_dask(X):
            raise TypeError(
                "kernel='precomputed' takes no Dask array. Pass the rows, or X.compute()."
            )
        return lambda matrix: GramRows(_checks.check_points(matrix))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        return tags


def _is_narrow(kernel: Kernel, points: Points) -> bool:
    return kernel.function is None and points.shape[1] <= costs.NARROW_COLUMNS


def check_row_labels(labels: Any, name: str, rows: Rows) -> Array:
    """One label for each row that was given."""
    if is_dask(labels):
        raise TypeError(f"{name} takes labels that are in memory. Pass {name}.compute().")
    return _checks.check_labels(labels, name, rows.n_given)


def diagonal_of(engine: Engine, points: Points | Chunks, given: Any) -> Callable[[Points], Array]:
    """k(x, x) as a function of the new rows. For a precomputed kernel, the user must give it."""
    if not isinstance(points, GramRows):
        if given is not None:
            raise ValueError("diagonal is for kernel='precomputed' only.")
        return engine.diagonal
    values: Array = np.empty(()) if given is None else _checks.plain_array(given, "diagonal")
    if values.shape != (points.shape[0],):
        raise ValueError(
            f"With kernel='precomputed', pass k(x, x) of the {points.shape[0]} rows as diagonal=."
        )
    values = as_dense(_checks.check_points(values[None], "diagonal"))[0]
    return lambda _: values
