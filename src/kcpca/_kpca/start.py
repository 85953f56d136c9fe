"""Directions to start from on one set of landmarks, and the result that they end in."""

from typing import NamedTuple

import numpy as np

from kcpca._eigen import Eigenpairs, all_eigenpairs, outside
from kcpca._engine import Engine, precision
from kcpca._kpca.expansion import Directions, Expansion
from kcpca._kpca.fit import Fit
from kcpca._rows import Rows
from kcpca._subsets import BlockMatrix, LandmarkKernel, Span
from kcpca._typing import Array


class Approximation(NamedTuple):
    fit: Fit
    subset_labels: Array  # one for each point of the fit's expansion
    subset_ranks: Array
    weights: Array  # of the expansion's points
    directions: Directions  # nearly the components, and any spare ones
    is_exact: bool = False

    @classmethod
    def of_one_subset(cls, fit: Fit, weights: Array, is_exact: bool = False) -> Approximation:
        labels, ranks = np.zeros(len(weights), np.intp), np.array([len(weights)])
        return cls(fit, labels, ranks, weights, fit.directions, is_exact)


class Start(NamedTuple):
    """One set of landmarks, and directions in their span."""

    blocks: BlockMatrix
    directions: Directions
    columns: LandmarkKernel  # in the precision that their variances allow

    @property
    def engine(self) -> Engine:
        return self.columns.engine

    def at(self, directions: Directions) -> Start:
        return self._replace(directions=directions)

    def result(self, fit: Fit, directions: Directions) -> Approximation:
        return Approximation(
            fit, self.blocks.labels, self.blocks.ranks, self.blocks.mean, directions
        )


def start_from(
    rows: Rows,
    engine: Engine,
    blocks: BlockMatrix,
    own: Eigenpairs,
    earlier: Directions | None,
    count: int,
    width: int,
    tol: float | None,
) -> Start:
    """The block matrix's own directions, with any that earlier landmarks found."""
    known = own.values if earlier is None else earlier.variances
    smallest = max(own.values[count - 1 : count].sum(), known[count - 1 : count].sum())
    float32 = precision.float32_for_landmarks(
        engine.kernel, rows.example, blocks.magnitude, smallest, tol
    )
    pairs = own if earlier is None else _with_earlier(blocks.span(float32), engine, own, earlier)
    if float32:  # spare directions that it cannot see would only bring its noise
        pairs = pairs.above(min(1e-6 * blocks.magnitude, smallest / 2))

    (values, vectors), points, center = pairs.first(width), blocks.landmarks.points, blocks.center
    offset = blocks.mean_products @ vectors * center
    expansion = Expansion(points, vectors, offset, blocks.mean * center, blocks.mean_norm * center)
    columns = LandmarkKernel.of(rows, engine.in_float32(float32), points)
    return Start(blocks, Directions(expansion, values), columns)


def _with_earlier(span: Span, engine: Engine, own: Eigenpairs, earlier: Directions) -> Eigenpairs:
    """The earlier directions, projected onto the span, and what the span's own add to them."""
    (points, coefficients, *_), variances = earlier.expansion.folded(), earlier.variances
    products = engine.in_float64().matmul(span.blocks.landmarks.points, points, coefficients)
    carried = span.coordinates(products)
    added = span.coordinates(span.blocks.products(own.vectors))
    both = np.hstack([carried * np.sqrt(variances), outside(added, carried) * np.sqrt(own.values)])
    values, turn = all_eigenpairs(both.T @ both).above(span.blocks.floor)
    return Eigenpairs(values, span.coefficients(both @ (turn / np.sqrt(values))))
