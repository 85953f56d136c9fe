"""The landmarks of a fit, from which a stream can go on without its rows."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from kcpca._eigen import whitener
from kcpca._engine import Engine, Kernel, as_matrix
from kcpca._kpca import Directions, Fit
from kcpca._rows import Moments
from kcpca._typing import Array, Points, saved_as

ROUGHNESS = 0.3  # of a landmark's share, which a dozen sampled rows gave it
SHARE_RIDGE = 1e-2  # the squared error that it is worth to keep the shares as they are
LEAST_SHARE = 1e-3  # of the one that a landmark had
MOST_SOLVES = 20


class Misfit(NamedTuple):
    """What the stand-ins may get wrong of a later fit's scores Z, for a total weight of 1."""

    images: Array  # K Z at the probes, less what only scales Z
    squares: Array  # the means of Z^2
    unseen: Array  # the mean squares of what K Z lacks on the rows that are gone


@saved_as(
    "stand-ins", "kernel directions total_variance column_errors outside shares moments changes"
)
class StandIns(NamedTuple):
    """Weighted landmarks in the place of the rows, and what the fit knew of those."""

    kernel: Kernel
    directions: Directions  # written on the landmarks; their variances are for a total weight of 1
    total_variance: float  # of the rows, likewise
    column_errors: Array  # of the directions that are the fit's components
    outside: Array  # the share of each component's square that is outside the landmarks' span
    shares: Array  # of the landmarks
    moments: Moments
    changes: Array | float = 0.0  # that calibration has made to the shares

    def calibrated(self, n_jobs: int | None) -> StandIns:
        """With the shares by which the landmarks' covariance acts most like that of the rows."""
        (expansion, variances), shares = self.directions, self.shares
        if not len(self.column_errors):
            return self
        engine, unit = Engine(self.kernel, n_jobs=n_jobs), variances[0]
        gram = engine.gram(expansion.points, expansion.points) / unit
        gram -= (gram @ expansion.mean)[:, None]
        gram -= expansion.is_centred * shares @ gram
        scores, truth = self._known(engine)
        # Each direction counts as in the two promises: by its residual, and by its eigenvalue.
        kept = variances[: len(self.column_errors)] / unit
        sizes = np.maximum(variances / unit, kept[-1])
        stakes = np.append(1 / sizes**2 / unit, 1) / kept.sum()
        squared = gram.T * shares @ gram
        targets = (squared @ truth * scores) @ stakes
        squared *= scores * stakes @ scores.T
        leverages = scores[:, :-1] ** 2 / (sizes * unit)
        targets += 100 + leverages @ (variances / unit / sizes) / 25
        squared += 100 + leverages @ leverages.T / 25  # and the shares add up to 1

        # The unknowns are factors on the shares. A ridge holds those that matter near 1.
        matrix = squared * shares * shares[:, None]
        ridge = SHARE_RIDGE * shares * (1 + leverages.mean(axis=1)) + 1e-10 * matrix.diagonal()
        matrix[np.diag_indices_from(matrix)] += ridge
        new = shares * _positive_solution(matrix, targets * shares + ridge)
        return self._replace(shares=new / new.sum(), changes=new / new.sum() - shares)

    def lost_variance(self, n_jobs: int | None) -> float:
        """What the rows had and the landmarks lack, for a total weight of 1."""
        engine, expansion = Engine(self.kernel, n_jobs=n_jobs), self.directions.expansion
        squares = expansion.first(0).residuals(engine, expansion.points)
        return self.total_variance - float(self.shares @ squares)

    def shares_outside(self, engine: Engine, directions: Directions) -> Array:
        """Of each unit direction's square, what lies outside the landmarks' span."""
        engine, points = engine.in_float64(), self.directions.expansion.points
        mean = self.shares * self.directions.expansion.is_centred
        products = directions.expansion.folded().unrotated_scores(engine, points)
        gram = engine.gram(points, points)
        gram -= mean @ gram
        gram -= (gram @ mean)[:, None]
        whitening = whitener(gram, 1e-12 * np.abs(gram).max() * len(gram) + 1e-300)
        return np.maximum(1 - np.square(whitening.T @ (products - mean @ products)).sum(axis=0), 0)

    def misfit(self, fit: Fit, probes: Points, rng: np.random.Generator) -> Misfit:
        """The first fit knows the rows' covariance between its own scores and any function.

        On what the new scores have beyond those, each landmark is taken to err by itself.
        """
        engine = Engine(self.kernel, n_jobs=fit.engine.n_jobs)
        points, (known, truth) = self.directions.expansion.points, self._known(engine)
        scores = fit.expansion.project(fit.engine.in_float64(), as_matrix(points).astype(float))
        shares, sizes = self.shares[:, None], np.append(self.directions.variances, 1)[:, None]
        mixing = truth.T @ scores / sizes
        followed = known @ mixing
        rest = scores - followed

        roughness = np.hypot(ROUGHNESS * self.shares, self.changes)
        noise = (rng.choice([-1, 1], len(shares)) * roughness)[:, None] * rest
        noise -= truth @ (known.T @ (noise - shares * rest) / sizes)  # that part is known
        surplus = shares * followed - truth @ mixing + noise
        of_mean = engine.matmul(probes, fit.expansion.points, fit.expansion.mean[:, None])
        images = engine.matmul(probes, points, surplus) - of_mean * surplus.sum(axis=0)
        explained = sizes * mixing**2
        squares = self.shares @ (scores**2 - rest**2) - explained.sum(axis=0)
        images -= fit.expansion.project(fit.engine, probes) * squares

        # The first fit's own residuals. The last stands for the spare directions, and the largest
        # for the mean, which matters once the new rows have moved it.
        measured = self.column_errors * self.directions.variances[: len(self.column_errors)]
        last, n_spare = measured[-1:].sum(), len(sizes) - 1 - len(measured)
        errors = np.concatenate([measured, np.full(n_spare, last), [measured.max(initial=0)]])
        unseen = errors**2 @ explained + last**2 * self.shares @ rest**2
        return Misfit(images, np.abs(squares) + roughness @ rest**2, unseen)

    def _known(self, engine: Engine) -> tuple[Array, Array]:
        """The landmarks' [z, 1]; and the rows' mean of phi(x) [z, 1], written on the landmarks."""
        expansion, variances = self.directions
        ones = np.full(len(self.shares), float(expansion.is_centred))
        scores = expansion.unrotated_scores(engine, expansion.points)
        truth = np.column_stack([expansion.coefficients * variances, expansion.mean])
        return np.column_stack([scores, ones]), truth


def _positive_solution(matrix: Array, targets: Array) -> Array:
    """Least squares with a lower bound, by block pivoting: SciPy's frees one entry at a time."""
    targets, is_free = targets - LEAST_SHARE * matrix.sum(axis=1), np.ones(len(targets), bool)
    for _ in range(MOST_SOLVES):
        solution, factor = np.zeros(len(targets)), cho_factor(matrix[np.ix_(is_free, is_free)])
        solution[is_free] = cho_solve(factor, targets[is_free])
        is_wrong = np.where(is_free, solution < 0, matrix @ solution < targets)
        if not is_wrong.any():
            break
        is_free ^= is_wrong
    return LEAST_SHARE + np.maximum(solution, 0)
