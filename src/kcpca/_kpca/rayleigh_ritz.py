"""The last step: scores are rotated to be orthogonal, and measured."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from kcpca._checks import check_memory
from kcpca._eigen import all_eigenpairs, signs
from kcpca._engine import Engine, precision, rotate
from kcpca._kpca.contenders import Contenders
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.fit import Fit, residual
from kcpca._rows import Rows, Sample
from kcpca._typing import Array, Points


class Scores(NamedTuple):
    """What a pass knows of the rows' scores Z on some directions."""

    expansion: Expansion  # which centres them
    n_components: int  # of the directions; the others are spare
    squares: Array  # Z'Z
    total_variance: float
    kept: Array | None  # the components, if they were asked for
    shift: Array  # that is still to be taken off those


class Probed(NamedTuple):
    """The first columns of Z and of K Z, at some rows."""

    sample: Sample
    scores: Array
    images: Array
    noise: float = 0  # that estimating them adds to |R|^2
    points: Points | None = None  # of the rows, if the eigenvalues are to be bounded
    beyond: Array | None = None  # the share of the components' K Z that the landmarks lack


def room_for_scores(rows: Rows, count: int) -> Array:
    n_bytes = rows.n_rows * count * rows.points.dtype.itemsize
    check_memory(n_bytes, "The result", "Call fit, and transform fewer rows at a time.")
    return np.empty((rows.n_rows, count), rows.points.dtype)


def rayleigh_ritz(
    engine: Engine, scores: Scores, probed: Probed, floor: float, dtype: Any, rotates: bool = True
) -> Fit:
    """Any scores that were kept are rotated in place."""
    count, width, probes = scores.n_components, probed.scores.shape[1], probed.sample
    squares = scores.squares[:width, :width]
    values, rotation = squares.diagonal()[:count], np.eye(count)
    if count and rotates:
        pairs = all_eigenpairs(squares[:count, :count])
        floor = max(floor, precision.zero_level(pairs.values[0], dtype))
        values, rotation = pairs.above(floor)
    rotation = rotation * signs(probed.scores[:, :count] @ rotation)

    mixing = block_diag(rotation, np.eye(width - count))
    all_values = np.append(values, np.maximum(squares.diagonal()[count:], floor))
    at_probes, centring = probed.scores @ mixing, probes if scores.expansion.is_centred else None
    residuals = residual(probed.images @ mixing, all_values, at_probes, centring)
    chances = np.minimum(probes.chances, 1)
    kept = scores.kept if len(values) else None
    if kept is not None:
        kept = rotate(kept, rotation, engine.n_jobs, scores.shift @ rotation)
    expansion = scores.expansion.first(count)._replace(rotation=rotation)
    fit = Fit(
        engine,
        expansion if engine.float32 and len(values) else expansion.folded(),
        all_values,
        scores.total_variance,
        floor,
        probes.weights[:, None] * residuals**2,
        chances,
        kept,
        noise=probed.noise,
    )

    if probed.beyond is not None:
        lacking = residual(probed.beyond @ rotation, values, 0, centring)
        fit = fit._replace(nystrom_errors=np.sqrt(probes.weights @ lacking**2 / values))
    if probed.points is not None:
        rest = min(fit.unexplained, scores.squares.diagonal()[: width + 1][-1:].sum())
        is_definite = not (engine.kernel.is_indefinite or fit.is_indefinite)
        apply = partial(engine.matmul, probed.points, probed.points) if is_definite else None
        contenders = Contenders.measured(all_values, rest, probes, at_probes, residuals, apply)
        fit = fit._replace(contenders=contenders)
    return fit.first(len(values))
