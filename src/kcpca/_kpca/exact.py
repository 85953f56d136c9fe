"""Kernel PCA on all the rows, without the N x N matrix."""

import numpy as np

from kcpca._checks import check_memory
from kcpca._conditioning import single_suffices
from kcpca._eigen import Eigenpairs, block_krylov, leading_eigenpairs
from kcpca._engine import Engine
from kcpca._kpca.check import Fit, check
from kcpca._kpca.expansion import Expansion
from kcpca._rows import Rows, Sampler
from kcpca._typing import Array

SPARE_COLUMNS = 8
RANDOM_COLUMNS = 2  # of the spare ones, to find what the start has missed altogether
DENSE_ROWS = 300


def exact(
    rows: Rows,
    engine: Engine,
    start: Expansion,
    count: int,
    tol: float,
    center: bool,
    rng: np.random.Generator,
) -> Fit:
    """The first `count` components to `tol`, by block Krylov from the scores under `start`."""
    points, weights, _ = rows.whole()
    width = count + SPARE_COLUMNS
    is_dense = rows.n_rows <= max(DENSE_ROWS, 6 * width)
    n_bytes = 8 * rows.n_rows * (4 * rows.n_rows if is_dense else 16 * width)
    check_memory(
        n_bytes, f"Finding {count:,} components of {rows.n_rows:,} rows", "Lower n_components."
    )

    vectors = np.empty((rows.n_rows, 0))
    if not is_dense:
        vectors = start.first(min(len(start.offset), width - RANDOM_COLUMNS)).project(
            engine, points
        )
        vectors = vectors * np.sqrt(weights)[:, None]

    for single in (True, False) if engine.single and not is_dense else (False,):
        problem = _Problem(engine._replace(single=single), points, weights, center, rng)
        if is_dense:
            values, vectors = leading_eigenpairs(problem.matrix(), count)
        else:
            values, vectors = block_krylov(
                problem.apply, _filled(vectors, width, rng), count, tol, problem.floor(0)
            )
        if not single or single_suffices(problem.magnitude(values[0]), tol * values[count - 1] / 3):
            break

    floor = problem.floor(values[0])
    _refuse_negative(values[:count], floor, rows.points.dtype == np.float32)
    fit = problem.checked(Eigenpairs(values, vectors).first(count).above(floor), floor)
    # In float32 a row's scores would depend on its batch, as the symmetric sums take their own order.
    single = single and points.dtype == np.float32
    return fit._replace(
        engine=engine._replace(single=single), expansion=fit.expansion._replace(points=points)
    )


class _Problem:
    """W^1/2 Kc W^1/2, for the weights W."""

    def __init__(
        self, engine: Engine, points: Array, weights: Array, center: bool, rng: np.random.Generator
    ) -> None:
        self.rounding = max(engine.rounding(points), 1e-8 if engine.single else 0)
        self.engine, self.points = engine.for_reuse(points)
        self.rows, self.center = Rows(self.points, weights), center
        self.roots = np.sqrt(weights)[:, None]
        self.mean = weights / weights.sum() * center
        self.sampler = Sampler(self.rows, len(weights), rng)
        self.some = self.points[self.rows.choose(64, rng)]
        self.constant = abs(self.engine.gram(self.some, self.some).mean()) * weights.sum()
        self.n_passes = 0

    def magnitude(self, largest: float) -> float:
        return float(self.constant + abs(largest))

    def floor(self, largest: float) -> float:
        return 4 * self.rounding * self.magnitude(largest)

    def coefficients(self, vectors: Array) -> Array:
        coefficients = vectors * self.roots
        return coefficients - np.outer(self.mean, coefficients.sum(axis=0))

    def apply(self, vectors: Array) -> Array:
        self.n_passes += 1
        self.engine.progress.start(f"exact pass {self.n_passes}", len(vectors) ** 2)
        images = self.engine.matmul(self.points, self.points, self.coefficients(vectors))
        return (images - self.mean @ images) * self.roots

    def matrix(self) -> Array:
        gram = self.engine.gram(self.points, self.points)
        gram -= self.mean @ gram
        gram -= (gram @ self.mean)[:, None]
        return gram * self.roots * self.roots.T

    def checked(self, pairs: Eigenpairs, floor: float) -> Fit:
        coefficients = self.coefficients(pairs.vectors / np.sqrt(pairs.values))
        offset = np.zeros(len(pairs.values))
        if self.center and len(offset):  # roughly, so that the check sums small numbers
            offset = self.engine.matmul(self.some, self.points, coefficients).mean(axis=0)
        expansion = Expansion(self.points, coefficients, offset, self.mean, np.nan)
        return check(
            self.rows, self.engine, expansion, self.sampler.everything(), self.center, floor
        )


def _filled(vectors: Array, width: int, rng: np.random.Generator) -> Array:
    return np.hstack([vectors, rng.standard_normal((len(vectors), width - vectors.shape[1]))])


def _refuse_negative(values: Array, floor: float, is_float32: bool) -> None:
    if values[-1] < -max(floor, (5e-3 if is_float32 else 1e-5) * values[0]):
        raise ValueError(
            f"There are significant negative eigenvalues ({values[-1]:.3g}, when the largest is "
            f"{values[0]:.3g}): the kernel is not positive semi-definite, and only "
            f"{np.count_nonzero(values > floor)} components are positive. Lower n_components."
        )
