"""The way back from scores to rows: kernel ridge regression."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import pinvh

from kcpca._checks import check_memory
from kcpca._eigen import all_eigenpairs
from kcpca._engine import Engine, Kernel, as_matrix, dense_copy, features
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.ridge import solve_ridge
from kcpca._rows import Rows
from kcpca._rows.conditioning import condition
from kcpca._rows.gamma import gamma_by_rule
from kcpca._typing import Array, Points, saved_as

MOST_TUNED_ROWS = 1500
TUNED_GAMMA = 0.25  # over the variance of the scores


@saved_as("inverse", "kernel expansion")
class Inverse(NamedTuple):
    """Scores go back to rows as rows go to scores: by an expansion, here on the training scores."""

    kernel: Kernel
    expansion: Expansion

    def predict(self, scores: Array, n_jobs: int | None) -> Array:
        return self.expansion.project(Engine(self.kernel, n_jobs=n_jobs), _never_empty(scores))


def fit_inverse(
    engine: Engine, scores: Array, rows: Rows, alpha: float, rng: np.random.Generator
) -> tuple[Inverse, Array]:
    """Also gives the dual C, for which (K + alpha / weights) C is the rows less their mean."""
    points, weights, _ = rows.whole()
    scores, (targets, mean) = _never_empty(scores), _centred(points, weights)
    alpha /= rows.unit_weight
    if engine.kernel.is_linear:
        primal, dual = _linear_ridge(features(engine.kernel, scores), targets, weights, alpha)
        return Inverse(engine.kernel, Expansion(np.eye(len(primal)), primal, -mean)), dual

    fitted = Rows(scores, weights)
    if engine.kernel.sum == "chi2" or engine.kernel.column_gammas is not None:  # not for scores
        rbf = Kernel("rbf")
        engine = engine._replace(kernel=rbf.with_gamma(gamma_by_rule(fitted, "variance", rbf, 1)))
    matrix = CentredKernelMatrix(condition(fitted, engine, rng, center=False), fitted, center=False)
    targets *= matrix.roots
    dual = solve_ridge(matrix, targets, alpha, rng)
    dual *= matrix.roots
    return Inverse(engine.kernel, Expansion(scores, dual, -mean)), dual


def tuned_inverse(
    engine: Engine, expansion: Expansion, landmarks: Points, shares: Array
) -> Inverse:
    """On a few rows, with a kernel that suits the scores and the ridge that validates best."""
    if not shares.any():  # they are axes, along which the scores go straight back
        both = expansion.with_mean().coefficients.T @ features(engine.kernel, landmarks)
        axes = both[:-1] if expansion.width else 0 * both
        mean = both[-1] + (0 if engine.kernel.origin is None else engine.kernel.origin)
        return Inverse(Kernel("linear"), Expansion(np.eye(len(axes)), axes, -mean))
    rows = Rows(landmarks, shares)
    points, weights, _ = rows.whole()
    if rows.n_rows > MOST_TUNED_ROWS:
        drawn = rows.choose(MOST_TUNED_ROWS, np.random.default_rng(0))
        indices, weights = np.unique(drawn, return_counts=True)
        points = points[indices]
    # In float64: so small a ridge would magnify float32's rounding, which differs by processor.
    scores = expansion.project(engine.in_float64(), as_matrix(points).astype(np.float64))
    targets, mean = _centred(points, weights)
    weights = weights / weights.sum()
    centre = weights @ scores
    if engine.kernel.name == "linear":
        primal, _ = _linear_ridge(scores - centre, targets, weights, 0)
        return Inverse(
            Kernel("linear"), Expansion(np.eye(len(primal)), primal, centre @ primal - mean)
        )

    kernel = Kernel("rbf", TUNED_GAMMA / ((weights @ (scores - centre) ** 2).sum() or 1))
    roots = np.sqrt(weights)[:, None]
    values, vectors = all_eigenpairs(
        Engine(kernel, n_jobs=engine.n_jobs).gram(scores, scores) * roots * roots.T
    )
    parts = vectors.T @ (roots * targets)
    overlaps = parts @ parts.T

    def left_out_error(alpha: float) -> float:
        inverse = vectors / (values + alpha)
        squares = np.einsum("ij,ij->i", inverse @ overlaps, inverse)
        return float((squares / np.einsum("ij,ij->i", inverse, vectors) ** 2).sum())

    alpha = min(np.logspace(-8, -1, 8), key=left_out_error)
    return Inverse(kernel, Expansion(scores, roots * (vectors / (values + alpha) @ parts), -mean))


def _never_empty(scores: Array) -> Array:
    return scores if scores.shape[1] else np.zeros((len(scores), 1), scores.dtype)


def _centred(points: Points, weights: Array) -> tuple[Array, Array]:
    check_memory(
        24 * points.shape[0] * points.shape[1],
        f"The inverse transform of rows of shape {points.shape}",
        "Do without it (fit_inverse_transform=False), or use fewer columns.",
    )
    targets = dense_copy(points)
    mean = weights @ targets / weights.sum()
    targets -= mean
    return targets, mean


def _linear_ridge(
    inputs: Array, targets: Array, weights: Array, alpha: float
) -> tuple[Array, Array]:
    """The primal coefficients, and the dual ones."""
    weighted = inputs * weights[:, None]
    inverse = pinvh(weighted.T @ inputs + alpha * np.eye(inputs.shape[1]))
    primal = inverse @ (weighted.T @ targets)
    if alpha:
        return primal, (targets - inputs @ primal) * (weights[:, None] / alpha)
    return primal, weighted @ (inverse @ primal)
