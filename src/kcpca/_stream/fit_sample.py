"""Training rows that a fit holds: all of them after an exact solve, or a sample in old pickles."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._rows import Moments
from kcpca._stream.calibration import ScoreMoments, calibrated
from kcpca._stream.summary import Summary
from kcpca._stream.weighted import N_REPLICAS, Weighted
from kcpca._typing import Array, Matrix, saved_as


@saved_as("fit sample", "points weights chances moments scores")
class FitSample(NamedTuple):
    points: Matrix
    weights: Array  # over their chances, in the user's unit
    # Only a sample has the rest. Fits left one in state version 1.
    chances: Array = np.ones(0)
    moments: Moments | None = None
    scores: ScoreMoments | None = None

    def summary(self, engine: Engine, seed: int) -> Summary:
        """A sample is dealt out to the replicas, and each is weighted to have the exact sums."""
        if self.moments is None:
            whole = Weighted(self.points, self.weights)
            return Summary([], [whole], whole.rows().moments(), engine.kernel, seed)
        is_sure = self.chances >= 1
        owners = np.random.default_rng(seed).permutation(len(is_sure)) % N_REPLICAS
        replicas = []
        for owner in range(N_REPLICAS):
            own = np.flatnonzero(is_sure | (owners == owner))
            points, is_free = self.points[own], ~is_sure[own]
            shares = self.weights[own] * np.where(is_free, N_REPLICAS, 1) / self.moments.weight
            if self.scores is not None and is_free.any():
                shares = calibrated(shares, is_free, engine, points, self.scores)
            replicas.append(Weighted(points, shares * (self.moments.weight / shares.sum())))
        return Summary(replicas, [], self.moments, engine.kernel, seed)
