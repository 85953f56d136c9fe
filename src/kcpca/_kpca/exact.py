"""Kernel PCA on all the rows, without the N x N matrix."""

import numpy as np

from kcpca._checks import check_memory
from kcpca._conditioning import single_suffices
from kcpca._eigen import Eigenpairs, block_krylov, leading_eigenpairs
from kcpca._engine import Engine
from kcpca._kpca.check import Check, Fit
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.target import Target
from kcpca._rows import Rows
from kcpca._typing import Array, Points

SPARE_COLUMNS = 8
RANDOM_COLUMNS = 2  # of the spare ones, to find what the start has missed altogether
DENSE_ROWS = 300


def exact(
    rows: Rows,
    engine: Engine,
    start: Expansion,
    target: Target,
    center: bool,
    rng: np.random.Generator,
) -> Fit:
    """By block Krylov from the scores under `start`; or if the problem is small, by LAPACK."""
    assert target.tol is not None
    points, weights, _ = rows.whole()
    count = min(target.n_components, rows.n_rows)
    width, tol = count + SPARE_COLUMNS, target.tol / 2
    is_dense = rows.n_rows <= max(DENSE_ROWS, 6 * width)
    check_memory(
        8 * rows.n_rows * (4 * rows.n_rows if is_dense else 16 * width),
        f"Finding {count:,} components of {rows.n_rows:,} rows",
        "Lower n_components.",
    )

    if is_dense:
        problem = _Problem(engine._replace(single=False), points, weights, center, rng)
        pairs = leading_eigenpairs(problem.matrix(), count)
    else:
        scores = start.first(width - RANDOM_COLUMNS).project(engine, points)
        problem = _Problem(engine, points, weights, center, rng)
        pairs = problem.solve(scores * problem.roots, count, tol)
        largest, smallest = pairs.values[0], pairs.values[count - 1]
        if engine.single and not single_suffices(problem.magnitude(largest), tol * smallest / 3):
            problem = _Problem(engine._replace(single=False), points, weights, center, rng)
            pairs = problem.solve(pairs.vectors, count, tol)

    floor = problem.floor(pairs.values[0])
    _refuse_negative(pairs.values[:count], floor, points.dtype == np.float32)
    return problem.checked(pairs.first(count).above(floor), floor, target.keeps_scores)


class _Problem:
    """The matrix W^1/2 Kc W^1/2, for the weights W."""

    def __init__(
        self, engine: Engine, points: Points, weights: Array, center: bool, rng: np.random.Generator
    ) -> None:
        self.points, self.weights, self.center, self.rng = points, weights, center, rng
        self.roots = np.sqrt(weights)[:, None]
        self.mean = weights / weights.sum() * center
        self.rounding = max(engine.rounding(points), 1e-8 if engine.single else 0)
        # A symmetric product sums in its own order, and in float32, transform would differ.
        self.final = engine._replace(single=engine.single and points.dtype == np.float32)
        self.engine, self.rows = engine.for_reuse(points)
        self.some = self.rows[Rows(points, weights).choose(64, rng)]
        self.constant = abs(float(self.engine.gram(self.some, self.some).mean())) * weights.sum()
        self.n_passes = 0

    def magnitude(self, largest: float) -> float:
        """The size of the uncentred matrix, to which its rounding is proportional."""
        return float(self.constant + abs(largest))

    def floor(self, largest: float) -> float:
        return 4 * self.rounding * self.magnitude(largest)

    def matrix(self) -> Array:
        gram = self.engine.gram(self.rows, self.rows)
        gram -= self.mean @ gram
        gram -= (gram @ self.mean)[:, None]
        return gram * self.roots * self.roots.T

    def solve(self, start: Array, count: int, tol: float) -> Eigenpairs:
        start = start[:, start.any(axis=0)]
        spare = self.rng.standard_normal((len(start), count + SPARE_COLUMNS - start.shape[1]))
        return block_krylov(self._apply, np.hstack([start, spare]), count, tol, self.floor)

    def checked(self, pairs: Eigenpairs, floor: float, keeps_scores: bool) -> Fit:
        coefficients = self._coefficients(pairs.vectors / np.sqrt(pairs.values))
        offset = np.zeros(len(pairs.values))
        if self.center and len(offset):  # roughly, so that the check sums small numbers
            offset = self.engine.matmul(self.some, self.rows, coefficients).mean(axis=0)
        engine, points = self.engine, self.rows
        if self.final.single != engine.single:
            engine, points = self.final, self.points
        rows = Rows(points, self.weights)
        probing = engine._replace(single=self.engine.single)
        check = Check(engine, probing, rows.everything(), self.center, floor, keeps_scores)
        fit = check.run(rows, Expansion(points, coefficients, offset, self.mean, np.nan))
        return fit._replace(engine=self.final, expansion=fit.expansion._replace(points=self.points))

    def _coefficients(self, vectors: Array) -> Array:
        coefficients = vectors * self.roots
        return coefficients - np.outer(self.mean, coefficients.sum(axis=0))

    def _apply(self, vectors: Array) -> Array:
        self.n_passes += 1
        self.engine.progress.start(f"exact pass {self.n_passes}", len(vectors) ** 2)
        images = self.engine.matmul(self.rows, self.rows, self._coefficients(vectors))
        return (images - self.mean @ images) * self.roots


def _refuse_negative(values: Array, floor: float, is_float32: bool) -> None:
    if values[-1] < -max(floor, (5e-3 if is_float32 else 1e-5) * values[0]):
        raise ValueError(
            f"There are significant negative eigenvalues ({values[-1]:.3g}, when the largest is "
            f"{values[0]:.3g}): the kernel is not positive semi-definite, and only "
            f"{np.count_nonzero(values > floor)} components are positive. Lower n_components."
        )
