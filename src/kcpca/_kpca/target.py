"""What the user asked for, and whether a fit provides it."""

from typing import NamedTuple

import numpy as np

from kcpca._kpca.check import Fit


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
            return self.n_components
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
