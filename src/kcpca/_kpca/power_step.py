"""A power step against the data, within the span of the landmarks."""

import numpy as np
from scipy.linalg import svd

from kcpca._eigen import all_eigenpairs
from kcpca._engine import Engine
from kcpca._kpca.expansion import Directions, Expansion
from kcpca._kpca.subspace import Subspace, leverage_sampler
from kcpca._kpca.target import Target
from kcpca._rows import Block, Draw, Drawn, Rows
from kcpca._subsets import Span
from kcpca._typing import Array


def power_step(
    rows: Rows,
    engine: Engine,
    span: Span,
    start: Directions,
    target: Target,
    rng: np.random.Generator,
) -> Subspace:
    """Applies the covariance of the rows to the directions, in one fused pass."""
    expansion, count = start.expansion, min(target.n_components, len(start.variances))
    sampler, gains = leverage_sampler(rows, start, count, rng)
    lengths = np.sqrt(np.append(gains, 1))  # so that the engine's residual is the sampler's score
    columns, offsets = (each * lengths for each in expansion.with_mean()[1:3])

    def apply(block: Block) -> tuple[Array, Draw]:
        images, explained = engine.power_step(
            block.points, expansion.points, columns, offsets, block.weights
        )
        return images, sampler.draw(block, engine.diagonal(block.points) - explained)

    engine.progress.start("power step", rows.n_rows * len(columns))
    sums, draw = rows.reduce(apply, lambda a, b: (a[0] + b[0], sampler.merge(a[1], b[1])))
    images, means = sums[:, :-1] / lengths[:-1], sums[:, -1] / rows.total_weight
    mean, mean_norm = expansion.mean, expansion.mean_norm
    if span.blocks.center:
        mean_scores = means @ expansion.coefficients - expansion.offset
        images = images - np.outer(means, rows.total_weight * mean_scores)
        nearest, norms = span.nearest_points(means[:, None])
        mean, mean_norm = nearest[:, 0], norms[0]

    # With Y = Cov Q, the covariance is close to Y (Q'Y)^-1 Y'. Its eigenvectors are those of the
    # power step, already in order, so that the next pass can leave the spare ones behind.
    squares = expansion.coefficients.T @ images
    values, mixing = all_eigenpairs(squares).above(span.blocks.floor)
    axes, roots = span.coordinates(images @ (mixing / np.sqrt(values))), np.empty(0)
    if axes.size:
        axes, roots, _ = svd(axes, full_matrices=False, check_finite=False, lapack_driver="gesvd")
    coefficients = span.coefficients(axes[:, : np.count_nonzero(roots**2)])
    offset = means @ coefficients * span.blocks.center
    stepped = Expansion(expansion.points, coefficients, offset, mean, float(mean_norm))
    total = float(draw.total_score + squares.diagonal() @ gains)
    variances = roots[: stepped.width] ** 2
    count = min(target.count_among(variances, total), count, stepped.width)
    return Subspace(Directions(stepped, variances), count, total, Drawn(sampler, draw))
