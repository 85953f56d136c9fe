"""What the user asked for, and whether a fit provides it."""

import math
import sys
from typing import Any, NamedTuple, NoReturn

import numpy as np

from kcpca._kpca.fit import Contenders, Fit
from kcpca._typing import Array

ALL = sys.maxsize  # as n_components: those with a positive eigenvalue
MOST_ERROR = 0.9  # times tol
EIGENVALUE_SLACK = 4.7  # times tol; the promise is 5
LEAST_LEVEL = 0.7  # of the last eigenvalue
UNSURE = 1.5  # the excess of a fit that may have missed a component


def no_positive_eigenvalues() -> ValueError:
    return ValueError(
        "There are significant negative eigenvalues, and no positive ones. If the kernel holds "
        "distances D, pass similarities instead, such as exp(-D) or -D**2 / 2."
    )


class Target(NamedTuple):
    n_components: int  # with a fraction, how many are being tried
    fraction: float | None  # of the variance, for them to explain
    tol: float | None
    keeps_scores: bool  # of the training rows, which the last pass computes anyway
    most: int = ALL  # components that a fraction may call for

    def lacks_variance(self, fit: Fit) -> bool:
        """Whether the fraction needs more components than are being tried."""
        if self.fraction is None or len(fit.eigenvalues) < self.n_components:
            return False
        return bool(fit.eigenvalues[: self.n_components].sum() < self.fraction * fit.total_variance)

    def raised(self, fit: Fit, is_exact: bool = True) -> "Target":
        """The next try, for a fit that lacks variance.

        No later eigenvalue is above an exact fit's last. That of a rough fit may be far too low.
        """
        assert self.fraction is not None
        lacking = self.fraction * fit.total_variance - fit.eigenvalues.sum()
        least = self.n_components + math.ceil(lacking / fit.eigenvalues[-1])
        if self.n_components >= self.most or (is_exact and least > self.most):
            self.refuse_count(f"at least {least if is_exact else self.most:,}")
        least = least if is_exact else min(least, 4 * self.n_components)
        return self._replace(n_components=min(max(2 * self.n_components, least), self.most))

    def refuse_count(self, count: str) -> NoReturn:
        raise ValueError(
            f"n_components={self.fraction:g} calls for {count} components, and for so many rows, "
            f'n_landmarks="auto" stops at {self.most:,}. Lower n_components or gamma, or wait for '
            'the answer with n_landmarks="all".'
        )

    def refuse_if_undefined(self, fit: Fit) -> None:
        if self.fraction is not None and (fit.is_indefinite or fit.engine.kernel.is_indefinite):
            raise ValueError(
                "n_components must be a count: this kernel has negative eigenvalues, so its "
                "variance has no shares."
            )

    def refuse_negative(self, values: Array, floor: float, dtype: np.dtype[Any]) -> None:
        is_count = self.fraction is None and self.n_components != ALL
        if is_count and values[-1] < -max(
            floor, (5e-3 if dtype == np.float32 else 1e-5) * values[0]
        ):
            if values[0] <= floor:
                raise no_positive_eigenvalues()
            raise ValueError(
                f"There are significant negative eigenvalues ({values[-1]:.3g}, when the largest "
                f"is {values[0]:.3g}): the kernel is not positive semi-definite, and only "
                f"{np.count_nonzero(values > floor)} components are positive. Lower n_components."
            )

    def is_short(self, fit: Fit) -> bool:
        """Whether components that were asked for are missing, though variance is left for them."""
        if self.fraction is not None:
            return bool(
                fit.eigenvalues.sum() < (1 - 1e-6) * self.fraction * fit.total_variance - fit.floor
            )
        is_left = fit.unexplained > 1e-3 * fit.total_variance + 10 * fit.floor
        return len(fit.eigenvalues) < self.n_components and is_left

    def needed(self, fit: Fit) -> int:
        return self.count_among(fit.eigenvalues, fit.total_variance)

    def count_among(self, eigenvalues: Array, total_variance: float) -> int:
        if self.fraction is None:
            return len(eigenvalues) if self.n_components == ALL else self.n_components
        short = np.cumsum(eigenvalues) < self.fraction * total_variance
        return max(1, min(int(short.sum()) + 1, len(eigenvalues)))

    def kept(self, fit: Fit) -> Fit:
        """The fit without the components that are not needed."""
        return fit.first(self.needed(fit))

    def level(self, fit: Fit) -> float:
        """The most variance that a direction apart from the contenders may have.

        A residual r raises an eigenvalue by s at most, where s (s + gap) = r^2, and the gap is
        the one between it and all those other directions.
        """
        (values, tilts, residuals, _), allowed = self._allowed(fit)
        shares = residuals / np.maximum(allowed - values - tilts, 1e-16 * allowed)
        return max(float((allowed - residuals * shares).min(initial=math.inf)), fit.floor)

    def excess(self, fit: Fit) -> float:
        """By what factor a fit on landmarks is too rough. Above 1, it is not accepted."""
        assert self.tol is not None
        kept, ((values, tilts, residuals, rest), allowed) = self.kept(fit), self._allowed(fit)
        last = kept.eigenvalues[-1:].sum()
        # No `level` is to be asked for that witnesses could not confirm.
        gaps = allowed - np.clip(1.3 * rest, LEAST_LEVEL * last, last)
        is_overtaken, room = allowed <= values, np.abs(allowed - values) + 1e-16 * allowed
        factors = (tilts + np.hypot(tilts, 2 * residuals * np.sqrt(room / gaps))) / (2 * room)
        excess = max(
            kept.error() / (MOST_ERROR * self.tol),
            kept.error(deviations=3) / self.tol,
            np.where(is_overtaken, UNSURE, factors)[: len(kept.eigenvalues)].max(initial=0),
            np.where(is_overtaken, UNSURE, np.minimum(factors, UNSURE)).max(initial=0),
        )
        if len(kept.eigenvalues) == self.needed(fit):
            return float(excess)
        # Components are missing. Rows without a landmark would hold about this much variance.
        unseen = abs(fit.unexplained) / len(fit.expansion.mean)
        return max(
            excess, unseen / fit.floor if unseen > fit.floor > 0 else 2 * (unseen > fit.floor)
        )

    def _allowed(self, fit: Fit) -> tuple[Contenders, Array]:
        """The most that each contender's exact eigenvalue may be."""
        assert self.tol is not None
        assert fit.contenders is not None
        ours, n_contenders = self.kept(fit).eigenvalues, len(fit.contenders.values)
        ours = np.append(ours, np.full(n_contenders - len(ours), ours[-1:].sum() or fit.floor or 1))
        return fit.contenders, ours * (1 + EIGENVALUE_SLACK * self.tol)
