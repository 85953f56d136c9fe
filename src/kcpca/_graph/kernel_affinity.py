"""An affinity between all pairs of rows, whose values the engine makes as they are needed."""

import math
from functools import partial

import numpy as np

from kcpca._checks import usable_memory
from kcpca._eigen import Cholesky, Eigenpairs, Operator, block_krylov, outside, smallest_eigenpairs
from kcpca._engine import Engine, costs, precision
from kcpca._graph.spectrum import scaled_laplacian
from kcpca._kpca.centred_matrix import CentredKernelMatrix
from kcpca._kpca.nystrom import NystromPreconditioner
from kcpca._neighbours import largest_values
from kcpca._rows import Rows
from kcpca._rows.conditioning import condition
from kcpca._typing import Array, Points

PLAIN_PASSES = 20  # before the strongest edges are factored
STRONG_EDGES = 24
LEAST_RESIDUAL = 1e-12


class KernelAffinity:
    """K, with the `loops` in place of its diagonal."""

    def __init__(self, engine: Engine, points: Points, loops: Array | None = None) -> None:
        engine, self.points = (
            (engine, points) if engine.has_tile(points, points) else engine.for_reuse(points)
        )
        self.plain, self.engine = engine, engine._replace(skips_diagonal=True)
        self.n_rows = points.shape[0]
        self.loops = np.zeros(self.n_rows) if loops is None else loops
        self.degrees = self._times(np.ones((self.n_rows, 1)), "degrees")[:, 0]

    def pieces(self) -> Array:
        pieces = np.full(self.n_rows, -1)
        alone = np.flatnonzero(self.degrees == 0)
        pieces[alone], number = np.arange(len(alone)), len(alone) - 1
        frontier, rest = alone[:0], np.flatnonzero(pieces < 0)
        while len(rest):
            if len(frontier):
                some, frontier = frontier[:512], frontier[512:]  # often, these reach all the rest
                ones = np.ones((len(some), 1))
                is_reached = (
                    self.plain.matmul(self.points[rest], self.points[some], ones)[:, 0] != 0
                )
            else:
                number, is_reached = number + 1, rest == rest[0]
            pieces[rest[is_reached]] = number
            frontier, rest = np.append(frontier, rest[is_reached]), rest[~is_reached]
        return pieces

    def among(self, nodes: Array) -> "KernelAffinity":
        return KernelAffinity(self.plain, self.points[nodes], self.loops[nodes])

    def averages(self, nodes: Array, columns: Array) -> Array:
        if 20 * len(nodes) > self.n_rows:
            return self._times(columns, "light rows")[nodes] / self.degrees[nodes, None]
        # With these first, the diagonal is again the place of each one's own value.
        order = np.append(nodes, np.delete(np.arange(self.n_rows), nodes))
        sums = self.engine.matmul(self.points[nodes], self.points[order], columns[order])
        return (sums + self.loops[nodes, None] * columns[nodes]) / self.degrees[nodes, None]

    def smallest(self, masses: Array, known: Array, count: int, tol: float) -> Eigenpairs:
        """As the largest of top - L, which for the normalised cut is D^-1/2 W D^-1/2."""
        scales, diagonal = 1 / np.sqrt(masses)[:, None], self.degrees / masses
        top, width = float(diagonal.max()), count + 2 + count // 4
        if costs.prefers_dense_affinity(self.n_rows, width):
            matrix = self.plain.gram(self.points, self.points) * -scales * scales.T
            np.fill_diagonal(matrix, diagonal - self.loops / masses)
            return smallest_eigenpairs(
                matrix, known, count, tol, self.engine.n_jobs, self.engine.progress
            )

        def apply(float32: bool, vectors: Array) -> Array:
            images = self._times(vectors * scales, "pass", float32) * scales
            return (
                images + (top - diagonal)[:, None] * vectors - 2 * top * known @ (known.T @ vectors)
            )

        def tolerance(values: Array) -> Array:
            return tol * (values - values[-1]) + LEAST_RESIDUAL * top

        rng = np.random.default_rng(0)
        guide = Preconditioner(self, masses, known, count, rng)
        precise = Operator(partial(apply, False), lambda _: precision.FLOAT64_NOISE * top)
        rough = Operator(partial(apply, True), lambda _: precision.FLOAT32_NOISE * top)
        start = guide.start(width, rng)
        ritz = block_krylov(
            precise,
            start,
            count,
            tolerance,
            rough if precision.float32_for_affinities(self.degrees) else None,
            guide.correct,
            PLAIN_PASSES,
        )
        if not ritz.is_converged:
            guide.factor_strong_edges()
            start = np.hstack(
                [ritz.vectors, guide.correct(rng.random((self.n_rows, 6)), np.full(6, top))]
            )
            ritz = block_krylov(precise, start, count, tolerance, None, guide.correct)
        return Eigenpairs(top - ritz.values[:count], ritz.vectors[:, :count])

    def _times(self, columns: Array, stage: str, float32: bool = False) -> Array:
        self.engine.progress.start(stage, self.n_rows**2)
        product = self.engine.in_float32(float32).matmul(self.points, self.points, columns)
        return product + self.loops[:, None] * columns


class Preconditioner:
    """The start and the preconditioner.

    Landmarks see the smooth part of a wide kernel. A narrow one is nearly a sparse graph, with
    eigenvalues too small for anything but a factor.
    """

    def __init__(
        self,
        affinity: KernelAffinity,
        masses: Array,
        known: Array,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.affinity, self.masses, self.known = affinity, masses, known
        self.diagonal = affinity.degrees / masses
        self.top = float(self.diagonal.max())
        self.cholesky: Cholesky | None = None
        self.sketch = None
        if np.ptp(self.diagonal) == 0:
            own_values = np.abs(affinity.plain.diagonal(affinity.points))
            rows = Rows(affinity.points, 1 / (affinity.degrees + own_values))
            problem = CentredKernelMatrix(
                condition(rows, affinity.plain, rng, center=False), rows, center=False
            )
            problem.store_if_dear()
            self.sketch = NystromPreconditioner(
                problem, costs.nystrom_landmarks(len(masses), count + known.shape[1]), rng
            )

    def start(self, width: int, rng: np.random.Generator) -> Array:
        start = rng.standard_normal((len(self.masses), width)) / math.sqrt(len(self.masses))
        if self.sketch is None:  # the ratio cut's vectors gather on rows of low degree
            start[np.argsort(self.diagonal)[:width], np.arange(width)] += 1
        else:
            leading = self.sketch.leading(self.known.shape[1] + width)[:, self.known.shape[1] :]
            start *= 3e-3
            start[:, : leading.shape[1]] += leading
        return outside(start, self.known)

    def factor_strong_edges(self) -> None:
        affinity, engine = self.affinity, self.affinity.engine
        edges = largest_values(engine, affinity.points, STRONG_EDGES)
        matrix = scaled_laplacian(
            edges.maximum(edges.T), affinity.degrees - affinity.loops, self.masses
        )
        matrix.data *= np.abs(matrix.data) > 1e-13 * self.top
        matrix.eliminate_zeros()
        cholesky = Cholesky(matrix, engine.n_jobs)
        if cholesky.n_bytes < usable_memory() / 4:
            cholesky.factor(1e-10 * self.top, engine.progress)
            self.cholesky = cholesky

    def correct(self, residuals: Array, values: Array) -> Array:
        steps = residuals
        if self.cholesky is not None:
            steps = self.top * self.cholesky.solve(residuals)
        elif self.sketch is None:
            distances = np.abs(self.diagonal[:, None] - (self.top - values))
            steps = residuals * (
                self.top / np.maximum(distances, 0.05 * (self.top - values[-1]) + 1e-9 * self.top)
            )
        if self.sketch is not None:
            in_hand = self.known.shape[1] + len(values)
            steps = steps + self.sketch.correct(residuals, values, in_hand) - residuals
        # What is only rounding must not be magnified into a step.
        return outside(steps, self.known) * (
            np.linalg.norm(residuals, axis=0) > LEAST_RESIDUAL * self.top
        )
