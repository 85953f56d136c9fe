"""How much of a model's error comes from fitting the summary, and not the rows themselves."""

from functools import partial

import numpy as np

from kcpca._kpca import N_PROBES, Fit
from kcpca._rows import Pool, Rows, add_fields
from kcpca._stream.summary import Summary
from kcpca._stream.weighted import N_REPLICAS, Weighted
from kcpca._typing import Array


def summary_error(summary: Summary, rows: Rows, fit: Fit, center: bool) -> float:
    """Takes each replica in turn for the truth, and sees how much R = Kc Z / Z'Z - Z varies."""
    if not summary.replicas or not len(fit.eigenvalues):
        return 0.0
    engine, expansion, rng = fit.engine, fit.expansion, np.random.default_rng(summary.seed)
    probes = Pool(rows, partial(expansion.residuals, engine), rng).sample(N_PROBES)
    probe_points = rows.take(probes.numbers)

    def sums(part: Weighted) -> tuple[Array, Array, Array]:
        scores = np.column_stack([expansion.project(engine, part.points), np.ones(part.n_rows)])
        weighted = scores * (part.weights / rows.unit_weight)[:, None]
        images = engine.matmul(probe_points, part.points, weighted)
        return images, weighted.sum(axis=0), np.einsum("ij,ij->j", weighted, scores)

    shared = sums(Weighted.joined(summary.waiting)) if summary.waiting else (0, 0, 0)
    residuals, eigenvalues = [], []
    for replica in summary.replicas:
        images, totals, squares = add_fields(sums(replica), shared)
        if center:
            images = images - np.outer(images[:, -1], totals / totals[-1])
            images -= probes.weights @ images / probes.weights.sum()
        residuals.append(images[:, :-1] / squares[:-1])
        eigenvalues.append(squares[:-1])
    variances = np.var(residuals, axis=0, ddof=1).sum(axis=1) / N_REPLICAS
    # As in a fit, an eigenvalue may be off by five times the error, and no more.
    worst = (np.var(eigenvalues, axis=0, ddof=1) / N_REPLICAS / fit.eigenvalues**2).max() / 25
    return float(np.sqrt(max(probes.weights @ variances / fit.eigenvalues.sum(), worst)))
