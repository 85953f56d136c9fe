"""What the user asked for, and whether a fit provides it."""

import math
import sys
from typing import Any, NamedTuple, NoReturn

import numpy as np

from kcpca._kpca.rayleigh_ritz import Fit
from kcpca._typing import Array

ALL = sys.maxsize  # as n_components: those with a positive eigenvalue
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

    def ceiling(self, fit: Fit) -> float:
        """The most variance that a component may have, if the fit leaves it out."""
        assert self.tol is not None
        last = fit.eigenvalues[self.needed(fit) - 1 :][:1].sum()
        return max(float(last) * (1 + 4 * self.tol), fit.floor)

    def excess(self, fit: Fit) -> float:
        """By what factor a fit on landmarks is too rough. Above 1, it is not accepted."""
        assert self.tol is not None
        kept, ceiling = self.kept(fit), self.ceiling(fit)
        excess = max(
            kept.error() / (0.8 * self.tol),
            kept.error(deviations=3) / self.tol,
            kept.column_errors().max(initial=0) / (5 * self.tol),
        )
        if excess <= 1:  # only then, since the margin would inflate the forecast of landmarks
            excess = max(excess, kept.column_errors(2.5).max(initial=0) / (5.5 * self.tol))
        if len(kept.eigenvalues) == self.needed(fit):
            return max(excess, UNSURE * (kept.runner_up > ceiling))
        # Components are missing. Rows without a landmark would hold about this much variance.
        unseen = abs(fit.unexplained) / len(fit.expansion.mean)
        return max(excess, unseen / ceiling if unseen > ceiling > 0 else 2 * (unseen > ceiling))
