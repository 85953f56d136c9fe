"""A model's own components, written on fewer landmarks."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from kcpca._engine import Engine, as_dense, precision
from kcpca._kpca.expansion import Directions, Expansion
from kcpca._kpca.fit import Fit
from kcpca._kpca.placing import Guide, place_landmarks
from kcpca._kpca.regression import regress
from kcpca._rows import Pool, Rows
from kcpca._subsets import BlockMatrix, Landmarks, Recipe, Span
from kcpca._typing import Array

REGRESSED_ROWS = 16  # for each landmark


class Compression(Protocol):
    @property
    def fit(self) -> Fit: ...

    @property
    def tol(self) -> float: ...

    def attempt(self, size: int, rng: np.random.Generator) -> tuple[Landmarks, Fit]: ...


def can_compress(fit: Fit) -> bool:
    """With negative eigenvalues, the error would have no bound."""
    return not (fit.engine.kernel.is_indefinite or fit.is_indefinite)


def fewest_landmarks(
    compression: Compression,
    most: int,
    rng: np.random.Generator,
    closeness: float = 1.1,
    first: int = 0,
) -> tuple[Landmarks, Fit] | None:
    """To within that factor, or None if it would take more than `most`.

    The first try has at least `first` landmarks.
    """
    values, tol = compression.fit.eigenvalues, compression.tol
    low, size, best = len(values), min(max(4 * (len(values) + 10), first), most), None
    if not low or compression.fit.error() >= 0.95 * tol:
        return None
    while low < size <= most:
        landmarks, fit = compression.attempt(size, rng)
        shortfall = np.abs(fit.eigenvalues / values - 1).max()
        excess = max(fit.error() / (0.95 * tol), math.sqrt(shortfall / tol))
        if excess <= 1:
            best, most = (landmarks, fit), size - 1
        elif best is None and 5 * size > most and size * excess > 2 * most:
            break  # by now the error goes as 1 / size, though a smooth kernel's first falls faster
        else:
            low = size
        if best is None:
            size = min(round(size * min(max(1.25 * excess, 1.4), 4)), most)
        else:
            size = math.isqrt(low * (most + 1)) if most > closeness * low else 0
    return best


class OnRows(NamedTuple):
    """Where the rows are at hand, their scores are regressed on K(rows, landmarks)."""

    fit: Fit
    rows: Rows
    scores: Array
    tol: float
    may_move: bool = True

    def attempt(self, size: int, rng: np.random.Generator) -> tuple[Landmarks, Fit]:
        fit, rows, scores, tol, may_move = self
        points, weights, _ = rows.whole()
        values, is_centred = fit.eigenvalues, fit.expansion.is_centred
        pool = Pool(Rows(scores, weights), lambda z: np.square(as_dense(z)) @ (1 / values), rng)
        guide = Guide(lambda indices, _: scores[indices], values, values[-1])
        landmarks = place_landmarks(fit.engine, rows, pool, size, may_move, rng, guide)
        engine = fit.engine.in_float64()
        indices, sample_weights, _ = pool.sample(REGRESSED_ROWS * size)

        mean = landmarks.weights * (is_centred / landmarks.weights.sum())
        ridge, sampled = values[-1] * min(tol / 3, 3e-3), rows.take(indices)
        coefficients, _ = regress(
            engine, landmarks, sampled, sample_weights, scores[indices], ridge, is_centred
        )
        engine = _in_precision(fit, landmarks, tol)
        new = engine.matmul(points, landmarks.points, coefficients)
        offset = weights @ new * (is_centred / rows.total_weight)
        new -= offset

        weighted = new * weights[:, None]
        squares = weighted.T @ new
        # Gram-Schmidt keeps each component where it was.
        factor = cholesky(squares + fit.floor * np.eye(len(values)), check_finite=False)
        rotation = solve_triangular(factor, np.diag(factor.diagonal()), check_finite=False)
        new, shared = new @ rotation, scores.T @ weighted @ rotation
        outside = weights @ np.square(new - scores @ (shared / values[:, None]))
        expansion = Expansion(landmarks.points, coefficients, offset, mean, 0, rotation)
        new_values = weights @ np.square(new)
        measured = _measured(fit, engine, expansion, new_values, values, shared, outside)
        return landmarks, measured._replace(scores=new.astype(scores.dtype, copy=False))


class OnLandmarks(NamedTuple):
    """The rows' variance is known along some directions, and is at most the last's elsewhere."""

    fit: Fit
    rows: Rows  # the weighted landmarks
    known: Directions  # which begin with the components
    tol: float

    def attempt(self, size: int, rng: np.random.Generator) -> tuple[Landmarks, Fit]:
        fit, rows, ((points, known, *_), variances), tol = self
        precise, values, old = fit.engine.in_float64(), fit.eigenvalues, fit.expansion.folded()
        pool, guide = Pool(rows, precise.diagonal, rng), Guide.of(precise, self.known, len(values))
        landmarks = place_landmarks(precise, rows, pool, size, True, rng, guide)
        engine = _in_precision(fit, landmarks, tol)
        blocks = BlockMatrix(engine, landmarks, Recipe(center=old.is_centred), 0, rng)
        span = blocks.span(engine.float32)
        both = precise.matmul(landmarks.points, points, np.hstack([old.coefficients, known]))
        nearest, axes = np.hsplit(span.coordinates(both), [len(values)])
        products = precise.matmul(points, points, old.coefficients)

        # The nearest directions in the span, moved so that they err little along the known ones.
        stakes = variances * (1 + (variances / values[-1]) ** 2) / variances[-1]
        misses = known.T @ products - axes.T @ nearest
        move = axes @ np.linalg.solve(axes.T @ axes + np.diag(1 / stakes), misses)
        errors = (old.coefficients * products).sum(axis=0) - (nearest**2 - move**2).sum(axis=0)
        shared = variances[:, None] * (np.eye(len(variances), len(values)) + axes.T @ move - misses)

        coefficients, outside = span.coefficients(nearest + move), variances[-1] * np.abs(errors)
        offset = precise.matmul(landmarks.points, points, old.mean[:, None])[:, 0] @ coefficients
        expansion = Expansion(landmarks.points, coefficients, offset, blocks.mean * old.is_centred)
        new_values = (shared**2 / variances[:, None]).sum(axis=0)
        return landmarks, _measured(fit, engine, expansion, new_values, variances, shared, outside)


def _in_precision(fit: Fit, landmarks: Landmarks, tol: float) -> Engine:
    engine, points = fit.engine.in_float64(), landmarks.points
    magnitude = landmarks.weights @ np.abs(engine.diagonal(points)) + fit.eigenvalues[0]
    float32 = precision.float32_for_landmarks(
        engine.kernel, points, magnitude, fit.eigenvalues[-1], tol
    )
    return engine.in_float32(float32)


def _measured(
    fit: Fit,
    engine: Engine,
    expansion: Expansion,
    values: Array,
    known: Array,
    shared: Array,
    outside: Array,
) -> Fit:
    """From the new scores' products with eigenvectors of known variance, and their other squares.

    On those others, K acts with less than a component's variance, so R is no longer than they are.
    """
    inside = (shared * (known[:, None] / values - 1)) ** 2 / known[:, None]
    squares = fit.squared_residuals.sum(axis=0) + inside.sum(axis=0) + outside
    return fit._replace(
        engine=engine,
        expansion=expansion if engine.float32 else expansion.folded(),
        eigenvalues=values,
        squared_residuals=squares[None],
        chances=np.ones(1),
    )


def with_mean_of(old: Fit, new: Fit, span: Span) -> Fit:
    """The old model's mean, as nearly as the new landmarks can write it."""
    (points, _, _, mean, *_), expansion = old.expansion, new.expansion
    if not expansion.is_centred:
        return new
    products = old.engine.in_float64().matmul(expansion.points, points, mean[:, None])
    nearest, norms = span.nearest_points(products)
    return new._replace(expansion=expansion._replace(mean=nearest[:, 0], mean_norm=float(norms[0])))
