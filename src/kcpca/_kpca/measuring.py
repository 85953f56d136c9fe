"""A pass that takes K Z at the probes exactly, for models that no power step has refined."""

from typing import NamedTuple

import numpy as np

from kcpca._engine import Engine
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.rayleigh_ritz import Probed, Scores, room_for_scores
from kcpca._rows import Block, Rows, Sample, add_fields
from kcpca._typing import Array


class ScoreSums(NamedTuple):
    """Weighted sums over the rows, of their scores z and their products m with the mean."""

    scores: Array  # [z, m]
    squares: Array  # z z'
    trace: float  # k(x, x)
    images: Array  # k(probe, x) [z, 1]
    at_probes: list[Array]  # z, not summed


def measuring_pass(
    rows: Rows,
    engine: Engine,
    expansion: Expansion,
    probes: Sample,
    keeps_scores: bool,
    probing_engine: Engine | None = None,
) -> tuple[Scores, Probed]:
    """The probes' engine may be less precise."""
    width, indices, is_weighted = expansion.width, probes.indices, rows.is_weighted
    kept = room_for_scores(rows, width) if keeps_scores else None
    columns, offsets = expansion.with_mean().coefficients, np.append(expansion.offset, 0)
    probe_points = rows.whole().points if len(indices) == rows.n_rows else rows.take(indices)

    def add_up(block: Block) -> ScoreSums:
        start, stop = block.first, block.first + len(block.weights)
        both = engine.matmul(block.points, expansion.points, columns, offsets)
        if kept is not None:
            kept[start:stop] = both[:, :-1]
        at_probes = both[indices[(start <= indices) & (indices < stop)] - start, :-1]
        mean_product = block.weights @ both[:, -1]

        both[:, -1] = 1
        weighted = both * block.weights[:, None] if is_weighted else both
        squares = weighted.T @ both
        return ScoreSums(
            np.append(squares[-1, :-1], mean_product),
            squares[:-1, :-1],
            float(block.weights @ engine.diagonal(block.points)),
            (probing_engine or engine).matmul(probe_points, block.points, weighted),
            [at_probes] if len(at_probes) else [],
        )

    engine.progress.start("checking", rows.n_rows * (len(columns) + len(indices)))
    if expansion.points is probe_points:  # one block, to use the symmetry
        sums = add_up(rows.whole())
    else:
        sums = rows.reduce(add_up, add_fields, width=2 * len(offsets))

    shift = sums.scores[:width] / rows.total_weight * expansion.is_centred
    squares = sums.squares - rows.total_weight * np.outer(shift, shift)
    images = sums.images[:, :width] - np.outer(sums.images[:, width], shift)
    # The expansion's mean is near the true one: this errs by their squared distance.
    mean_product = sums.scores[width] / rows.total_weight
    mean_norm = mean_product if np.isnan(expansion.mean_norm) else expansion.mean_norm
    total = float(sums.trace - rows.total_weight * (2 * mean_product - mean_norm))
    centred = expansion._replace(offset=expansion.offset + shift, mean_norm=float(mean_norm))
    probed = Probed(probes, np.concatenate(sums.at_probes) - shift, images)
    return Scores(centred, width, squares, total, kept, shift), probed
