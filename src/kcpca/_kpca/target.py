"""What the user asked for, and whether a fit provides it."""

import math
import sys
from typing import Any, NamedTuple, NoReturn

import numpy as np

from kcpca._kpca.contenders import Contenders
from kcpca._kpca.fit import Fit
from kcpca._typing import Array

ALL = sys.maxsize  # as n_components: those with a positive eigenvalue
MOST_ERROR = 0.9  # times tol
EIGENVALUE_SLACK = 4.7  # times tol; the promise is 5
LEAST_LEVEL = 0.7  # of the last eigenvalue


class Excess(NamedTuple):
    """By what factor a fit on landmarks is too rough. Above 1, it is not accepted."""

    factor: float
    is_unsure: bool = False  # it may have missed a component, and the factor says little


UNSURE = Excess(1.5, True)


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

    def raised(self, fit: Fit, is_exact: bool = True) -> Target:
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
        """The most variance that a direction apart from the contenders may have."""
        contenders, allowed, lowest = self._allowed(fit)
        return max(contenders.highest_level(allowed, lowest), fit.floor)

    def excess(self, fit: Fit) -> Excess:
        assert self.tol is not None
        kept, (contenders, allowed, lowest) = self.kept(fit), self._allowed(fit)
        count, factors = len(kept.eigenvalues), contenders.factors(allowed, lowest)
        is_overtaken = allowed <= contenders.values
        own = max(
            kept.error() / (MOST_ERROR * self.tol),
            kept.error(deviations=3) / self.tol,
            factors[:count][~is_overtaken[:count]].max(initial=0),
        )
        # If components are missing, rows without a landmark would hold about this much variance.
        unseen = abs(fit.unexplained) / len(fit.expansion.mean)
        if count < self.needed(fit) and unseen > fit.floor:
            own = max(own, unseen / fit.floor if fit.floor else 2)
        spare = factors[count:].max(initial=0)
        is_unsure = is_overtaken.any() or spare >= UNSURE.factor
        return max(Excess(float(own)), UNSURE if is_unsure else Excess(float(spare)))

    def _allowed(self, fit: Fit) -> tuple[Contenders, Array, float]:
        """The most that each exact eigenvalue may be, and the lowest `level` to ask for."""
        assert self.tol is not None
        assert fit.contenders is not None
        ours, n_contenders = self.kept(fit).eigenvalues, len(fit.contenders.values)
        last = ours[-1:].sum()
        ours = np.append(ours, np.full(n_contenders - len(ours), last or fit.floor or 1))
        lowest = np.clip(1.3 * fit.contenders.rest, LEAST_LEVEL * last, last)
        return fit.contenders, ours * (1 + EIGENVALUE_SLACK * self.tol), lowest
