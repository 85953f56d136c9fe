"""A power step against the data, within the span of the landmarks."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import svd

from kcpca._eigen import all_eigenpairs
from kcpca._engine import Engine
from kcpca._kpca.expansion import Expansion
from kcpca._rows import Block, Draw, Rows, Sample, Sampler
from kcpca._subsets import Span
from kcpca._typing import Array

N_PROBES = 256


class ScoreMoments(NamedTuple):
    """The mean over the rows of [1, z] [1, z]', for their scores z on these directions."""

    expansion: Expansion
    products: Array  # the upper triangle, which has less rounding


class Refined(NamedTuple):
    expansion: Expansion
    probes: Sample  # rows on which to check it: half uniform, half by their residual
    at_start: ScoreMoments


def power_step(
    rows: Rows, engine: Engine, span: Span, start: Expansion, rng: np.random.Generator
) -> Refined:
    """Applies the covariance of the rows to the directions, in one fused pass."""
    columns, offsets = start.with_mean()
    sampler = Sampler(rows, N_PROBES, rng)

    def apply(block: Block) -> tuple[Array, Draw]:
        images, explained = engine.power_step(
            block.points, start.points, columns, offsets, block.weights
        )
        return images, sampler.draw(block, engine.diagonal(block.points) - explained)

    engine.progress.start("power step", rows.n_rows * len(columns))
    sums, draw = rows.reduce(apply, lambda a, b: (a[0] + b[0], sampler.merge(a[1], b[1])))
    images, means = sums[:, :-1], sums[:, -1] / rows.total_weight
    mean, mean_norm = start.mean, start.mean_norm
    mean_scores = means @ start.coefficients - start.offset
    squares = start.coefficients.T @ images / rows.total_weight
    squares -= np.outer(start.offset, mean_scores)
    products = np.triu(np.block([[1, mean_scores], [mean_scores[:, None], squares]]))
    if span.blocks.center:
        images = images - np.outer(means, rows.total_weight * mean_scores)
        nearest, norms = span.nearest_points(means[:, None])
        mean, mean_norm = nearest[:, 0], norms[0]

    # With Y = Cov Q, the covariance is close to Y (Q'Y)^-1 Y'. Its eigenvectors are those of the
    # power step, already in order, so that the next pass can leave the spare ones behind.
    values, mixing = all_eigenpairs(start.coefficients.T @ images).above(span.blocks.floor)
    root = span.coordinates(images @ (mixing / np.sqrt(values)))
    if root.size:
        root = svd(root, full_matrices=False, check_finite=False, lapack_driver="gesvd")[0]
    coefficients = span.coefficients(root if root.size else root[:, :0])
    offset = means @ coefficients * span.blocks.center
    expansion = Expansion(start.points, coefficients, offset, mean, float(mean_norm))
    return Refined(expansion, sampler.sample(draw), ScoreMoments(start, products))
