"""Weighted rows that come a chunk at a time. Only a few numbers are kept for each chunk."""

from collections.abc import Callable
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kcpca import _checks
from kcpca._engine import stack, stored_values_per_row
from kcpca._rows.block import Block, Moments
from kcpca._rows.chunks import Chunk, Chunks
from kcpca._rows.rows import Rows
from kcpca._typing import Array, Matrix, Points, is_dense

T = TypeVar("T")

EXAMPLE_ROWS = 64


def as_rows(points: Points | Chunks, sample_weight: Any) -> Rows:
    if isinstance(points, Chunks):
        return ChunkedRows(points, sample_weight)
    return Rows(points, _checks.check_weights(sample_weight, points.shape[0]), unit=None)


class Survey(NamedTuple):
    """What the first pass learns, while it checks the values."""

    chunks: list[tuple[int, int, float, float, float]]  # given, kept; total, least, most weight
    moments: Moments | None
    example: Matrix

    @classmethod
    def of(cls, chunk: Chunk, _: None) -> "Survey":
        n_given = chunk.values.shape[0]
        points, weights = chunk.checked() if n_given else (chunk.values, np.empty(0))
        if weights is not None and not weights.any():
            return cls([(n_given, 0, 0, np.inf, 0)], None, np.empty((0, 0)))
        rows = Rows(points, weights, unit=None)
        moments, unit = rows.moments(), rows.unit_weight
        counts = n_given, rows.n_rows, moments.weight, rows._lightest * unit, unit
        example = points[:1] if is_dense(points) else points[:EXAMPLE_ROWS]
        return cls([counts], moments, example.copy())

    def merge(self, other: "Survey") -> "Survey":
        chunks = self.chunks + other.chunks
        if self.moments is None or other.moments is None:
            return (other if self.moments is None else self)._replace(chunks=chunks)
        return Survey(chunks, self.moments.merge(other.moments), self.example)


class ChunkedRows(Rows):
    """Each method does on the chunks what it does on rows that are held, with the same result."""

    def __init__(self, chunks: Chunks, sample_weight: Any) -> None:
        self.points = self._chunks = chunks = chunks.weighted(sample_weight)
        self.is_remote, self.is_weighted = chunks.is_remote, sample_weight is not None
        survey = chunks.fold(Survey.of, dict.fromkeys(range(chunks.n_chunks)), Survey.merge)
        given, kept, totals, least, most = np.transpose(survey.chunks)
        _checks.check_any_weight(survey.moments.weight if survey.moments else 0, sample_weight)

        self.example, self.known_moments = survey.example, survey.moments
        self.n_given, self.n_rows = int(given.sum()), int(kept.sum())
        self.unit_weight = float(most.max())
        self._lightest = float(least.min()) / self.unit_weight
        self._used = np.flatnonzero(kept)  # the chunks with weight, to which the next two refer
        self._firsts = (np.cumsum(kept) - kept)[self._used].astype(np.intp)
        *starts, self.total_weight = np.cumsum([0, *totals[self._used] / self.unit_weight]).tolist()
        self._starts = np.array(starts)
        self._fetched: tuple[Array, Points] = np.empty(0, np.intp), self.example[:0]

    def of_kept(self, values: Array) -> Array:
        if self.has_all:
            return values
        chunks = dict.fromkeys(range(self._chunks.n_chunks))
        return values[stack(self._chunks.fold(lambda chunk, _: [chunk.weights != 0], chunks, add))]

    def take(self, indices: Array) -> Points:
        known, points = self._fetched
        if np.isin(indices, known).all():
            return points[np.searchsorted(known, indices)]
        return self._look_up(_take, self._firsts, indices)

    def fetch(self, indices: Array) -> None:
        if self._chunks.is_read_whole:  # where each `take` would read the chunks again
            self._fetched = indices, self.take(indices)

    def weights(self) -> Array:
        if not self.is_weighted:
            return np.ones(self.n_rows)
        return stack(self.reduce(lambda block: [block.weights], add))

    def whole(self) -> Block:
        _checks.check_memory(
            2 * self.n_rows * stored_values_per_row(self.example) * self.points.dtype.itemsize,
            f"Holding all {self.n_rows:,} rows",
            'Lower n_landmarks, or leave it at "auto".',
        )
        points, weights, _ = zip(*self.reduce(lambda block: [block], add), strict=True)
        return Block(stack(points), stack(weights), 0)

    def reduce(
        self, function: Callable[[Block], T], merge: Callable[[T, T], T], width: int = 1
    ) -> T:
        unit = self.unit_weight

        def reduce_chunk(chunk: Chunk, place: tuple[int, int]) -> T:
            first, stop = place
            rows = Rows(_checks.as_points(chunk.values), _weights_of(chunk), unit)
            if rows.n_rows != stop - first:
                raise ValueError("A chunk of X has changed between two passes. Call X.persist().")
            return rows.reduce(
                lambda block: function(block._replace(first=first + block.first)), merge, width
            )

        places = pairwise([*self._firsts.tolist(), self.n_rows])
        return self._chunks.fold(
            reduce_chunk, dict(zip(self._used.tolist(), places, strict=True)), merge
        )

    def _locate(self, positions: Array) -> Array:
        unit = self.unit_weight
        indices = self._look_up(
            lambda chunk, own: Rows(chunk.values, _weights_of(chunk), unit)._locate(own),
            self._starts,
            positions,
        )
        return indices + self._firsts[np.searchsorted(self._starts, positions, side="right") - 1]

    def _look_up(self, function: Callable[[Chunk, Array], Any], starts: Array, keys: Array) -> Any:
        """Asks each chunk about the keys from its start on, less that start."""
        order = np.argsort(keys, kind="stable")
        shares = np.split(keys[order], np.searchsorted(keys[order], starts[1:]))
        questions = {
            int(number): share - start
            for number, start, share in zip(self._used, starts, shares, strict=True)
            if len(share)
        }
        answers = stack(self._chunks.fold(lambda *both: [function(*both)], questions, add))
        return answers if (np.diff(order) == 1).all() else answers[np.argsort(order)]


def _weights_of(chunk: Chunk) -> Array | None:
    return None if chunk.weights is None else np.asarray(chunk.weights, np.float64)


def _take(chunk: Chunk, indices: Array) -> Points:
    values = chunk.values if is_dense(chunk.values) else _checks.as_points(chunk.values)
    return _checks.as_points(Rows(values, _weights_of(chunk)).take(indices))
