"""The eigenpairs for the rbf kernel on a few columns, by an iteration that leaves the rows out."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kcpca._eigen import Operator, block_krylov, block_lanczos
from kcpca._engine import TensorFeatures, precision
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._typing import Array

LANCZOS_WIDTH, KRYLOV_SPARE, MOST_LATTICE_PASSES = 3, 6, 150
LEAST_SHARE = 1e-7  # of the matrix's size, below which an eigenvector would need correcting


class LatticePairs(NamedTuple):
    """Those of the features' scatter, carried over to the rows. A pass over K should check them."""

    values: Array
    vectors: Array

    @classmethod
    def of(
        cls, matrix: CentredKernelMatrix, count: int, tol: float, rng: np.random.Generator
    ) -> LatticePairs | None:
        accuracy, width = min(tol, 1e-5) / 100, count + KRYLOV_SPARE
        engine = matrix.engine._replace(tolerance=accuracy / 100)
        weights = matrix.whole.weights / matrix.total_weight
        features = TensorFeatures.of(engine, matrix.points, weights, count)
        if features is None or features.n_features <= width:
            return None
        mean = features.sums() * matrix.center
        covariance = Operator(
            lambda V: features.scatter_times(V) - mean @ (mean.T @ V),
            lambda _: precision.FLOAT64_NOISE,
        )
        start = rng.standard_normal((len(mean), LANCZOS_WIDTH))
        ritz = block_lanczos(covariance, start, count, accuracy, engine.n_jobs, most_restarts=5)
        if not ritz.is_converged:
            start = rng.standard_normal((len(mean), width))
            tolerance = partial(np.multiply, accuracy)
            ritz = block_krylov(
                covariance, start, count, tolerance, most_passes=MOST_LATTICE_PASSES
            )
        values, axes, _, is_converged = ritz.first(count)
        if not is_converged or len(values) < count or values[-1] < LEAST_SHARE:
            return None
        values = values * matrix.total_weight
        vectors = features.times(axes := axes / np.sqrt(values))
        vectors -= mean.T @ axes
        vectors *= matrix.roots
        return cls(values, vectors)
