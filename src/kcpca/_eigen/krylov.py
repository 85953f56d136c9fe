"""The leading eigenpairs of a symmetric operator that is dear to apply."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr
from sklearn.exceptions import ConvergenceWarning

from kcpca._checks.warning import warn
from kcpca._eigen.dense import all_eigenpairs
from kcpca._typing import Array

MOST_BLOCKS = 7  # in the basis, before it restarts
MOST_PASSES = 500
CONTRACTION = 0.2  # of the error in a step. Where this is too hopeful, it costs one precise pass


class Operator(NamedTuple):
    apply: Callable[[Array], Array]
    noise: Callable[[float], float]  # its error on a unit vector, given the largest eigenvalue


class Ritz(NamedTuple):
    """Approximate eigenpairs, largest first."""

    values: Array
    vectors: Array
    images: Array | None  # of the vectors under the operator, unless they are exact
    is_converged: bool = True

    def first(self, count: int) -> Ritz:
        images = None if self.images is None else self.images[:, :count]
        return Ritz(self.values[:count], self.vectors[:, :count], images, self.is_converged)


def block_krylov(
    operator: Operator,
    start: Array,
    count: int,
    tolerance: Callable[[Array], Array],
    rough: Operator | None = None,
    precondition: Callable[[Array, Array], Array] = lambda residuals, values: residuals,
    most_passes: int | None = None,
    expected: Array | None = None,
) -> Ritz:
    """As many eigenpairs as `start` has columns, of which the first `count` are converged.

    The basis grows by their residuals, after `precondition` (Davidson's method), until each of
    those is below the `tolerance` for its value, or below the noise.

    `rough` is a cheaper form of the operator. Its error counts only in proportion to how far the
    vectors move after the operator itself was applied, so one precise pass, well placed, will do.
    It warns if it runs out of passes, unless the limit is the caller's. If it finds the `expected`
    values, one pass may be enough.
    """
    space = _KrylovSpace(start, rough or operator)
    previous = np.full(count, np.inf) if expected is None else expected[:count]
    for _ in range(most_passes or MOST_PASSES):
        ritz, residuals, moved = space.rayleigh_ritz(start.shape[1])
        values, sizes = ritz.values, np.abs(ritz.values)
        steps = precondition(residuals, values)
        allowed = np.maximum(tolerance(values), max(operator.noise(values[0]), 1e-300))
        noise = rough.noise(values[0]) if rough else 0
        is_anchored = space.first_operator is operator
        rough_error = noise * (moved if is_anchored else np.ones(len(values)))

        # In a flat spectrum every vector has a small residual, so the values must also hold still.
        lengths = column_norms(steps)
        errors = lengths * ~_is_lost_in_a_tie(values, residuals, operator.noise(values[0]))
        errors[:count] = np.maximum(errors[:count], np.abs(values[:count] - previous) - noise)
        previous, is_open = values[:count], errors > np.maximum(allowed, rough_error)
        if is_anchored and (np.maximum(errors, rough_error) <= allowed)[:count].all():
            return ritz

        norms = np.maximum(np.maximum(sizes, allowed), lengths)
        to_go = CONTRACTION * lengths / norms  # after this step
        is_near = not is_anchored and (noise * to_go <= allowed)[:count].all()
        if is_near or not is_open[:count].any():
            space = _KrylovSpace(ritz.vectors + steps / norms, operator)
            continue
        is_open[count:] &= is_open[count - 1]  # the spare ones serve the last
        if not space.grow(steps[:, is_open], rough or operator):
            if not rough:
                return ritz
            space, rough = _KrylovSpace(ritz.vectors, operator), None
    if most_passes is None:
        warn_of_slow_convergence(MOST_PASSES)
    return ritz._replace(is_converged=False)


def warn_of_slow_convergence(n_passes: int) -> None:
    warn(
        f"The eigenvectors have not converged in {n_passes:,} passes, since their eigenvalues are "
        "very close. A smaller gamma, or in a graph more neighbours, would part them.",
        ConvergenceWarning,
    )


def _is_lost_in_a_tie(values: Array, residuals: Array, noise: float) -> Array:
    """Where an eigenvalue is repeated beyond the block, rounding mixes half-converged copies in."""
    is_tied = values - values[-1] <= min(10 * noise, 1e-13 * abs(values[0]))
    if not is_tied[:-1].any():
        return np.zeros(len(values), bool)
    return is_tied & (column_norms(residuals) <= 1e-7 * np.abs(values))


class _KrylovSpace:
    """An orthonormal basis and its images. The first block, the anchor, is never replaced."""

    def __init__(self, start: Array, operator: Operator) -> None:
        order, width = start.shape
        self.first_operator, self.size = operator, 0
        self.basis = np.empty((order, min(order, MOST_BLOCKS * width)), order="F")
        self.images = np.empty_like(self.basis)
        self.projected = np.empty((self.basis.shape[1],) * 2)
        self.history: list[Array] = []  # the Ritz vectors of the last two steps, in the basis
        self.grow(start, operator)
        self.n_anchored = self.size

    def rayleigh_ritz(self, width: int) -> tuple[Ritz, Array, Array]:
        """The Ritz pairs, their residuals, and how far each vector is from the anchor."""
        basis, projected = self.basis[:, : self.size], self.projected[: self.size, : self.size]
        values, coordinates = all_eigenpairs(projected).first(2 * width)
        self.history = [coordinates, *(earlier[:, :width] for earlier in self.history[:1])]
        coordinates = coordinates[:, :width]
        images = times(self.images[:, : self.size], coordinates)
        # Not images - vectors * values, in which any asymmetry of the operator would stay for good.
        residuals = images - times(basis, basis.T @ images)
        ritz = Ritz(values[:width], times(basis, coordinates), images)
        return ritz, residuals, column_norms(coordinates[self.n_anchored :])

    def grow(self, block: Array, operator: Operator) -> bool:
        """Returns whether the block had anything to add."""
        order, capacity = self.basis.shape
        if self.size + block.shape[1] > capacity < order:
            self._restart()
        block = orthonormalise(block, self.basis[:, : self.size])[:, : capacity - self.size]
        if not block.size:
            return False
        new, self.size = slice(self.size, self.size + block.shape[1]), self.size + block.shape[1]
        self.basis[:, new], self.images[:, new] = block, operator.apply(block)
        self.projected[new, : self.size] = block.T @ self.images[:, : self.size]
        return True

    def _restart(self) -> None:
        """Keeps the best vectors, and those of the step before, which hold the way of travel."""
        first, size = self.n_anchored, self.size
        wanted = np.hstack([np.pad(m, ((0, size - len(m)), (0, 0))) for m in self.history])
        rotation = qr(wanted[first:], mode="economic", check_finite=False)[0]
        self.size, self.history = first + rotation.shape[1], []
        kept = slice(first, self.size)
        self.basis[:, kept] = times(self.basis[:, first:size], rotation)
        self.images[:, kept] = times(self.images[:, first:size], rotation)
        self.projected[kept, : self.size] = self.basis[:, kept].T @ self.images[:, : self.size]


def times(tall: Array, small: Array) -> Array:
    """In Fortran order, as the basis is."""
    return (small.T @ tall.T).T


def column_norms(columns: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def orthonormalise(block: Array, basis: Array) -> Array:
    """What the block adds to the basis. Done again if the first time can only have come close."""
    for least in (1e-14, 0.25):
        norms = column_norms(block)
        scales = 1 / np.where(norms > 1e-150, norms, np.inf)
        if basis.size:
            block = block - times(basis, basis.T @ block)
        values, vectors = all_eigenpairs(block.T @ block * (scales[:, None] * scales)).above(least)
        block = times(block, scales[:, None] * vectors / np.sqrt(values))
        if not block.size or values[-1] > 0.02:
            break
    return block
