"""What all the estimators share: their input, their turns among threads, and their pickles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

import kcpca
from kcpca import _checks
from kcpca._base import saving
from kcpca._engine import Progress
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.turns import reading, writing
from kcpca._rows import Chunks, is_dask, open_rows
from kcpca._typing import Matrix, Points


class Estimator(BaseEstimator):
    n_features_in_: int
    _saved_as: ClassVar[dict[str, str]] = {}  # the stored names of a class's private attributes
    _built_on_read: tuple[str, ...] = ()
    _optional_attributes: tuple[str, ...] = ()  # which only some fits set

    @contextmanager
    def _all_or_nothing(self) -> Iterator[int | None]:
        """Work that fails leaves the earlier model, and threads take turns. Gives `n_jobs`."""
        with writing(self), one_blas_thread:
            yield self._n_jobs()

    @contextmanager
    def _fitting_rows[R: Points | Chunks](
        self, X: Any, read: Callable[[Any], R], y: Any = "no_validation"
    ) -> Iterator[tuple[R, int | None, Progress]]:
        with self._all_or_nothing() as n_jobs:
            verbose = _checks.check_flag(self.__dict__.get("verbose", False), "verbose")
            points = self._check_first_rows(X, read, y)
            for name in self._optional_attributes:
                self.__dict__.pop(name, None)
            with Progress.shown(verbose) as progress:
                yield points, n_jobs, progress

    def _check_first_rows[R: Points | Chunks](
        self, X: Any, read: Callable[[Any], R], y: Any = "no_validation"
    ) -> R:
        """Rows whose width and names later ones must have. `check_points` or `_open` reads them."""
        points = read(X)
        if type(X) is not np.ndarray or "feature_names_in_" in self.__dict__ or y is None:
            validate_data(self, _checks.header_of(X), y, skip_check_array=True)
        if not isinstance(y, str):  # scikit-learn's checks of it would look under a mask
            _checks.plain_labels(y, "y")
        self.n_features_in_ = points.shape[1]
        return points

    def _check_rows[R: Points | Chunks](self, X: Any, read: Callable[[Any], R]) -> R:
        """New rows for the fitted model."""
        self._check_fitted()
        is_matrix = isinstance(X, np.ndarray) or scipy.sparse.issparse(X)
        is_plain = is_matrix and "feature_names_in_" not in self.__dict__
        # Wrong names explain more than the values that follow from them.
        if hasattr(X, "columns") and not self._has_same_names(X):
            validate_data(self, _checks.header_of(X), reset=False, skip_check_array=True)
        points = read(X)
        if not hasattr(X, "columns") and not (is_plain and X.shape[1] == self.n_features_in_):
            validate_data(self, points, reset=False, skip_check_array=True)
        return points

    def _snapshot(self) -> Self:
        """The model, in a form that no other thread will change."""
        with reading(self) as state:
            return self._with_state(state)

    def _with_state(self, state: dict[str, Any]) -> Self:
        model = object.__new__(type(self))
        model.__dict__ = state.copy()
        return model

    def _check_fitted(self) -> None:
        if "n_features_in_" not in self.__dict__:  # scikit-learn's own look takes microseconds
            check_is_fitted(self, "n_features_in_")

    def _has_same_names(self, frame: Any) -> bool:
        names = self.__dict__.get("feature_names_in_")
        return names is not None and list(frame.columns) == names.tolist()

    def _open(self, X: Any) -> Matrix | Chunks:
        fitted = getattr(self.__dict__.get("_kernel"), "function", None)
        return open_rows(X, self._n_jobs(), fitted or self.__dict__.get("kernel"))

    def _n_jobs(self) -> int | None:
        return _checks.check_n_jobs(self.__dict__.get("n_jobs"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __dir__(self) -> list[str]:
        """Without what is built when it is read: notebooks read every name that is listed."""
        unbuilt = set(self._built_on_read) - self.__dict__.keys()
        names = [name for name in object.__dir__(self) if name not in unbuilt]
        return [name for name in names if name.startswith("_") or hasattr(self, name)]

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Ours are saved by their public names, so that their modules are free to move."""
        name = type(self).__name__
        if type(self).__module__.startswith("kcpca.") and name in kcpca.__all__:
            return kcpca._blank_estimator, (name,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        with reading(self) as state:
            return saving.save(self, state.copy())

    def __setstate__(self, state: dict[str, Any]) -> None:
        saving.load(self, state)


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    def _refuse_to_gather(self, X: Any) -> None:
        """scikit-learn would compute a lazy result, to put it in a frame."""
        if is_dask(X):
            own = self.__dict__.get("_sklearn_output_config", {})
            output = own.get("transform", get_config()["transform_output"])
            if output != "default":
                raise ValueError(
                    f"A {output} frame would gather all the rows of a Dask array. Use "
                    'set_output(transform="default"), and dask.dataframe.from_dask_array.'
                )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
