"""The last pass: Rayleigh-Ritz on the scores, and the error of the result."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._checks import check_memory
from kcpca._eigen import all_eigenpairs, signs
from kcpca._engine import Engine, precision, rotate
from kcpca._kpca.expansion import Directions, Expansion
from kcpca._rows import Block, Rows, Sample, add_fields
from kcpca._typing import Array, Points


def residual(
    images: Array, eigenvalues: Array, scores: Array | float, probes: Sample | None = None
) -> Array:
    """R = Kc Z / eigenvalues - Z, from K Z and Z at some rows.

    Probes also centre it, by their estimate of a mean that would take all N^2 kernel values.
    """
    values = images / eigenvalues - scores
    return values if probes is None else values - probes.weights @ values / probes.weights.sum()


class Fit(NamedTuple):
    """A model and its measure, by the `residual` R of its scores Z."""

    engine: Engine
    expansion: Expansion
    eigenvalues: Array  # those that are not zero
    total_variance: float  # in the same units: a weighted sum of squares
    floor: float  # at which an eigenvalue is zero
    squared_residuals: Array  # R on the probes, squared and weighted
    chances: Array  # that the probes had
    scores: Array | None  # Z, if it was asked for
    runner_up: float = 0  # the most that a component may have, of those measured but left out

    @property
    def unexplained(self) -> float:
        return float(self.total_variance - self.eigenvalues.sum())

    @property
    def is_indefinite(self) -> bool:
        """Whether negative eigenvalues show in the total, so that it has no shares."""
        return self.unexplained < -1e-3 * abs(self.total_variance) - 10 * self.floor

    @property
    def directions(self) -> Directions:
        return Directions(self.expansion, self.eigenvalues)

    def importance(self) -> Callable[[Points], Array]:
        """Of a row as a landmark: it is unexplained, or a component would be lost without it."""
        engine, expansion, values = self.engine, self.expansion, self.eigenvalues
        gains = max(values[-1:].sum(), self.unexplained / (4 * len(values) or 1)) / values

        def of(points: Points) -> Array:
            scores, residuals = expansion.scores_and_residuals(engine, points)
            return np.abs(residuals) + np.square(scores) @ gains

        return of

    def first(self, count: int) -> "Fit":
        bounds = (self.eigenvalues * (1 + self.column_errors()))[count:]
        return self._replace(
            runner_up=float(bounds.max(initial=self.runner_up)),
            expansion=self.expansion.first(min(count, len(self.eigenvalues))),
            eigenvalues=self.eigenvalues[:count],
            squared_residuals=self.squared_residuals[:, :count],
        )

    def error(self, deviations: float = 0) -> float:
        """|R| / |Z|, raised by some standard deviations of its estimate."""
        if not len(self.eigenvalues):
            return 0.0
        terms = self.squared_residuals.sum(axis=1) / self.eigenvalues.sum()
        return float(self._root_of_sum(terms, deviations))

    def column_errors(self, deviations: float = 0) -> Array:
        """The same for each column. As a rule, its eigenvalue is too low by less than that."""
        return self._root_of_sum(self.squared_residuals / self.eigenvalues, deviations)

    def _root_of_sum(self, terms: Array, deviations: float) -> Array:
        return np.sqrt(terms.sum(axis=0) + deviations * np.sqrt((1 - self.chances) @ terms**2))


class ScoreSums(NamedTuple):
    """Weighted sums over the rows, of their scores z and their products m with the mean."""

    scores: Array  # [z, m]
    squares: Array  # z z'
    trace: float  # k(x, x)
    images: Array  # k(probe, x) [z, 1]
    at_probes: list[Array]  # z, not summed


class RayleighRitz(NamedTuple):
    """How to run the pass."""

    engine: Engine  # which will project new rows
    probing_engine: Engine  # may be less precise
    probes: Sample
    center: bool
    floor: float
    keeps_scores: bool
    rotates: bool = True

    def run(self, rows: Rows, expansion: Expansion, n_spare: int = 0) -> Fit:
        """Centres the scores, rotates them to be orthogonal, and measures them.

        The last `n_spare` directions are only measured, for the fit's `runner_up`.
        """
        width, probes, floor = expansion.width, self.probes, self.floor
        count, scores = width - n_spare, None
        if self.keeps_scores and count:
            n_bytes = rows.n_rows * count * rows.points.dtype.itemsize
            check_memory(n_bytes, "The result", "Call fit, and transform fewer rows at a time.")
            scores = np.empty((rows.n_rows, count), rows.points.dtype)
        sums = self._add_up(rows, expansion, scores)
        shift = sums.scores[:width] / rows.total_weight * self.center
        squares = sums.squares - rows.total_weight * np.outer(shift, shift)

        values, rotation = squares.diagonal()[:count], np.eye(count)
        if count and self.rotates:
            pairs = all_eigenpairs(squares[:count, :count])
            floor = max(floor, precision.zero_level(pairs.values[0], rows.points.dtype))
            values, rotation = pairs.above(floor)
        probed = np.concatenate(sums.at_probes) - shift
        rotation = rotation * signs(probed[:, :count] @ rotation)

        # What the spare directions' scores have of the others' is taken out.
        shared = rotation.T @ squares[:count, count:]
        mixing = np.block(
            [
                [rotation, -rotation @ (shared / values[:, None])],
                [np.zeros((n_spare, len(values))), np.eye(n_spare)],
            ]
        )
        spare_values = squares.diagonal()[count:] - (1 / values) @ shared**2
        all_values = np.append(values, np.maximum(spare_values, floor))
        images = sums.images[:, :width] - np.outer(sums.images[:, width], shift)
        residuals = residual(
            images @ mixing, all_values, probed @ mixing, probes if self.center else None
        )

        # The expansion's mean is near the true one: this errs by their squared distance.
        mean_product = sums.scores[width] / rows.total_weight
        mean_norm = mean_product if np.isnan(expansion.mean_norm) else expansion.mean_norm
        total_variance = sums.trace - rows.total_weight * (2 * mean_product - mean_norm)

        expansion = expansion._replace(offset=expansion.offset + shift).first(count)
        expansion = expansion._replace(mean_norm=float(mean_norm), rotation=rotation)
        if scores is not None and len(values):
            scores = rotate(scores, rotation, self.engine.n_jobs, shift[:count] @ rotation)
        return Fit(
            self.engine,
            expansion if self.engine.float32 and len(values) else expansion.folded(),
            all_values,
            float(total_variance),
            floor,
            probes.weights[:, None] * residuals**2,
            np.minimum(probes.chances, 1),
            scores if len(values) else None,
        ).first(len(values))

    def _add_up(self, rows: Rows, expansion: Expansion, scores: Array | None) -> ScoreSums:
        columns, offsets = expansion.with_mean().coefficients, np.append(expansion.offset, 0)
        indices = self.probes.indices
        probe_points = rows.whole().points if len(indices) == rows.n_rows else rows.take(indices)

        is_weighted = rows.is_weighted

        def add_block(block: Block) -> ScoreSums:
            start, stop = block.first, block.first + len(block.weights)
            both = np.empty((stop - start, len(offsets)))
            self.engine.matmul(block.points, expansion.points, columns, offsets, both)
            if scores is not None:
                scores[start:stop] = both[:, : scores.shape[1]]
            at_probes = both[indices[(start <= indices) & (indices < stop)] - start, :-1]
            mean_product = block.weights @ both[:, -1]

            both[:, -1] = 1
            weighted = both * block.weights[:, None] if is_weighted else both
            squares = weighted.T @ both
            return ScoreSums(
                np.append(squares[-1, :-1], mean_product),
                squares[:-1, :-1],
                float(block.weights @ self.engine.diagonal(block.points)),
                self.probing_engine.matmul(probe_points, block.points, weighted),
                [at_probes] if len(at_probes) else [],
            )

        self.engine.progress.start("checking", rows.n_rows * (len(columns) + len(indices)))
        if expansion.points is probe_points:  # one block, to use the symmetry
            return add_block(rows.whole())
        return rows.reduce(add_block, add_fields, width=2 * len(offsets))
