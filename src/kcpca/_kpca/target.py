"""What the user asked for, and whether a fit provides it."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from kcpca._kpca.check import Fit
from kcpca._typing import Array

ALL = sys.maxsize  # as n_components: those with a positive eigenvalue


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

    def lacks_variance(self, fit: Fit) -> bool:
        """Whether the fraction needs more components than are being tried."""
        if self.fraction is None or len(fit.eigenvalues) < self.n_components:
            return False
        return bool(fit.eigenvalues[: self.n_components].sum() < self.fraction * fit.total_variance)

    def raised(self, fit: Fit) -> "Target":
        """The next try, for a fit that lacks variance. No later eigenvalue is above its last."""
        assert self.fraction is not None
        lacking = self.fraction * fit.total_variance - fit.eigenvalues.sum()
        least = self.n_components + math.ceil(lacking / fit.eigenvalues[-1])
        return self._replace(n_components=max(2 * self.n_components, least))

    def refuse_if_undefined(self, fit: Fit) -> None:
        if self.fraction is not None and (fit.is_indefinite or fit.engine.kernel.name == "sigmoid"):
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
        if self.fraction is None:
            return len(fit.eigenvalues) if self.n_components == ALL else self.n_components
        short = np.cumsum(fit.eigenvalues) < self.fraction * fit.total_variance
        return max(1, min(int(short.sum()) + 1, len(fit.eigenvalues)))

    def kept(self, fit: Fit) -> Fit:
        """The fit without the components that are not needed."""
        return fit.first(self.needed(fit))

    def excess(self, fit: Fit) -> float:
        """By what factor a fit on landmarks is too rough. At most 1 is accepted."""
        assert self.tol is not None
        kept = self.kept(fit)
        # A small residual shows that these are components, but not that they are the largest.
        # A group of rows that no landmark fell on holds at most about this much variance.
        unseen = abs(fit.unexplained) / len(fit.expansion.mean)
        smallest = kept.eigenvalues[-1] if len(kept.eigenvalues) == self.needed(fit) else fit.floor
        return max(
            kept.error() / (0.8 * self.tol),
            kept.error(deviations=3) / self.tol,
            kept.worst_column_error() / (5 * self.tol),
            unseen / smallest if unseen > smallest > 0 else 2 * (unseen > smallest),
        )
