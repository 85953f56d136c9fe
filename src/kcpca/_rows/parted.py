"""Weighted rows that come a part at a time. What is kept of them is a few numbers for each part."""

from collections.abc import Callable
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kcpca import _checks
from kcpca._engine import stored_values_per_row
from kcpca._rows.block import Block, Moments
from kcpca._rows.parts import Part, Parts
from kcpca._rows.rows import Rows, stack
from kcpca._typing import Array, Points

T = TypeVar("T")

EXAMPLE_ROWS = 64


def as_rows(points: Points | Parts, sample_weight: Any) -> Rows:
    if isinstance(points, Parts):
        return PartedRows(points, sample_weight)
    return Rows(points, _checks.check_weights(sample_weight, points.shape[0]), unit=None)


class Survey(NamedTuple):
    """What the first pass learns, while it checks the values."""

    parts: list[tuple[int, int, float, float, float]]  # given, kept; total, least, most weight
    moments: Moments | None
    example: Points

    @classmethod
    def of(cls, part: Part, _: None) -> "Survey":
        n_given = part.values.shape[0]
        points, weights = part.checked() if n_given else (part.values, np.empty(0))
        if weights is not None and not weights.any():
            return cls([(n_given, 0, 0, np.inf, 0)], None, None)
        rows = Rows(points, weights, unit=None)
        moments, unit = rows.moments(), rows.unit_weight
        counts = n_given, rows.n_rows, moments.weight, rows._lightest * unit, unit
        example = points[:1] if isinstance(points, np.ndarray) else points[:EXAMPLE_ROWS]
        return cls([counts], moments, example.copy())

    def merge(self, other: "Survey") -> "Survey":
        parts = self.parts + other.parts
        if self.moments is None or other.moments is None:
            return (other if self.moments is None else self)._replace(parts=parts)
        return Survey(parts, self.moments.merge(other.moments), self.example)


class PartedRows(Rows):
    """Each method does on the parts what it does on rows that are held, with the same result."""

    def __init__(self, parts: Parts, sample_weight: Any) -> None:
        self.points = parts = parts.weighted(sample_weight)
        self.is_remote, self.is_weighted = parts.is_remote, sample_weight is not None
        survey = parts.fold(Survey.of, dict.fromkeys(range(parts.n_parts)), Survey.merge)
        given, kept, totals, least, most = np.transpose(survey.parts)
        _checks.check_any_weight(survey.moments.weight if survey.moments else 0, sample_weight)

        self.example, self.known_moments = survey.example, survey.moments
        self.n_given, self.n_rows = int(given.sum()), int(kept.sum())
        self.unit_weight = float(most.max())
        self._lightest = float(least.min()) / self.unit_weight
        self._used = np.flatnonzero(kept)  # the parts with weight, to which the next two refer
        self._firsts = (np.cumsum(kept) - kept)[self._used].astype(np.intp)
        *starts, self.total_weight = np.cumsum([0, *totals[self._used] / self.unit_weight]).tolist()
        self._starts = np.array(starts)
        self._fetched: tuple[Array, Points] = np.empty(0, np.intp), None

    def of_kept(self, values: Array) -> Array:
        if self.has_all:
            return values
        parts = dict.fromkeys(range(self.points.n_parts))
        return values[stack(self.points.fold(lambda part, _: [part.weights != 0], parts, add))]

    def take(self, numbers: Array) -> Points:
        known, points = self._fetched
        if np.isin(numbers, known).all():
            return points[np.searchsorted(known, numbers)]
        return self._look_up(_take, self._firsts, numbers)

    def fetch(self, numbers: Array) -> None:
        if self.points.is_read_whole:  # where each `take` would read the parts again
            self._fetched = numbers, self.take(numbers)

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

        def reduce_part(part: Part, span: tuple[int, int]) -> T:
            first, stop = span
            rows = Rows(_checks.as_points(part.values), _weights_of(part), unit)
            if rows.n_rows != stop - first:
                raise ValueError("A chunk of X has changed between two passes. Call X.persist().")
            return rows.reduce(
                lambda block: function(block._replace(first=first + block.first)), merge, width
            )

        spans = pairwise([*self._firsts.tolist(), self.n_rows])
        return self.points.fold(
            reduce_part, dict(zip(self._used.tolist(), spans, strict=True)), merge
        )

    def _locate(self, positions: Array) -> Array:
        unit = self.unit_weight
        numbers = self._look_up(
            lambda part, own: Rows(part.values, _weights_of(part), unit)._locate(own),
            self._starts,
            positions,
        )
        return numbers + self._firsts[np.searchsorted(self._starts, positions, side="right") - 1]

    def _look_up(self, function: Callable[[Part, Array], Any], starts: Array, keys: Array) -> Any:
        """Asks each part about the keys from its start on, less that start."""
        order = np.argsort(keys, kind="stable")
        shares = np.split(keys[order], np.searchsorted(keys[order], starts[1:]))
        questions = {
            int(number): share - start
            for number, start, share in zip(self._used, starts, shares, strict=True)
            if len(share)
        }
        answers = stack(self.points.fold(lambda *both: [function(*both)], questions, add))
        return answers if (np.diff(order) == 1).all() else answers[np.argsort(order)]


def _weights_of(part: Part) -> Array | None:
    return None if part.weights is None else np.asarray(part.weights, np.float64)


def _take(part: Part, numbers: Array) -> Points:
    values = part.values if isinstance(part.values, np.ndarray) else _checks.as_points(part.values)
    return _checks.as_points(Rows(values, _weights_of(part)).take(numbers))
