"""How far an embedding from landmarks is from solving the eigenproblem of all the rows."""

import numpy as np

from kcpca._eigen.krylov import column_norms
from kcpca._engine import Engine
from kcpca._graph.links import LEAST_DEGREE
from kcpca._graph.spectrum import Spectrum
from kcpca._rows import Pool, Rows
from kcpca._typing import Array, Matrix

N_PROBES = 256


def landmark_error(
    engine: Engine,
    points: Matrix,
    embedding: Array,
    spectrum: Spectrum,
    row_scales: Array | None,
    rng: np.random.Generator,
) -> float:
    """|Y' - Y| / |Y|, where Y' places each row by its affinities to all the rows.

    Y is the embedding without its constant, in columns of unit length. The probes are drawn by
    their entries, so that a component which lies on a few rows has some. With `row_scales`, the
    affinity is a diffusion's, and keeps its diagonal.
    """
    if embedding.shape[1] < 2:
        return 0.0
    units = embedding / np.maximum(np.abs(embedding).max(axis=0), 1e-300)
    units /= np.maximum(column_norms(units), 1e-300)
    probes, weights, _ = Pool(Rows(units), Engine.euclidean(engine.n_jobs).diagonal, rng).sample(
        N_PROBES
    )
    columns = np.column_stack([units, np.ones(len(units))])
    engine.progress.start("measuring the error", len(probes) * len(units))
    if row_scales is None:
        sums = engine._replace(skips_diagonal=True).matmul_rows(points, probes, points, columns)
    else:
        sums = engine.matmul(points[probes], points, columns * row_scales[:, None])
    is_linked = sums[:, -1] >= LEAST_DEGREE
    degrees = np.where(is_linked, sums[:, -1], 1)
    residuals = spectrum.extend(sums[:, :-1] / degrees[:, None], degrees) - units[probes]
    return float(np.sqrt((weights * is_linked) @ np.square(residuals[:, 1:]).mean(axis=1)))
