"""The row whose image is nearest to a projection in feature space (Mika et al., 1999)."""

import math
from collections.abc import Callable

import numpy as np

from kcpca._checks import check_memory
from kcpca._engine import Engine, dense_copy, precision
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.overlap import Overlap, has_gradient
from kcpca._neighbours import Index
from kcpca._typing import Array, Points

LAST_STEP = 1e-5  # a step that is shorter, beside the spread of the data, is the last
MOST_DESCENT_STEPS = 300
OUT_OF_SIGHT = 1e-4  # an rbf kernel value


def denoiser(engine: Engine, expansion: Expansion) -> Callable[[Points], Array]:
    """With a gamma for each column, it works on scaled rows. Columns that have none stay."""
    if (scales := engine.kernel.column_scales) is None:
        return Denoiser(engine, expansion)
    plain = engine._replace(kernel=engine.kernel._replace(column_gammas=None))
    scaled = Denoiser(plain, expansion._replace(points=dense_copy(expansion.points) * scales))

    def denoise(X: Points) -> Array:
        rows = dense_copy(X)
        return np.divide(scaled(rows * scales), scales, out=rows, where=scales > 0).astype(X.dtype)

    return denoise


class Denoiser:
    def __init__(self, engine: Engine, expansion: Expansion) -> None:
        if not has_gradient(engine.kernel):
            raise ValueError(
                "denoise needs kernel='rbf', 'linear', or 'poly' with degree at least 1 and coef0 "
                f"at least 0, not {engine.kernel.name!r} with degree={engine.kernel.degree:g} and "
                f"coef0={engine.kernel.coef0:g}. inverse_transform may serve."
            )
        directions, kernel = expansion.with_mean().coefficients, engine.kernel
        float32 = precision.float32_for_preimages(kernel, directions)
        self._engine, self._expansion = engine.in_float32(float32), expansion.folded()
        self._slack = 1e-5 if float32 else 1e-11
        self._overlap = overlap = Overlap(self._engine, expansion.points, directions)
        spread = overlap.points[:: 1 + len(overlap.points) // 64].var(axis=0, dtype=float).sum()
        is_narrow = kernel.name == "rbf" and kernel.gamma * spread > 1
        self._least_step = LAST_STEP**2 * (1 / kernel.gamma if is_narrow else spread)  # squared

    def __call__(self, X: Points) -> Array:
        n_bytes = X.shape[0] * X.shape[1] * X.dtype.itemsize
        check_memory(n_bytes, "The result", "Pass fewer rows at a time.")
        result, overlap = np.empty(X.shape, X.dtype), self._overlap
        for block in overlap.blocks(X.shape[0]):
            rows = dense_copy(X[block])
            scores = self._expansion.project(self._engine, rows)
            projections = overlap.coefficients(np.column_stack([scores, np.ones(len(rows))]))
            if overlap.kernel.name == "linear":
                result[block] = overlap.origin + overlap.at(rows, projections)[1]
            else:
                with np.errstate(over="ignore", invalid="ignore"):  # such a step is not taken
                    result[block] = self._descend(rows, projections)
        return result

    def _descend(self, rows: Array, projections: Array) -> Array:
        """From each row, lowers k(y, y) - 2 f(y). A step that would raise it is halved."""
        costs, steps = self._cost_and_step(rows, projections)
        if not np.isfinite(costs).all():
            raise self._overlap.kernel.not_finite_error()
        if self._overlap.kernel.name == "rbf":
            rows, steps = self._rescued(rows, costs, steps)
        result, indices, shares = rows.copy(), np.arange(len(rows)), np.ones((len(rows), 1))
        for _ in range(MOST_DESCENT_STEPS):
            moves = shares * steps
            is_going = np.einsum("ij,ij->i", moves, moves) > self._least_step
            if is_going.mean() < 0.9:  # dropping the finished rows costs a copy
                result[indices] = rows + moves
                if not is_going.any():
                    return result
                projections = projections.compress(is_going, axis=1)
                indices, rows, costs, steps, shares, moves = (
                    each[is_going] for each in (indices, rows, costs, steps, shares, moves)
                )
            else:  # they wait as they are, so that no row's result depends on its batch
                moves *= is_going[:, None]
            new_costs, new_steps = self._cost_and_step(rows + moves, projections)
            is_better = (new_costs <= costs + self._slack * np.abs(costs)) & moves.any(axis=1)
            rows = rows + moves * is_better[:, None]
            shares[~is_better & moves.any(axis=1)] /= 2
            shares[is_better] = _secant_shares(moves, steps - new_steps)[is_better]
            costs[is_better], steps[is_better] = new_costs[is_better], new_steps[is_better]
        result[indices] = rows
        return result

    def _cost_and_step(self, rows: Array, projections: Array) -> tuple[Array, Array]:
        kernel = self._overlap.kernel
        overlaps, gradients = self._overlap.at(rows, projections)
        if kernel.name == "rbf":  # the fixed point: a mean of the points, weighted by g k
            scales = 2 * kernel.gamma * np.abs(overlaps)
            return -overlaps, gradients / np.where(scales > 1e-300, scales, np.inf)[:, None]
        # The polynomial's fixed point overshoots along the row. Gauss-Newton does not.
        own, slopes = self._overlap.own(rows)
        squares = kernel.gamma * np.einsum("ij,ij->i", rows, rows)
        base = np.where(own, squares + kernel.coef0, 1)
        descents = (gradients - slopes) * (base / np.where(own, own, np.inf))[:, None]
        along = (kernel.degree - 1) * np.einsum("ij,ij->i", rows, descents)
        along /= base + (kernel.degree - 1) * squares
        steps = descents / (kernel.gamma or np.inf) - along[:, None] * rows
        return own - 2 * overlaps, steps / kernel.degree

    def _rescued(self, rows: Array, costs: Array, steps: Array) -> tuple[Array, Array]:
        """The projection of a row that no point sees says nothing of it. It takes the nearest."""
        faint = np.flatnonzero(costs > -100 * OUT_OF_SIGHT)
        if len(faint):
            points, gamma = self._overlap.points, self._overlap.kernel.gamma
            distances, nearest, _ = Index(points).nearest(rows[faint], 1, self._engine.n_jobs)
            is_lost = distances[:, 0] * math.sqrt(gamma) > math.sqrt(-math.log(OUT_OF_SIGHT))
            rows[faint[is_lost]], steps[faint[is_lost]] = points[nearest[is_lost, 0]], 0
        return rows, steps


def _secant_shares(moves: Array, changes: Array) -> Array:
    """How far to stretch the next step, by how much the last move shrank it (Barzilai-Borwein)."""
    along, squares = np.einsum("ij,ij->i", moves, changes), np.einsum("ij,ij->i", changes, changes)
    return np.where(along > 0, np.clip(along / (squares + 1e-300), 0.1, 4), 1)[:, None]
