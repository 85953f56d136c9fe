"""The last pass: Rayleigh-Ritz on the scores, and the error of the result."""

from typing import Any, NamedTuple

import numpy as np

from kcpca._checks import check_memory
from kcpca._eigen import all_eigenpairs, signs
from kcpca._engine import Engine
from kcpca._kpca.expansion import Expansion
from kcpca._rows import Block, Rows, Sample, add_fields
from kcpca._typing import Array


def zero_level(largest: float, dtype: np.dtype[Any]) -> float:
    """Eigenvalues up to this count as zero, as in scikit-learn."""
    return float(largest) * (2e-7 if dtype == np.float32 else 1e-12)


class Fit(NamedTuple):
    """A model and its measure. With Z its scores, R = Kc Z / eigenvalues - Z is its residual."""

    engine: Engine
    expansion: Expansion
    eigenvalues: Array  # those that are not zero
    total_variance: float  # in the same units: a weighted sum of squares
    floor: float  # at which an eigenvalue is zero
    squared_residuals: Array  # R on the probes, squared and weighted
    chances: Array  # that the probes had
    scores: Array | None  # Z, if it was asked for

    @property
    def unexplained(self) -> float:
        return float(self.total_variance - self.eigenvalues.sum())

    @property
    def is_indefinite(self) -> bool:
        """Whether negative eigenvalues show in the total, so that it has no shares."""
        return self.unexplained < -1e-3 * abs(self.total_variance) - 10 * self.floor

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
        squares = self.squared_residuals.sum(axis=0) / self.eigenvalues
        return float(np.sqrt(squares.max(initial=0)))


class Sums(NamedTuple):
    """Weighted sums over the rows, of their scores z and their products m with the mean."""

    scores: Array  # [z, m]
    squares: Array  # z z'
    trace: float  # k(x, x)
    images: Array  # k(probe, x) [z, 1]
    at_probes: list[Array]  # z, not summed


class Check(NamedTuple):
    """How to run the pass."""

    engine: Engine  # which will project new rows
    probing_engine: Engine  # may be less precise
    probes: Sample
    center: bool
    floor: float
    keeps_scores: bool
    rotates: bool = True

    def run(self, rows: Rows, expansion: Expansion) -> Fit:
        """Centres the scores, rotates them to be orthogonal, and measures them."""
        width, probes, floor = expansion.width, self.probes, self.floor
        scores = None
        if self.keeps_scores and width:
            n_bytes = rows.n_rows * width * rows.points.dtype.itemsize
            check_memory(n_bytes, "The result", "Call fit, and transform fewer rows at a time.")
            scores = np.empty((rows.n_rows, width), rows.points.dtype)
        sums = self._add_up(rows, expansion, scores)
        shift = sums.scores[:width] / rows.total_weight * self.center
        squares = sums.squares - rows.total_weight * np.outer(shift, shift)

        values, rotation = squares.diagonal(), np.eye(width)
        if width and self.rotates:
            pairs = all_eigenpairs(squares)
            floor = max(floor, zero_level(pairs.values[0], rows.points.dtype))
            values, rotation = pairs.above(floor)
        probed = np.concatenate(sums.at_probes) - shift
        rotation = rotation * signs(probed @ rotation)

        images = sums.images[:, :width] - np.outer(sums.images[:, width], shift)
        residuals = images @ rotation / values - probed @ rotation
        if self.center:  # the probes' estimate of a mean that would take all N^2 kernel values
            residuals -= probes.weights @ residuals / probes.weights.sum()

        # The expansion's mean is near the true one: this errs by their squared distance.
        mean_product = sums.scores[width] / rows.total_weight
        mean_norm = mean_product if np.isnan(expansion.mean_norm) else expansion.mean_norm
        total_variance = sums.trace - rows.total_weight * (2 * mean_product - mean_norm)

        expansion = expansion._replace(
            offset=expansion.offset + shift, mean_norm=float(mean_norm), rotation=rotation
        )
        if scores is not None and len(values):
            scores = self.engine.rotate(scores, rotation, shift @ rotation)
        return Fit(
            self.engine,
            expansion if self.engine.single and len(values) else expansion.folded(),
            values,
            float(total_variance),
            floor,
            probes.weights[:, None] * residuals**2,
            np.minimum(probes.chances, 1),
            scores if len(values) else None,
        )

    def _add_up(self, rows: Rows, expansion: Expansion, scores: Array | None) -> Sums:
        columns, offsets = expansion.with_mean()[0], np.append(expansion.offset, 0)
        numbers = self.probes.numbers
        probe_points = rows.whole().points if len(numbers) == rows.n_rows else rows.take(numbers)

        is_weighted = rows.is_weighted

        def add_block(block: Block) -> Sums:
            start, stop = block.first, block.first + len(block.weights)
            both = np.empty((stop - start, len(offsets)))
            self.engine.matmul(block.points, expansion.points, columns, offsets, both)
            if scores is not None:
                scores[start:stop] = both[:, :-1]
            at_probes = both[numbers[(start <= numbers) & (numbers < stop)] - start, :-1]
            mean_product = block.weights @ both[:, -1]

            both[:, -1] = 1
            weighted = both * block.weights[:, None] if is_weighted else both
            squares = weighted.T @ both
            return Sums(
                np.append(squares[-1, :-1], mean_product),
                squares[:-1, :-1],
                float(block.weights @ self.engine.diagonal(block.points)),
                self.probing_engine.matmul(probe_points, block.points, weighted),
                [at_probes] if len(at_probes) else [],
            )

        self.engine.progress.start("checking", rows.n_rows * (len(columns) + len(numbers)))
        if expansion.points is probe_points:  # one block, to use the symmetry
            return add_block(rows.whole())
        return rows.reduce(add_block, add_fields, width=2 * len(offsets))
