"""A smooth approximation of K for most rows, and the plain product for the few that it fails."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from kcpca._engine import costs
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array

if TYPE_CHECKING:
    from kcpca._engine.engine import Engine

SAMPLED_ROWS = 100
LIGHT = 1e-5  # a row's mean value, below which its sums would lose their relative accuracy


class Core(Protocol):
    def times(self, engine: Engine, V: Array) -> Array:
        """K V, where the fringe's rows of V are zero, and its rows of the result do not matter."""


class Fringed(NamedTuple):
    core: Core
    x: Array
    y: Array
    x_fringe: Array
    y_fringe: Array
    cost: float  # of a product

    @classmethod
    def around(
        cls, engine: Engine, core: Core, X: Array, Y: Array, failed: Array, cost: float, width: int
    ) -> Fringed | None:
        """The rows that failed are numbered through X and then, unless it is X, through Y."""
        x_fringe, y_fringe = failed[failed < len(X)], failed[failed >= len(X)] - len(X)
        if engine.keeps_small_values:
            sample = Y[np.random.default_rng(0).integers(len(Y), size=SAMPLED_ROWS)]
            sums = engine.for_parts().matmul(X, sample, np.ones((SAMPLED_ROWS, 1)))
            sums[:, 0] -= (X is Y) * (sums[:, 0] > 1 - 1e-5)  # it may have met itself
            x_fringe = np.union1d(x_fringe, np.flatnonzero(sums < LIGHT * SAMPLED_ROWS))
        y_fringe = x_fringe if X is Y else y_fringe
        value = costs.value_cost(engine.kernel, X)
        cost += costs.product_cost(len(x_fringe), len(Y), False, value, width)
        cost += costs.product_cost(len(X), len(y_fringe), False, value, width)
        plainly = costs.product_cost(len(X), len(Y), X is Y, value, width)
        is_quicker = costs.prefers_approximation(cost, plainly)
        return cls(core, X, Y, x_fringe, y_fringe, cost) if is_quicker else None

    def multiply(self, engine: Engine, V: Array) -> Array:
        (core, x, y, x_fringe, y_fringe, _), plain = self, engine.for_parts().in_float64()
        inner = np.array(V, np.float64)
        inner[y_fringe] = 0
        with one_blas_thread:
            product = core.times(plain, inner)
        if len(y_fringe):
            product += plain.matmul(x, y[y_fringe], V[y_fringe])
        if engine.skips_diagonal:
            product -= plain.diagonal(x)[:, None] * V
        if len(x_fringe):
            plain = plain._replace(skips_diagonal=engine.skips_diagonal)
            product[x_fringe] = plain.matmul_rows(x, x_fringe, y, V)
        engine.progress.advance(len(x) * len(y))
        return product
