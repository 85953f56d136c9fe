"""Classical multidimensional scaling (MDS): kernel PCA of -1/2 times the squared lengths."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kcpca._eigen import all_eigenpairs, signs
from kcpca._engine import PRECOMPUTED, Engine, Progress, row_blocks
from kcpca._kpca import Expansion, Target, exact, first_columns
from kcpca._parallel.threads import over_blocks
from kcpca._rows import Rows
from kcpca._rows.conditioning import condition
from kcpca._typing import Array, GramRows, StoredGram, saved_as

PLACED_VALUES = 1 << 21  # lengths that are held at once


@saved_as("scaling", "expansion unit")
class LandmarkMDS(NamedTuple):
    """Lengths D to the landmarks, in the unit, are projected as the kernel values -D^2 / 2."""

    expansion: Expansion
    unit: float  # a power of two, which keeps the squares in range

    def place(self, lengths: Callable[[slice], Array], n_rows: int, n_jobs: int | None) -> Array:
        """`lengths` gives those of some of the rows, in an array of float64 that we may change."""
        embedding = np.empty((n_rows, self.expansion.width))
        engine = Engine(PRECOMPUTED, n_jobs=n_jobs)
        for rows in row_blocks(n_rows, 1 + PLACED_VALUES // len(self.expansion.coefficients)):
            values = GramRows(minus_half_squared(lengths(rows), self.unit))
            embedding[rows] = self.expansion.unrotated_scores(engine, values)
        return embedding * self.unit

    def error(self, lengths: Array, n_jobs: int | None) -> float:
        """From the differences themselves: those of their sums of squares would cancel."""
        order = len(lengths)
        with_mean = self.expansion._replace(mean=np.full(order, 1 / order)).with_mean()
        both = self._replace(expansion=with_mean)
        placed = both.place(lambda rows: lengths[rows].astype(float), order, n_jobs) / self.unit
        placed, means = placed[:, :-1] - placed[:, :-1].mean(axis=0), placed[:, -1]
        means -= means.mean() / 2

        def squares(rows: slice) -> float:
            rest = minus_half_squared(lengths[rows].astype(np.float64), self.unit) - means
            rest -= means[rows, None]
            rest -= placed[rows] @ placed.T
            return float(np.vdot(rest, rest))

        total = sum(over_blocks(squares, order, lengths.size // 200_000, 1))
        return float(np.sqrt(total) / order * self.unit**2)


def classical_scaling(
    lengths: Array, sources: Array, count: int, tol: float, n_jobs: int | None, progress: Progress
) -> tuple[LandmarkMDS, Array]:
    """Of the lengths from each row to the sources. Also gives the rows' embedding."""
    n_rows, count = len(lengths), min(count, len(sources))
    longest = float(lengths[sources[0]].max())  # no path is more than twice as long
    unit = 1.0 if 1e-3 < longest < 1e6 or not longest else 2.0 ** round(math.log2(longest))

    def decompose(matrix: Array) -> tuple[LandmarkMDS, Array]:
        rows, rng = Rows(StoredGram(matrix)), np.random.default_rng(0)
        pilot = condition(rows, Engine(PRECOMPUTED, False, n_jobs, progress), rng)
        fit = exact(rows, pilot, Target(count, None, tol, True), rng, center=True)
        assert fit.scores is not None
        _, coefficients, offset, *_ = fit.expansion.first(count)
        expansion = Expansion(np.arange(len(matrix)), coefficients, offset)
        return LandmarkMDS(expansion, unit), first_columns(fit.scores, count) * unit

    if len(sources) == n_rows:  # there is no room for a second matrix, and the root is exact
        n_blocks = lengths.size // 300_000
        list(over_blocks(lambda i: minus_half_squared(lengths[i], unit), n_rows, n_blocks, n_jobs))
        result = decompose(lengths)
        list(over_blocks(lambda i: _lengths_again(lengths[i], unit), n_rows, n_blocks, n_jobs))
        return result

    mds, _ = decompose(minus_half_squared(lengths[sources].astype(np.float64), unit))
    embedding = mds.place(lambda rows: lengths[rows].astype(np.float64), n_rows, n_jobs)
    # The axes become those of all the rows, and not of the landmarks alone.
    mean = embedding.mean(axis=0)
    embedding -= mean
    rotation = all_eigenpairs(embedding.T @ embedding).vectors
    rotation *= signs(embedding @ rotation)
    expansion = mds.expansion._replace(offset=mds.expansion.offset + mean / unit, rotation=rotation)
    return LandmarkMDS(expansion.folded(), unit), embedding @ rotation


def minus_half_squared(lengths: Array, unit: float = 1) -> Array:
    """In place."""
    if unit != 1:
        lengths /= unit
    lengths *= lengths
    lengths *= -0.5
    return lengths


def _lengths_again(values: Array, unit: float) -> None:
    np.sqrt(np.multiply(values, -2, out=values), out=values)
    if unit != 1:
        values *= unit
