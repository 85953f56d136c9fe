"""An affinity between all pairs of rows, whose values the engine makes as they are needed."""

import math
from functools import partial

import numpy as np

from kcpca._checks import usable_memory
from kcpca._eigen import Cholesky, Eigenpairs, Operator, block_krylov, outside, smallest_eigenpairs
from kcpca._engine import Engine, costs, precision
from kcpca._graph.edges import scaled_laplacian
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
        if not engine.has_tile(points, points):
            engine, points = engine.for_reuse(points)
        elif points.shape[0] > costs.DENSE_AFFINITY_ROWS:
            engine = engine.with_shortcut(points, 12)
        self.plain, self.engine = engine, engine._replace(skips_diagonal=True)
        self.points, self.n_rows = points, points.shape[0]
        self.loops = np.zeros(self.n_rows) if loops is None else loops
        self.degrees = self._times(np.ones((self.n_rows, 1)), "degrees")[:, 0]

    def connected_components(self) -> Array:
        """By breadth-first search."""
        labels, isolated = np.full(self.n_rows, -1), np.flatnonzero(self.degrees == 0)
        labels[isolated], label = np.arange(len(isolated)), len(isolated) - 1
        frontier, rest = isolated[:0], np.flatnonzero(labels < 0)
        while len(rest):
            if len(frontier):
                block, frontier = frontier[:512], frontier[512:]  # often, it reaches all the rest
                ones = np.ones((len(block), 1))
                is_reached = self.plain.matmul(self.points[rest], self.points[block], ones).any(1)
            else:
                label, is_reached = label + 1, rest == rest[0]
            labels[rest[is_reached]] = label
            frontier, rest = np.append(frontier, rest[is_reached]), rest[~is_reached]
        return labels

    def subgraph(self, nodes: Array) -> KernelAffinity:
        return KernelAffinity(self.plain, self.points[nodes], self.loops[nodes])

    def averages(self, nodes: Array, columns: Array) -> Array:
        if 20 * len(nodes) > self.n_rows:
            return self._times(columns, "light rows")[nodes] / self.degrees[nodes, None]
        sums = self.engine.matmul_rows(self.points, nodes, self.points, columns)
        return (sums + self.loops[nodes, None] * columns[nodes]) / self.degrees[nodes, None]

    def smallest(self, masses: Array, known: Array, count: int, tol: float) -> Eigenpairs:
        """As the largest of shift - L, which for the normalised cut is D^-1/2 W D^-1/2."""
        scales, diagonal = 1 / np.sqrt(masses)[:, None], self.degrees / masses
        engine, shift, width = self.plain, float(diagonal.max()), count + 2 + count // 4
        if costs.prefers_dense_affinity(self.n_rows, width):
            matrix = engine.gram(self.points, self.points) * -scales * scales.T
            np.fill_diagonal(matrix, diagonal - self.loops / masses)
            return smallest_eigenpairs(matrix, known, count, tol, engine.n_jobs, engine.progress)

        def apply(float32: bool, vectors: Array) -> Array:
            images = self._times(vectors * scales, "pass", float32) * scales
            images += (shift - diagonal)[:, None] * vectors
            return images - 2 * shift * known @ (known.T @ vectors)

        def tolerance(values: Array) -> Array:
            return tol * (values - values[-1]) + LEAST_RESIDUAL * shift

        rng = np.random.default_rng(0)
        preconditioner = Preconditioner(self, masses, known, count, rng)
        precise = Operator(partial(apply, False), lambda _: precision.FLOAT64_NOISE * shift)
        rough = Operator(partial(apply, True), lambda _: precision.FLOAT32_NOISE * shift)
        start, correct = preconditioner.start(width, rng), preconditioner.correct
        cheaper = rough if precision.float32_for_affinities(self.degrees) else None
        ritz = block_krylov(precise, start, count, tolerance, cheaper, correct, PLAIN_PASSES)
        if not ritz.is_converged:
            preconditioner.factor_strong_edges()
            fresh = correct(rng.random((self.n_rows, 6)), np.full(6, shift))
            start = np.hstack([ritz.vectors, fresh])
            ritz = block_krylov(precise, start, count, tolerance, None, correct)
        return Eigenpairs(shift - ritz.values[:count], ritz.vectors[:, :count])

    def _times(self, columns: Array, stage: str, float32: bool = False) -> Array:
        self.engine.progress.start(stage, self.n_rows**2)
        product = self.engine.in_float32(float32).matmul(self.points, self.points, columns)
        return product + self.loops[:, None] * columns


class Preconditioner:
    """For block Krylov on a KernelAffinity, to which it also gives a start.

    Nyström's landmarks see the smooth part of a wide kernel. A narrow one is nearly a sparse graph,
    with eigenvalues too small for anything but a Cholesky factor.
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
        self.shift = float(self.diagonal.max())
        self.cholesky: Cholesky | None = None
        self.nystrom = None
        if np.ptp(self.diagonal) == 0:
            own_values = np.abs(affinity.plain.diagonal(affinity.points))
            rows = Rows(affinity.points, 1 / (affinity.degrees + own_values))
            pilot = condition(rows, affinity.plain, rng, center=False)
            matrix = CentredKernelMatrix(pilot, rows, center=False)
            matrix.store_if_dear()
            n_landmarks = costs.nystrom_landmarks(len(masses), count + known.shape[1])
            self.nystrom = NystromPreconditioner(matrix, n_landmarks, rng)

    def start(self, width: int, rng: np.random.Generator) -> Array:
        start = rng.standard_normal((len(self.masses), width)) / math.sqrt(len(self.masses))
        if self.nystrom is None:  # the ratio cut's vectors gather on rows of low degree
            start[np.argsort(self.diagonal)[:width], np.arange(width)] += 1
        else:
            leading = self.nystrom.leading(self.known.shape[1] + width)[:, self.known.shape[1] :]
            start *= 3e-3
            start[:, : leading.shape[1]] += leading
        return outside(start, self.known)

    def factor_strong_edges(self) -> None:
        affinity, engine = self.affinity, self.affinity.engine
        edges = largest_values(engine, affinity.points, STRONG_EDGES)
        degrees = affinity.degrees - affinity.loops
        matrix = scaled_laplacian(edges.maximum(edges.T), degrees, self.masses)
        matrix.data *= np.abs(matrix.data) > 1e-13 * self.shift
        matrix.eliminate_zeros()
        cholesky = Cholesky(matrix, engine.n_jobs)
        if cholesky.n_bytes < usable_memory() / 4:
            cholesky.factor(1e-10 * self.shift, engine.progress)
            self.cholesky = cholesky

    def correct(self, residuals: Array, values: Array) -> Array:
        steps = residuals = outside(residuals, self.known)  # the factor would magnify that rounding
        if self.cholesky is not None:
            steps = self.shift * self.cholesky.solve(residuals)
        elif self.nystrom is None:  # Jacobi's
            distances = np.abs(self.diagonal[:, None] - (self.shift - values))
            least = 0.05 * (self.shift - values[-1]) + 1e-9 * self.shift
            steps = residuals * (self.shift / np.maximum(distances, least))
        if self.nystrom is not None:
            in_hand = self.known.shape[1] + len(values)
            steps = steps + self.nystrom.correct(residuals, values, in_hand) - residuals
        is_open = np.linalg.norm(residuals, axis=0) > LEAST_RESIDUAL * self.shift
        return outside(steps, self.known) * is_open  # mere rounding must not become a step
