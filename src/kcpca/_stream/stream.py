"""What a model knows of the rows that it has seen, so that more can follow."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kcpca import _checks
from kcpca._engine import Engine, Kernel, as_matrix, precision
from kcpca._kpca import Approximation, Directions
from kcpca._rows import Chunks, Rows, each_chunk
from kcpca._stream.admission import check_batch
from kcpca._stream.error import summary_error
from kcpca._stream.fit_sample import FitSample
from kcpca._stream.stand_ins import StandIns
from kcpca._stream.summary import Summary, summary_size
from kcpca._stream.weighted import Weighted
from kcpca._typing import Matrix, Seed, saved_as


@saved_as("stream", "kernel seen")
class Stream(NamedTuple):
    """It is never changed in place, so a batch that fails leaves no trace."""

    kernel: Kernel  # its name, and the form of the rows for a callable
    seen: FitSample | StandIns | Summary | None = None  # the first two are what a fit leaves

    @classmethod
    def after_fit(cls, rows: Rows, result: Approximation, landmarks: Matrix) -> Stream:
        """It holds no rows but the landmarks."""
        fit, kernel = result.fit, result.fit.engine.kernel
        if kernel.name == "precomputed":
            return cls(kernel)
        if result.is_exact or landmarks.shape[0] == rows.n_rows:
            weights = result.weights if result.is_exact else rows.weights()
            return cls(kernel, FitSample(landmarks, weights * rows.unit_weight))
        expansion, variances = result.directions
        directions = Directions(expansion._replace(points=landmarks), variances / rows.total_weight)
        total = fit.total_variance / rows.total_weight
        count = min(len(variances), len(fit.eigenvalues))
        # These directions lack the fit's correction, which shows above all in their variances.
        outside = np.abs(1 - variances[:count] / fit.eigenvalues[:count])
        errors = np.hypot(1.5 * fit.column_errors()[:count], outside)
        if len(fit.nystrom_errors):
            errors = np.maximum(errors, fit.nystrom_errors[:count])
        known = directions, total, errors, outside * (outside > 20 * precision.FLOAT32_NOISE)
        return cls(kernel, StandIns(kernel, *known, result.weights, rows.moments()))

    @property
    def has_batches(self) -> bool:
        return isinstance(self.seen, Summary)

    def checked_kernel(self, kernel: Kernel) -> Kernel:
        """The parameters of the moment, on rows of the form that the first had."""
        earlier = self.kernel
        if kernel.name == "precomputed":
            raise ValueError("partial_fit needs rows, so it takes no precomputed kernel.")
        if kernel.name != earlier.name:
            raise ValueError(f"kernel was {earlier.name!r} for the earlier rows. Call fit.")
        return kernel._replace(row_type=earlier.row_type, has_matrix_rows=earlier.has_matrix_rows)

    def opened(self, seed: Seed, dtype: np.dtype[Any], n_jobs: int | None) -> Stream:
        """Ready for batches."""
        if isinstance(self.seen, Summary):
            return self
        rng = _checks.check_random_state(seed)
        seed = int(seed) if isinstance(seed, Integral) else int(rng.integers(2**63))
        if isinstance(self.seen, StandIns) and not self.seen.shares.any():
            raise ValueError(
                "This model of wide sparse rows keeps only its axes, so partial_fit cannot go on "
                "from fit. Use partial_fit from the first batch."
            )
        if isinstance(self.seen, StandIns):
            return self._replace(seen=Summary.after(self.seen.calibrated(n_jobs), dtype, seed))
        if self.seen is None:
            return self._replace(seen=Summary([], [], None, self.kernel, seed))
        return self._replace(seen=self.seen.summary(Engine(self.kernel, n_jobs=n_jobs), seed))

    @property
    def summary(self) -> Summary:
        assert isinstance(self.seen, Summary)
        return self.seen

    def extended(
        self,
        points: Matrix | Chunks,
        sample_weight: Any,
        tol: float | None,
        engine_for: Callable[[Rows], Engine],
    ) -> tuple[Stream, int]:
        """Also counts the new rows that have weight."""
        summary, n_rows = self.summary, 0
        for values, weights in each_chunk(points, sample_weight):
            if weights is None or weights.any():
                kept, weights, _ = Rows(values, weights).whole()
                batch = Weighted(as_matrix(kept), weights)
                summary = summary.extended(batch, summary_size(values, tol), engine_for)
                check_batch(batch, summary, engine_for)
                n_rows += batch.n_rows
        return self._replace(seen=summary), n_rows

    def error(
        self, rows: Rows, result: Approximation, tol: float | None
    ) -> tuple[float, str | None]:
        """Of a fit to the summary's rows; and a warning, if a promise may be broken."""
        error, eigenvalues_hold, measured, hidden = summary_error(
            self.summary, rows, result.fit, result.directions, tol and 10 * tol
        )
        total = math.hypot(result.fit.error(), error)
        # The estimate has been as low as a half of the summary's error.
        at_worst = math.sqrt(total**2 + 3 * error**2 - 2 * measured**2 + hidden**2)
        if tol is None or not error or (eigenvalues_hold and at_worst <= 2 * tol):
            return total, None
        finding = "it may be above twice" if total <= 2 * tol else "it is above twice"
        if total <= 2 * tol and not eigenvalues_hold:
            finding = "an eigenvalue may be off by more than ten times"
        way_out = "Ask for fewer components"
        if self.summary.stand_ins is not None:
            way_out = "As fit keeps only landmarks, use partial_fit from the first batch"
        return total, (
            f"The error is about {total:.2g}, to which the summary of the rows gives {error:.2g}, "
            f"and {finding} tol={tol:g}. {way_out}, or call fit on all the rows, as a memory map "
            "or a Dask array."
        )
