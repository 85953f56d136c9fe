"""The kernel between the rows and the landmarks, for passes that use it more than once."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import PRECOMPUTED, Engine, costs
from kcpca._rows import Block, Rows
from kcpca._typing import Array, GramRows, Points


class LandmarkKernel(NamedTuple):
    """Where it is dear but small, it is kept from one pass to the next."""

    engine: Engine
    landmarks: Points
    kept: dict[int, Array] | None  # by the first row of each block

    @classmethod
    def of(cls, rows: Rows, engine: Engine, landmarks: Points) -> LandmarkKernel:
        size, is_held = landmarks.shape[0], rows.is_in_memory
        keeps = is_held and costs.prefers_keeping_columns(
            engine.kernel, rows.example, size, engine.float32
        )
        return cls(engine, landmarks, {} if keeps else None)

    def unkept(self) -> LandmarkKernel:
        return self._replace(kept=None)

    def operands(self, block: Block) -> tuple[Engine, Points, Points]:
        engine, landmarks, kept = self
        if kept is None:
            return engine, block.points, landmarks
        if block.first not in kept:
            kept[block.first] = engine.gram(block.points, landmarks)
        columns = np.arange(landmarks.shape[0])
        return engine._replace(kernel=PRECOMPUTED), GramRows(kept[block.first]), columns
