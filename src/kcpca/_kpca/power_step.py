"""One fused pass: the rows' scores on some directions, and K(landmarks, rows) times those."""

from typing import NamedTuple

import numpy as np

from kcpca._eigen import all_eigenpairs, whitener
from kcpca._kpca.expansion import Directions
from kcpca._kpca.rayleigh_ritz import Scores, room_for_scores
from kcpca._kpca.subspace import Subspace, leverage_sampler
from kcpca._kpca.target import Target
from kcpca._rows import Block, Draw, Drawn, Rows, add_fields
from kcpca._subsets import LandmarkKernel, Span
from kcpca._typing import Array


class PowerStep(NamedTuple):
    subspace: Subspace  # of the directions, centred, and the spare ones in order
    span: Span
    products: Array  # K(landmarks, rows) Z
    means: Array  # of K(landmarks, rows), if they are taken off
    scores: Scores

    def within_span(self) -> tuple[Array, Array, Array]:
        """Orthonormal scores U, turned so that the landmarks' shares of K U are orthogonal.

        Returns the mixing that gives U, those shares' coefficients, and their squared norms.
        """
        span, floor = self.span, self.span.blocks.floor
        values, to_unit = all_eigenpairs(self.scores.squares).above(floor)
        to_unit = to_unit / np.sqrt(values)
        coordinates = span.coordinates(self.products @ to_unit)
        variances, turn = all_eigenpairs(coordinates.T @ coordinates).above(floor)
        return to_unit @ turn, span.coefficients(coordinates @ turn), variances

    def nystrom_directions(self) -> Directions:
        """Those shares as unit directions. They are what a stream can know of the rows."""
        (_, images, variances), old = self.within_span(), self.scores.expansion
        coefficients = images / np.sqrt(variances)
        return Directions(
            old._replace(coefficients=coefficients, offset=self.means @ coefficients), variances
        )


class Sums(NamedTuple):
    products: Array  # K(landmarks, rows) [Z, 1]
    scores: Array  # of the components alone, as is the next
    squares: Array
    trace: float


def power_step(
    rows: Rows,
    kernel: LandmarkKernel,
    span: Span,
    start: Directions,
    target: Target,
    rng: np.random.Generator,
    row_chances: Array | None = None,
) -> PowerStep:
    """Applies the covariance of the rows to the directions. Rows that are a sample had chances."""
    engine, expansion, blocks = kernel.engine, start.expansion, span.blocks
    count = min(target.n_components, len(start.variances))
    sampler, gains = leverage_sampler(rows, start, count, rng)
    kept = room_for_scores(rows, count) if target.keeps_scores else None
    _, columns, offsets, *_ = expansion.with_mean()
    dtype = rows.points.dtype
    is_careful = rows.is_weighted or not engine.kernel.distance_power or engine.kernel.drop_constant

    def apply(block: Block) -> tuple[Sums, Draw]:
        first, weights = block.first, block.weights
        scores = (
            np.empty((len(weights), count), dtype) if kept is None else kept[first:][: len(weights)]
        )
        own_engine, X, Y = kernel.operands(block)
        products, explained = own_engine.power_step(
            X, Y, columns, offsets, np.append(gains, 0), weights, scores
        )
        diagonal = engine.diagonal(block.points)
        sums = Sums(products, *_moments(scores, weights, is_careful), float(weights @ diagonal))
        return sums, sampler.draw(block, np.subtract(diagonal, explained, out=explained))

    engine.progress.start("power step", rows.n_rows * len(columns))
    sums, draw = rows.reduce(
        apply, lambda a, b: (add_fields(a[0], b[0]), sampler.merge(a[1], b[1])), 2 * count
    )

    # Centre all that was summed.
    weight, coefficients = rows.total_weight * blocks.center, expansion.coefficients
    products, means = sums.products[:, :-1], sums.products[:, -1] / rows.total_weight
    shift = (means @ coefficients - expansion.offset) * blocks.center
    shift[:count] = sums.scores * (blocks.center / rows.total_weight)
    products = products - np.outer(means, weight * shift)
    squares = coefficients.T @ products
    squares = (squares + squares.T) / 2
    squares[:count, :count] = sums.squares - weight * np.outer(shift[:count], shift[:count])
    expansion = expansion._replace(offset=expansion.offset + shift)
    if blocks.center:
        mean, norms = span.nearest_points(means[:, None])
        expansion = expansion._replace(mean=mean[:, 0], mean_norm=float(norms[0]))
    total = float(sums.trace - weight * (2 * expansion.mean @ means - expansion.mean_norm))

    mixing = _spare_in_order(squares, count, blocks.floor)
    expansion, squares = expansion.mixed(mixing), mixing.T @ squares @ mixing
    directions, variances = Directions(expansion, squares.diagonal().copy()), squares.diagonal()
    n_needed = min(target.count_among(variances[:count], total), count)
    drawn = Drawn.of(rows, sampler, draw)
    subspace = Subspace(rows, engine, directions, n_needed, total, drawn, row_chances)
    scores = Scores(expansion, count, squares, total, kept, shift[:count])
    return PowerStep(subspace, span, products @ mixing, means * blocks.center, scores)


def _moments(scores: Array, weights: Array, is_careful: bool) -> tuple[Array, Array]:
    """Sums and squares. Short runs of plain scores lose nothing in their own precision."""
    if is_careful:
        scores = scores.astype(float, copy=False)
        return weights @ scores, scores.T @ (scores * weights[:, None])
    runs, ones = np.array_split(scores, 1 + len(scores) // 4096), np.ones(4096, scores.dtype)
    sums = np.sum([ones[: len(run)] @ run for run in runs], axis=0, dtype=float)
    return sums, np.sum([run.T @ run for run in runs], axis=0, dtype=float)


def _spare_in_order(squares: Array, count: int, floor: float) -> Array:
    """Leaves the first directions alone, and gives the others uncorrelated scores, in order."""
    whitening = whitener(squares[:count, :count], floor) if count else np.empty((0, 0))
    shared = whitening.T @ squares[:count, count:]
    _, turn = all_eigenpairs(squares[count:, count:] - shared.T @ shared).above(floor)
    mixing = np.eye(len(squares), count + turn.shape[1])
    mixing[:, count:] = np.vstack([-whitening @ (shared @ turn), turn])
    return mixing
