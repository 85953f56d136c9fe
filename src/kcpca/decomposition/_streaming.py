"""KCKPCA on a stream: batches go into a summary, which is solved when a result is needed."""

import math
from abc import ABC, abstractmethod
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from kcpca import _checks
from kcpca._checks.warning import warn
from kcpca._engine import Engine, Kernel, Progress
from kcpca._kpca import Approximation
from kcpca._parallel.turns import reading, writing
from kcpca._rows import Rows, each_chunk
from kcpca._stream import (
    FitSample,
    StandIns,
    Summary,
    Weighted,
    check_batch,
    summary_error,
    summary_size,
)
from kcpca._typing import Seed
from kcpca.decomposition._components import KernelComponents

# What a stream finds only when one of them is read.
SOLUTION = (
    *("eigenvalues_", "explained_variance_", "explained_variance_ratio_", "approximation_error_"),
    *("n_components_", "gamma_", "n_landmarks_", "subset_labels_", "subset_ranks_"),
    *("_kernel", "_float32", "_expansion", "_landmark_weights", "_inverse"),
)


class Streaming(KernelComponents, ABC):
    n_components: float
    tol: float | None
    n_landmarks: int | str
    center: bool
    random_state: Seed
    approximation_error_: float
    _seen: FitSample | StandIns | Summary | None  # None after a fit to a precomputed kernel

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
            points = (self._check_first_rows if is_first else self._check_rows)(X, in_chunks=True)
            self._check_for_stream(points.dtype)
            summary = self._summary_so_far(X, n_jobs)
            engine_for = partial(
                self._resolve_gamma, Engine(self._stream_kernel(summary), n_jobs=n_jobs)
            )
            n_seen = self.__dict__.get("n_samples_seen_", 0)
            for values, weights in each_chunk(points, sample_weight):
                if weights is not None and not weights.any():
                    continue
                batch = Weighted(*Rows(values, weights).whole()[:2])
                size = summary_size(values, self.tol)
                summary = summary.extended(batch, size, engine_for)
                check_batch(batch, summary, engine_for)
                n_seen += batch.n_rows
            _checks.check_any_weight(n_seen, sample_weight)
            self._seen, self.n_samples_seen_ = summary, n_seen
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
            if params.keys() - {"n_jobs", "verbose"} and self._is_stream:
                self._forget_solution()
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in SOLUTION:
            return object.__getattribute__(self, name)
        try:
            return object.__getattribute__(self._snapshot(), name)
        except (TypeError, ValueError, MemoryError) as error:  # hasattr must get an AttributeError
            raise NotFittedError(f"The rows so far give no {name}. {error}") from error

    def _snapshot(self) -> Self:
        with reading(self) as state:
            return self._solved(state)

    def _solved(self, state: dict[str, Any]) -> Self:
        """A copy. A stream is solved there, so that no other thread reads half a solution."""
        model = self._with_state(state)
        if "_expansion" not in model.__dict__ and model._is_stream:
            doubt = model._solve_stream()
            state.update({name: model.__dict__[name] for name in SOLUTION})
            if doubt:
                warn(doubt, ConvergenceWarning)
        return model

    @abstractmethod
    def _solve(self, rows: Rows, engine: Engine, seed: Seed, keeps_scores: bool) -> Approximation:
        """Sets the attributes in SOLUTION."""

    @abstractmethod
    def _check_for_stream(self, dtype: np.dtype[Any]) -> None:
        """Checks the parameters that a solve will need."""

    @property
    def _n_features_out(self) -> int:
        """Without a solve if possible, since a notebook asks in order to display the model."""
        is_known = self._is_stream and isinstance(self.n_components, Integral)
        return int(self.n_components) if is_known else self.n_components_

    @property
    def _is_stream(self) -> bool:
        return isinstance(self.__dict__.get("_seen"), Summary)

    def _summary_so_far(self, X: Any, n_jobs: int | None) -> Summary:
        seen = self.__dict__.get("_seen")
        if isinstance(seen, Summary):
            return seen
        seed = self.random_state
        rng = _checks.check_random_state(seed)
        seed = int(seed) if isinstance(seed, Integral) else int(rng.integers(2**63))
        if isinstance(seen, StandIns):
            return Summary.after(seen.calibrated(n_jobs), self.eigenvalues_.dtype, seed)
        if seen is not None:
            return seen.summary(Engine(self._kernel, n_jobs=n_jobs), seed)
        kernel = self._kernel if "_seen" in self.__dict__ else self._check_kernel().for_rows(X)
        return Summary([], [], None, kernel, seed)

    def _stream_kernel(self, summary: Summary) -> Kernel:
        kernel, earlier = self._check_kernel(), summary.kernel
        if kernel.name == "precomputed":
            raise ValueError("partial_fit needs rows, so it takes no precomputed kernel.")
        if kernel.name != earlier.name:
            raise ValueError(f"kernel was {earlier.name!r} for the earlier rows. Call fit.")
        return kernel._replace(row_type=earlier.row_type, has_matrix_rows=earlier.has_matrix_rows)

    def _solve_stream(self) -> str | None:
        """Returns what the user must know, if a promise may be broken."""
        summary = self._seen
        assert isinstance(summary, Summary)
        with self._all_or_nothing() as n_jobs, Progress.shown(self.verbose) as progress:
            rows = summary.rows()
            self._check_for_stream(rows.points.dtype)
            engine = self._resolve_gamma(
                Engine(self._stream_kernel(summary), False, n_jobs, progress), rows
            )
            result = self._solve(rows, engine, summary.seed, keeps_scores=False)
            tol = self.tol if self.n_landmarks == "auto" else None
            error, eigenvalues_hold = summary_error(
                summary, rows, result.fit, result.directions, tol and 10 * tol
            )
            self.approximation_error_ = total = math.hypot(self.approximation_error_, error)
        # The estimate has been as low as a half of the summary's error.
        at_worst = math.hypot(total, math.sqrt(3) * error)
        if tol is None or not error or (eigenvalues_hold and at_worst <= 2 * tol):
            return None
        finding = "it may be above twice" if total <= 2 * tol else "it is above twice"
        if total <= 2 * tol and not eigenvalues_hold:
            finding = "an eigenvalue may be off by more than ten times"
        way_out = "Ask for fewer components"
        if summary.stand_ins is not None:
            way_out = "As fit keeps only landmarks, use partial_fit from the first batch"
        return (
            f"The error is about {total:.2g}, to which the summary of the rows gives {error:.2g}, "
            f"and {finding} tol={tol:g}. {way_out}, or call fit on all the rows, as a memory map "
            "or a Dask array."
        )

    def _forget_solution(self) -> None:
        self.__dict__ = {k: v for k, v in self.__dict__.items() if k not in SOLUTION}
