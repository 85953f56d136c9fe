"""Classical scaling: kernel PCA of -1/2 times the squared lengths."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._conditioning import condition
from kcpca._eigen import all_eigenpairs, signs
from kcpca._engine import Engine, Kernel, Progress, StoredGram, as_precomputed
from kcpca._kpca import Target, exact
from kcpca._rows import Rows
from kcpca._threads import over_spans
from kcpca._typing import Array

BLOCK_VALUES = 1 << 21


class Scaling(NamedTuple):
    """Lengths D to the landmarks go to -D^2 / 2 coefficients - offset."""

    coefficients: Array
    offset: Array

    def place(self, lengths: Callable[[slice], Array], n_rows: int, n_jobs: int | None) -> Array:
        """`lengths` gives those of some of the rows, in an array of float64 that we may change."""
        embedding, step = (
            np.empty((n_rows, len(self.offset))),
            1 + BLOCK_VALUES // len(self.coefficients),
        )
        engine, columns = (
            Engine(Kernel("precomputed"), n_jobs=n_jobs),
            np.arange(len(self.coefficients)),
        )
        for first in range(0, n_rows, step):
            rows = slice(first, first + step)
            values = as_precomputed(minus_half_squared(lengths(rows)))
            engine.matmul(values, columns, self.coefficients, self.offset, embedding[rows])
        return embedding

    def error(self, lengths: Array, n_jobs: int | None) -> float:
        """From the differences themselves: those of their sums of squares would cancel."""
        order = len(lengths)
        both = Scaling(
            np.column_stack([self.coefficients, np.full(order, 1 / order)]),
            np.append(self.offset, 0),
        )
        placed = both.place(lambda rows: lengths[rows].astype(np.float64), order, n_jobs)
        placed, means = placed[:, :-1] - placed[:, :-1].mean(axis=0), placed[:, -1]
        means -= means.mean() / 2

        def squares(rows: slice) -> float:
            rest = minus_half_squared(lengths[rows].astype(np.float64)) - means - means[rows, None]
            rest -= placed[rows] @ placed.T
            return float(np.vdot(rest, rest))

        return float(np.sqrt(sum(over_spans(squares, order, lengths.size // 200_000, 1))) / order)


def classical_scaling(
    lengths: Array, sources: Array, count: int, tol: float, n_jobs: int | None, progress: Progress
) -> tuple[Scaling, Array]:
    """Of the lengths from each row to the sources. Also gives the rows' embedding."""
    n_rows, count = len(lengths), min(count, len(sources))
    if len(sources) == n_rows:  # there is no room for a second matrix, and the root is exact
        _in_place(minus_half_squared, lengths, n_jobs)
        result = _decompose(lengths, count, tol, n_jobs, progress)
        _in_place(lambda part: np.sqrt(np.multiply(part, -2, out=part), out=part), lengths, n_jobs)
        return result

    scaling, _ = _decompose(
        minus_half_squared(lengths[sources].astype(np.float64)), count, tol, n_jobs, progress
    )
    embedding = scaling.place(lambda rows: lengths[rows].astype(np.float64), n_rows, n_jobs)
    # The axes become those of all the rows, and not of the landmarks alone.
    mean = embedding.mean(axis=0)
    embedding -= mean
    rotation = all_eigenpairs(embedding.T @ embedding).vectors
    rotation *= signs(embedding @ rotation)
    return Scaling(
        scaling.coefficients @ rotation, (scaling.offset + mean) @ rotation
    ), embedding @ rotation


def minus_half_squared(lengths: Array) -> Array:
    """In place."""
    with np.errstate(over="ignore"):
        lengths *= lengths
    lengths *= -0.5
    return lengths


def _in_place(function: Callable[[Array], object], matrix: Array, n_jobs: int | None) -> None:
    for _ in over_spans(
        lambda rows: function(matrix[rows]), len(matrix), matrix.size // 300_000, n_jobs
    ):
        pass


def _decompose(
    matrix: Array, count: int, tol: float, n_jobs: int | None, progress: Progress
) -> tuple[Scaling, Array]:
    # No path is more than twice the longest from one row.
    if (
        not 1e3 * np.finfo(matrix.dtype).tiny ** 0.5
        < (-float(matrix[0].min()) or 1)
        < np.finfo(matrix.dtype).max / 8
    ):
        raise ValueError(
            f"The squared lengths of the paths are out of {matrix.dtype}'s range. Rescale X."
        )
    rows, rng = Rows(StoredGram(matrix, np.arange(len(matrix)))), np.random.default_rng(0)
    pilot = condition(rows, Engine(Kernel("precomputed"), False, n_jobs, progress), rng)
    fit = exact(rows, pilot, Target(count, None, tol, True), rng, center=True)
    assert fit.scores is not None
    _, coefficients, offset, *_ = fit.expansion.first(count)
    return Scaling(coefficients, offset), np.pad(
        fit.scores, ((0, 0), (0, count - fit.scores.shape[1]))
    )
