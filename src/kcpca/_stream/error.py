"""How far a model may be off for fitting the summary, and not the rows themselves."""

import math
from typing import NamedTuple

import numpy as np

from kcpca._kpca import Directions, Fit, Subspace, leverage_sampler, probe_count, residual
from kcpca._rows import Block, Draw, Drawn, Rows, add_fields
from kcpca._stream.stand_ins import StandIns
from kcpca._stream.summary import Summary
from kcpca._stream.weighted import N_REPLICAS, Weighted
from kcpca._typing import Array, Points

EIGENVALUE_DEVIATIONS = 3.5
CLOSE = 0.8  # of the last component's variance


class SummaryError(NamedTuple):
    error: float  # in the measure of `approximation_error_`
    eigenvalues_hold: bool
    measured: float = 0  # the part of the error that a first fit measured, which needs no margin
    hidden: float = 0  # the most that may come on top, from what that fit's landmarks lack


def summary_error(
    summary: Summary, rows: Rows, fit: Fit, directions: Directions, slack: float | None
) -> SummaryError:
    """The directions begin with the fit's. An eigenvalue may be off by the share `slack`."""
    count = len(fit.eigenvalues)
    if not count or not (summary.replicas or summary.stand_ins):
        return SummaryError(0.0, True)
    rng, row_chances = np.random.default_rng(summary.seed), summary.row_chances()
    subspace, deviations = _survey(rows, row_chances, fit, directions, rng)
    witnesses = subspace._replace(row_chances=None).witnesses(subspace.fewest_witnesses())
    probes = witnesses.probes(probe_count(count), count, rng).sample
    probe_points, centring = rows.take(probes.indices), probes if fit.expansion.is_centred else None

    squares, offs = np.zeros(len(probes.indices)), EIGENVALUE_DEVIATIONS * deviations
    if summary.replicas:
        images, eigenvalues = _by_replica(summary, rows, fit, probe_points)
        # Z itself is the same in each, so it adds nothing to their spread.
        residuals = [residual(*each, 0, centring) for each in zip(images, eigenvalues, strict=True)]
        squares += np.var(residuals, axis=0, ddof=1).sum(axis=1) / N_REPLICAS
        spread = np.std(eigenvalues, axis=0, ddof=1) / math.sqrt(N_REPLICAS) / fit.eigenvalues
        offs[:count] = np.maximum(offs[:count], 2 * spread)
    error = math.sqrt(probes.weights @ squares / fit.eigenvalues.sum())
    measured = 0.0
    if (stand_ins := summary.stand_ins) is not None:
        weight, values = stand_ins.moments.weight / rows.unit_weight, fit.eigenvalues
        misfit = stand_ins.misfit(fit, probe_points, rng)
        at_probes = probes.weights @ residual(weight * misfit.images, values, 0, centring) ** 2
        elsewhere = weight * misfit.unseen
        measured = math.sqrt((elsewhere * (weight / values) ** 2).sum() / values.sum())
        error = math.hypot(error, math.sqrt(at_probes.sum() / values.sum()), measured)
        offs[:count] += weight * (misfit.squares + np.sqrt(elsewhere / values)) / values
    if slack is None:
        return SummaryError(error, True, measured)

    n_settled, highest = subspace.count_above(CLOSE), directions.variances * (1 + offs)
    ceiling = fit.eigenvalues[-1] * (1 + slack)
    errors = fit.column_errors()
    is_close = (offs[:count] + np.minimum(errors / 2, errors / 4 + 2 * errors**2)).max() <= slack
    is_close = is_close and highest[count:n_settled].max(initial=0) <= ceiling
    hidden = 0.0
    if stand_ins is not None:  # the rows that are gone can give no witnesses
        lost = max(weight * stand_ins.lost_variance(fit.engine.n_jobs), 0)
        is_close = is_close and lost <= ceiling
        hidden = _hidden_error(stand_ins, weight, lost, fit, directions.first(count))
    if is_close and summary.replicas:
        variances = np.append(directions.variances[:n_settled], highest[n_settled:])
        subspace = subspace._replace(directions=directions._replace(variances=variances))
        is_close = subspace.rules_out(ceiling, n_settled, rng)
    return SummaryError(error, bool(is_close), measured, hidden)


def _hidden_error(
    stand_ins: StandIns, weight: float, lost: float, fit: Fit, directions: Directions
) -> float:
    """A bound for the components' parts outside the stand-ins' span, where no covariance is known.

    At worst, all the lost variance lay along them, and so did what the first components had there.
    """
    values, count = fit.eigenvalues, min(len(directions.variances), len(stand_ins.outside))
    earlier = weight * stand_ins.directions.variances[:count]
    reach = lost**2 * values[-1] + (earlier**2 * stand_ins.outside[:count]) @ values[:count]
    outside = stand_ins.shares_outside(fit.engine, directions)
    outside[:count] += stand_ins.outside[:count]  # the exact ones had this much more
    return math.sqrt(reach * (outside / values[: len(outside)] ** 2).sum() / values.sum())


def _survey(
    rows: Rows, row_chances: Array, fit: Fit, directions: Directions, rng: np.random.Generator
) -> tuple[Subspace, Array]:
    """Also gives each variance's relative standard deviation, by the chances of its rows."""
    count, (expansion, variances) = len(fit.eigenvalues), directions
    sampler, gains = leverage_sampler(rows, directions, count, rng)

    def add_up(block: Block) -> tuple[Array, Draw]:
        scores, residuals = expansion.scores_and_residuals(fit.engine, block.points)
        squares, chances = np.square(scores), row_chances[block.first :][: len(scores)]
        noise = (1 - chances) @ np.square(squares * block.weights[:, None] / variances)
        return noise, sampler.draw(block, residuals + squares @ (1 - gains))

    noise, draw = rows.reduce(
        add_up, lambda a, b: (a[0] + b[0], sampler.merge(a[1], b[1])), 4 * len(variances)
    )
    drawn = Drawn(sampler, draw)
    subspace = Subspace(rows, fit.engine, directions, count, fit.total_variance, drawn, row_chances)
    return subspace, np.sqrt(noise)


def _by_replica(
    summary: Summary, rows: Rows, fit: Fit, probes: Points
) -> tuple[list[Array], list[Array]]:
    """Takes each replica in turn for the truth: K Z at the probes, and Z'Z."""

    def sums(part: Weighted) -> tuple[Array, Array, Array]:
        scores = fit.expansion.project(fit.engine, part.points)
        scores = np.column_stack([scores, np.ones(part.n_rows)])
        weighted = scores * (part.weights / rows.unit_weight)[:, None]
        images = fit.engine.matmul(probes, part.points, weighted)
        return images, weighted.sum(axis=0), np.einsum("ij,ij->j", weighted, scores)

    shared = sums(Weighted.joined(summary.waiting)) if summary.waiting else (0, 0, 0)
    at_probes, eigenvalues = [], []
    for replica in summary.replicas:
        images, totals, squares = add_fields(sums(replica), shared)
        if fit.expansion.is_centred:
            images = images - np.outer(images[:, -1], totals / totals[-1])
        at_probes.append(images[:, :-1])
        eigenvalues.append(squares[:-1])
    return at_probes, eigenvalues
