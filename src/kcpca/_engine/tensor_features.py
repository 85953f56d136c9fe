"""The rbf kernel's own features on up to three columns, with their sums over many rows.

Along one column, a few dozen functions span the kernel, and a feature multiplies one from each.
The product of two features is as smooth as the kernel at twice its gamma. So a sum of such
products over the rows equals a weighted sum over a small lattice: a quadrature rule.
"""

import math
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy  # whose linalg is slow to import, and loads when it is first used

from kcpca._engine import costs
from kcpca._engine.grid import Axes, Grid, Placed, along_each_axis, gaussian_factor, suits_a_grid
from kcpca._typing import Array, Points, is_dense

if TYPE_CHECKING:
    from kcpca._engine.engine import Engine


class Functions(NamedTuple):
    """Some functions of one column, with one in each row."""

    coefficients: Array  # of each interval's polynomials
    at_strays: Array

    @classmethod
    def through(cls, values: Array, n_nodes: int, n_terms: int) -> Functions:
        """Their values at the grid's nodes, and then at the strays."""
        return cls(Axes.interpolated(values[:, :n_nodes], n_terms), values[:, n_nodes:])


class TensorFeatures(NamedTuple):
    """F, with a row for each of the rows, such that K is F F'. It is never formed."""

    grid: Grid
    functions: list[Functions]
    at_lattice: list[Array]  # the functions' values
    lattice_weights: Array  # a column. Some are negative
    n_jobs: int | None

    @classmethod
    def of(cls, engine: Engine, X: Points, weights: Array, width: int) -> TensorFeatures | None:
        """Unless the rows span too many of the kernel's widths."""
        kernel, n_rows = engine.kernel, X.shape[0]
        if not (is_dense(X) and suits_a_grid(kernel, X)):
            return None
        squared = engine._replace(kernel=kernel._replace(gamma=2 * kernel.gamma))
        axes, cost = Axes.cheapest(squared, X, n_rows, width)
        plainly = costs.product_cost(n_rows, n_rows, True, costs.value_cost(kernel, X), width)
        if cost == math.inf or not costs.prefers_approximation(cost / 3, plainly):
            return None
        placed = Placed.of(X, axes)
        grid, strays = Grid.on(axes, placed, placed), axes.measured(X[placed.strays])
        n_terms = grid.shape[1]
        columns = [
            _along_a_column(nodes, at_strays, n_terms, axes.error)
            for nodes, at_strays in zip(axes.nodes(n_terms), strays.T, strict=True)
        ]
        functions, at_lattice, cardinal = map(list, zip(*columns, strict=True))
        if not costs.prefers_lattice(math.prod(m.shape[1] for m in at_lattice), n_rows):
            return None

        inner = np.array(weights[:, None], np.float64)
        inner[placed.strays] = 0
        moments, n_jobs = grid.moments(inner, engine.n_jobs), engine.n_jobs
        rule = along_each_axis([f.coefficients for f in cardinal], moments, n_jobs)
        for stray, weight in enumerate(weights[placed.strays]):
            rule += weight * _products(cardinal, stray)[:, None]
        return cls(grid, functions, at_lattice, rule, n_jobs)

    @property
    def n_features(self) -> int:
        return math.prod(map(len, self.at_lattice))

    def sums(self) -> Array:
        """F' w, as a column."""
        return along_each_axis(self.at_lattice, self.lattice_weights, self.n_jobs)

    def scatter_times(self, V: Array) -> Array:
        """F' diag(w) F V."""
        values = along_each_axis([m.T for m in self.at_lattice], V, self.n_jobs)
        values *= self.lattice_weights
        return along_each_axis(self.at_lattice, values, self.n_jobs)

    def times(self, V: Array) -> Array:
        """F V."""
        grid, to_cells = self.grid, [f.coefficients.T for f in self.functions]
        product = np.empty((len(grid.x.order), V.shape[1]))
        for some in grid.column_blocks(V.shape[1]):
            coefficients = along_each_axis(to_cells, V[:, some], self.n_jobs)
            grid.evaluate(coefficients, product[:, some], self.n_jobs)
        for stray, row in enumerate(grid.x.strays):
            product[row] = _products(self.functions, stray) @ V
        return product


def _along_a_column(
    nodes: Array, strays: Array, n_terms: int, error: float
) -> tuple[Functions, Array, Functions]:
    """The kernel's functions, their values on the lattice, and the lattice's cardinal functions."""
    places = np.append(nodes, strays)
    values = gaussian_factor(places / math.sqrt(2), error)[0]
    factor, pivots = gaussian_factor(places, error)
    cardinal = scipy.linalg.solve_triangular(factor[:, pivots], factor)
    return (
        Functions.through(values, len(nodes), n_terms),
        values[:, pivots],
        Functions.through(cardinal, len(nodes), n_terms),
    )


def _products(functions: list[Functions], stray: int) -> Array:
    """Of one function from each column, in every way."""
    return reduce(np.kron, (f.at_strays[:, stray] for f in functions))
