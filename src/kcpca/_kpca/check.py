"""The last pass: Rayleigh-Ritz on the scores, and the error of the result."""

from typing import NamedTuple

import numpy as np

from kcpca._eigen import all_eigenpairs, signs
from kcpca._engine import Engine
from kcpca._kpca.expansion import Expansion
from kcpca._rows import Block, Rows, Sample, add_fields
from kcpca._typing import Array


class Fit(NamedTuple):
    """A model and its measure. With Z its scores, R = Kc Z / eigenvalues - Z is its residual."""

    engine: Engine
    expansion: Expansion
    eigenvalues: Array  # those that are not zero
    total_variance: float  # in the same units: a weighted sum of squares
    floor: float  # at which an eigenvalue is zero
    squared_residuals: Array  # R on the probes, squared and weighted
    chances: Array  # that the probes had

    def first(self, count: int) -> "Fit":
        return self._replace(
            expansion=self.expansion.first(min(count, len(self.eigenvalues))),
            eigenvalues=self.eigenvalues[:count],
            squared_residuals=self.squared_residuals[:, :count],
        )

    def error(self, deviations: float = 0) -> float:
        """|R| / |Z|, raised by some standard deviations of its estimate."""
        if not len(self.eigenvalues):
            return 0.0
        terms = self.squared_residuals.sum(axis=1) / self.eigenvalues.sum()
        return float(np.sqrt(terms.sum() + deviations * np.sqrt((1 - self.chances) @ terms**2)))

    def worst_column_error(self) -> float:
        return float(
            np.sqrt((self.squared_residuals.sum(axis=0) / self.eigenvalues).max(initial=0))
        )


class Sums(NamedTuple):
    """Weighted sums over the rows, of their scores z and their products m with the mean."""

    scores: Array  # [z, m]
    squares: Array  # z z'
    trace: float  # k(x, x)
    images: Array  # k(probe, x) [z, 1]
    at_probes: list[Array]  # z, not summed


def check(
    rows: Rows,
    engine: Engine,
    expansion: Expansion,
    probes: Sample,
    center: bool,
    floor: float,
    rotate: bool = True,
) -> Fit:
    """Centres the scores, rotates the directions to make them orthogonal, and measures them."""
    width = len(expansion.offset)
    sums = _add_up(rows, engine, expansion, probes)
    shift = sums.scores[:width] / rows.total_weight * center
    squares = sums.squares - rows.total_weight * np.outer(shift, shift)

    values, rotation = squares.diagonal(), np.eye(width)
    if width and rotate:
        values, rotation = all_eigenpairs(squares)
        zero_share = 2e-7 if rows.points.dtype == np.float32 else 1e-12
        floor = max(floor, zero_share * values[0])
        values, rotation = values[values > floor], rotation[:, values > floor]
    scores = np.concatenate(sums.at_probes) - shift
    rotation = rotation * signs(scores @ rotation)

    images = (sums.images[:, :width] - np.outer(sums.images[:, width], shift)) @ rotation
    residuals = images / values - scores @ rotation
    if center:  # the probes' estimate of a mean that would take all N^2 kernel values
        residuals -= probes.weights @ residuals / probes.weights.sum()

    # The expansion's mean is near the true one: this errs by their squared distance.
    mean_product = sums.scores[width] / rows.total_weight
    own_norm = mean_product if np.isnan(expansion.mean_norm) else expansion.mean_norm
    total_variance = sums.trace - rows.total_weight * (2 * mean_product - own_norm)
    coefficients, offset = expansion.coefficients @ rotation, (expansion.offset + shift) @ rotation
    return Fit(
        engine,
        Expansion(expansion.points, coefficients, offset, expansion.mean, float(own_norm)),
        values,
        float(total_variance),
        floor,
        probes.weights[:, None] * residuals**2,
        np.minimum(probes.chances, 1),
    )


def _add_up(rows: Rows, engine: Engine, expansion: Expansion, probes: Sample) -> Sums:
    columns, offsets = expansion.with_mean()[0], np.append(expansion.offset, 0)
    probes_all = len(probes.numbers) == rows.n_rows
    probe_points = rows.whole().points if probes_all else rows.take(probes.numbers)

    def add_block(block: Block) -> Sums:
        size = len(block.weights)
        both = np.empty((size, len(offsets)), order="F")
        engine.matmul(block.points, expansion.points, columns, offsets, both)
        first, stop = np.searchsorted(probes.numbers, [block.first, block.first + size])
        at_probes = both[probes.numbers[first:stop] - block.first, :-1]
        totals = block.weights @ both

        both[:, -1] = 1
        weighted = both * block.weights[:, None] if rows.is_weighted else both
        return Sums(
            totals,
            weighted[:, :-1].T @ both[:, :-1],
            block.weights @ engine.diagonal(block.points),
            engine.matmul(probe_points, block.points, weighted),
            [at_probes],
        )

    engine.progress.start("checking", rows.n_rows * (len(columns) + len(probes.numbers)))
    if probes_all and expansion.points is probe_points:  # one block, to use the symmetry
        return add_block(rows.whole())
    return rows.reduce(add_block, add_fields, width=2 * len(offsets))
