"""What a model knows of all the rows that it has seen."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kcpca._engine import Engine, Kernel, as_matrix, stored_values_per_row
from kcpca._rows import Moments, Rows
from kcpca._stream.stand_ins import StandIns
from kcpca._stream.thinning import thin
from kcpca._stream.weighted import N_REPLICAS, Weighted
from kcpca._typing import Array, Points, saved_as

USUAL_ROWS, FEWEST_SUMMARY_ROWS = 98_304, 16_384
MOST_SUMMARY_VALUES = 1 << 24
SMALL_BATCH = 4096
TRIAL_ROWS = 16


def summary_size(points: Points, tol: float | None) -> int:
    """How many rows a summary holds, and how many new ones may wait beside them."""
    usual = min(
        USUAL_ROWS,
        max(FEWEST_SUMMARY_ROWS, MOST_SUMMARY_VALUES / max(1, stored_values_per_row(points))),
    )
    return int(usual * min(max(1e-2 / (tol or 1), 1), 10))


@saved_as("summary", "replicas waiting moments kernel seed n_thinnings chances stand_ins")
class Summary(NamedTuple):
    replicas: list[Weighted]  # none, or each a stand-in for all the rows that have been thinned
    waiting: list[Weighted]  # the rows since, as they came
    moments: Moments | None  # of all the rows, exactly
    kernel: Kernel  # its name, and the form of the rows for a callable
    seed: int
    n_thinnings: int = 0
    chances: Array | None = None  # that the replicas' rows had of staying, where they are known
    stand_ins: StandIns | None = None  # if the first rows are a fit's landmarks

    @classmethod
    def after(cls, stand_ins: StandIns, dtype: np.dtype[Any], seed: int) -> Summary:
        kernel, moments = stand_ins.kernel, stand_ins.moments
        points = as_matrix(stand_ins.directions.expansion.points).astype(dtype, copy=False)
        first = Weighted(points, stand_ins.shares * moments.weight)
        return cls([], [first], moments, kernel, seed, stand_ins=stand_ins)

    def extended(self, batch: Weighted, size: int, engine_for: Callable[[Rows], Engine]) -> Summary:
        """Thins whenever `size` rows are waiting, so the cuts between batches do not matter."""
        summary, first = self, 0
        while first < batch.n_rows:
            room = size - sum(part.n_rows for part in summary.waiting)
            if room > 0:
                summary = summary._with_waiting(batch.some(slice(first, first + room)))
                first += room
            else:
                summary = summary._thinned(size, engine_for)
        return summary

    def rows(self) -> Rows:
        """The mean of the replicas, and then the rows that are waiting."""
        shares = [Weighted(points, weights / N_REPLICAS) for points, weights in self.replicas]
        return self._as_all(Weighted.joined(shares + self.waiting))

    def row_chances(self) -> Array:
        """For each of `rows`."""
        chances = np.ones(sum(part.n_rows for part in self.replicas + self.waiting))
        if self.chances is not None:
            chances[: len(self.chances)] = self.chances
        return chances

    def few_rows(self) -> Rows:
        """The first and the last few, to try a kernel on. They give the variance of them all."""
        parts = self.replicas + self.waiting
        ends = parts[0].some(slice(TRIAL_ROWS)), parts[-1].some(slice(-TRIAL_ROWS, None))
        return self._as_all(Weighted.joined(ends))

    def _as_all(self, part: Weighted) -> Rows:
        rows = part.rows()
        rows.known_moments = self.moments
        return rows

    def _with_waiting(self, batch: Weighted) -> Summary:
        batch = Weighted(batch.points.copy(), batch.weights.copy())
        waiting, moments = [*self.waiting, batch], batch.rows().moments()
        # Small batches join as the digits of a binary counter do, to keep the list short.
        while len(waiting) > 1 and waiting[-2].n_rows <= min(2 * waiting[-1].n_rows, SMALL_BATCH):
            waiting[-2:] = [Weighted.joined(waiting[-2:])]
        moments = moments if self.moments is None else self.moments.merge(moments)
        return self._replace(waiting=waiting, moments=moments)

    def _thinned(self, size: int, engine_for: Callable[[Rows], Engine]) -> Summary:
        rows, rng = self.rows(), np.random.default_rng([self.seed, self.n_thinnings])
        counts = [replica.n_rows for replica in self.replicas]
        replicas, chances = thin(
            rows, self.row_chances(), counts, size // N_REPLICAS, engine_for(rows), rng
        )
        return self._replace(
            replicas=replicas, waiting=[], n_thinnings=self.n_thinnings + 1, chances=chances
        )
