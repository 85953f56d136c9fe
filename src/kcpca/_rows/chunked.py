"""Weighted rows that come a chunk at a time. Only a few numbers are kept for each chunk."""

import math
from collections.abc import Callable
from itertools import pairwise
from operator import add, sub
from typing import Any, NamedTuple

import numpy as np

from kcpca import _checks
from kcpca._engine import stack, stored_values_per_row
from kcpca._rows.block import Block, Moments, block_rows
from kcpca._rows.chunks import ArrayChunks, Chunk, Chunks, DenseView
from kcpca._rows.rows import Held, Rows, standing_rows
from kcpca._typing import Array, Matrix, Points, Sparse, is_dense

EXAMPLE_ROWS = 64
CHANGED = "A chunk of X has changed between two passes. Call X.persist()."


def as_rows(points: Points | Chunks, sample_weight: Any) -> Rows:
    if isinstance(points, Chunks):
        return ChunkedRows(points, sample_weight)
    return Rows(points, _checks.check_weights(sample_weight, points.shape[0]), unit=None)


def as_dense_rows(points: Sparse, sample_weight: Any, n_jobs: int | None) -> Rows:
    """They are made dense a block at a time."""
    is_long = points.shape[0] > block_rows(points.shape[1])
    dense = ArrayChunks(DenseView(points), n_jobs) if is_long else points.toarray()
    (rows := as_rows(dense, sample_weight)).were_sparse = True
    return rows


class Survey(NamedTuple):
    """What the first pass learns, while it checks the values."""

    chunks: list[tuple[int, int, float, float, float]]  # given, kept; total, least, most weight
    moments: Moments | None
    example: Matrix
    taken: list[Matrix]

    @classmethod
    def of(cls, chunk: Chunk, wanted: Array) -> Survey:
        n_given = chunk.values.shape[0]
        weights: Array | None
        points, weights = chunk.values, np.empty(0)
        if n_given:  # without weights, the moments will show any value that is not finite
            points, weights = (
                (_checks.as_points(points), None) if chunk.weights is None else chunk.checked()
            )
        if weights is not None and not weights.any():
            return cls([(n_given, 0, 0, np.inf, 0)], None, np.empty((0, 0)), [])
        if len(wanted) and wanted[-1] >= n_given:
            raise ValueError(CHANGED)
        rows = Rows(points, weights, unit=None)
        moments, unit = rows.moments(), rows.unit_weight
        if not math.isfinite(moments.variance):
            chunk.checked()
        counts = n_given, rows.n_rows, moments.weight, rows._lightest * unit, unit
        example = points[:1] if is_dense(points) else points[:EXAMPLE_ROWS]
        return cls([counts], moments, example.copy(), [points[wanted]] if len(wanted) else [])

    def merge(self, other: Survey) -> Survey:
        chunks = self.chunks + other.chunks
        if self.moments is None or other.moments is None:
            return (other if self.moments is None else self)._replace(chunks=chunks)
        moments = self.moments.merge(other.moments)
        return Survey(chunks, moments, self.example, self.taken + other.taken)


class ChunkedRows(Rows):
    """Each method does on the chunks what it does on rows that are held, with the same result."""

    def __init__(self, chunks: Chunks, sample_weight: Any) -> None:
        self.points = self._chunks = chunks = chunks.weighted(sample_weight)
        self.is_remote, self.is_weighted = chunks.is_remote, sample_weight is not None
        self.is_in_memory = type(chunks.matrix) in (np.ndarray, DenseView)
        self.is_dear, standing = chunks.is_read_whole, np.empty(0, np.intp)
        wanted = dict.fromkeys(range(chunks.n_chunks), standing)
        if self.is_dear and not self.is_weighted and not np.isnan(chunks.shape[0]):
            standing, firsts = standing_rows(*chunks.shape), chunks.firsts().astype(np.intp)
            shares = np.split(standing, np.searchsorted(standing, firsts[1:]))
            wanted = dict(enumerate(map(sub, shares, firsts, strict=True)))
        survey = chunks.fold(Survey.of, wanted, Survey.merge)
        given, kept, totals, least, most = np.transpose(survey.chunks)
        _checks.check_any_weight(survey.moments.weight if survey.moments else 0, sample_weight)

        self.example, self.known_moments = survey.example, survey.moments
        self.n_given, self.n_rows = int(given.sum()), int(kept.sum())
        self.unit_weight = float(most.max())
        self._lightest = float(least.min()) / self.unit_weight
        self._used = np.flatnonzero(kept)  # the chunks with weight, to which the next three refer
        self._firsts = (np.cumsum(kept) - kept)[self._used].astype(np.intp)
        self._given_firsts = (np.cumsum(given) - given)[self._used].astype(np.intp)
        *starts, self.total_weight = np.cumsum([0, *totals[self._used] / self.unit_weight]).tolist()
        self._starts = np.array(starts)
        self.fetched = Held(standing, stack(survey.taken)) if survey.taken else None

    def of_kept(self, values: Array) -> Array:
        if self.has_all:
            return values
        chunks = dict.fromkeys(range(self._chunks.n_chunks))
        return values[stack(self._chunks.fold(lambda chunk, _: [chunk.weights != 0], chunks, add))]

    def given_indices(self, indices: Array) -> Array:
        if self.has_all:
            return indices
        return self._indices(
            lambda chunk, own: np.flatnonzero(chunk.weights)[own],
            self._firsts,
            indices,
            self._given_firsts,
        )

    def take(self, indices: Array) -> Points:
        if self.fetched and np.isin(indices, self.fetched.indices).all():
            return self.fetched.some(indices).points
        if not self.is_dear and self.has_all:
            return _checks.as_points(self._chunks.matrix[indices])
        return self._look_up(_take, self._firsts, indices)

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

    def reduce[T](
        self, function: Callable[[Block], T], merge: Callable[[T, T], T], width: int = 1
    ) -> T:
        unit = self.unit_weight

        def reduce_chunk(chunk: Chunk, place: tuple[int, int]) -> T:
            first, stop = place
            rows = Rows(_checks.as_points(chunk.values), _weights_of(chunk), unit)
            if rows.n_rows != stop - first:
                raise ValueError(CHANGED)
            return rows.reduce(
                lambda block: function(block._replace(first=first + block.first)), merge, width
            )

        places = pairwise([*self._firsts.tolist(), self.n_rows])
        return self._chunks.fold(
            reduce_chunk, dict(zip(self._used.tolist(), places, strict=True)), merge
        )

    def _locate(self, positions: Array) -> Array:
        unit = self.unit_weight
        return self._indices(
            lambda chunk, own: Rows(chunk.values, _weights_of(chunk), unit)._locate(own),
            self._starts,
            positions,
            self._firsts,
        )

    def _indices(
        self, function: Callable[[Chunk, Array], Array], starts: Array, keys: Array, firsts: Array
    ) -> Array:
        """Looks up indices within the chunks, and counts them from each chunk's first."""
        chunk_of_key = np.searchsorted(starts, keys, side="right") - 1
        return self._look_up(function, starts, keys) + firsts[chunk_of_key]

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
