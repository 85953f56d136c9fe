"""Chooses among the ways to K V that use its structure, and do not make all its values."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from kcpca._engine import costs
from kcpca._engine.grid import Axes, Grid, suits_a_grid
from kcpca._engine.kernel import Kernel
from kcpca._engine.low_rank import FIRST_ROWS, LowRank, foreseen_rank
from kcpca._engine.narrow import NearBlocks
from kcpca._engine.points import as_dense, sparse_features
from kcpca._engine.sharing import SharedColumns, shared_terms
from kcpca._parallel.blas import one_blas_thread
from kcpca._typing import Array, GramRows, Points, is_dense

if TYPE_CHECKING:
    from kcpca._engine.engine import Engine


class Shortcut(Protocol):
    @property
    def cost(self) -> float: ...
    def multiply(self, engine: Engine, V: Array) -> Array: ...


class Prepared(NamedTuple):
    """The outcome of a look for structure in K(points, points)."""

    kernel: Kernel
    points: Points
    shortcut: Shortcut | None


def find_shortcut(
    engine: Engine, X: Points, Y: Points, width: int, n_uses: int = 1
) -> Shortcut | None:
    """For that many products with a V of that width."""
    kernel, prepared = engine.kernel, engine.prepared
    if prepared and prepared.kernel is kernel and prepared.points is X is Y:
        return prepared.shortcut
    if not engine.takes_shortcuts or X.shape[0] * Y.shape[0] < costs.FEWEST_FOR_A_SHORTCUT:
        return None
    if kernel.function or isinstance(X, GramRows) or isinstance(Y, GramRows):
        return None
    if engine.skips_diagonal and X is not Y:
        return None
    if not engine.has_tile(X, Y):
        return SharedColumns.of(engine, X, Y, width)
    value = costs.value_cost(kernel, X)
    plainly = n_uses * costs.product_cost(X.shape[0], Y.shape[0], X is Y, value, width)
    is_too_large = not is_dense(X) and X.shape[0] * X.shape[1] > costs.MOST_DENSE_VALUES
    if is_too_large or not costs.prefers_looking(plainly / (1 + engine.float32)):
        return None
    x = as_dense(X)
    operands = engine, x, x if X is Y else as_dense(Y), width
    return (
        Grid.shortcut(*operands)
        or LowRank.shortcut(*operands, n_uses)
        or NearBlocks.of(*operands, n_uses)
    )


def foreseen_share(engine: Engine, sample: Points, n_rows: int, width: int) -> float:
    """Of a plain product's cost, that a short cut may leave. A sample shows no narrow kernel's."""
    kernel, half = engine.kernel, sample.shape[0] // 2
    if kernel.function or isinstance(sample, GramRows):
        return 1
    value = costs.value_cost(kernel, sample)
    if not engine.has_tile(sample, sample):
        halves = (sparse_features(kernel, rows) for rows in (sample[:half], sample[half:]))
        cost = costs.shared_columns_cost(shared_terms(*halves) / half**2, width, True)
        return min(1, cost / costs.product_cost(1, 1, True, value, width)) if kernel.splits else 1
    plainly, rows = costs.product_cost(n_rows, n_rows, True, value, width), as_dense(sample)
    if not costs.prefers_looking(plainly):
        return 1
    if suits_a_grid(kernel, rows):
        return min(1, 2 * Axes.cheapest(engine, rows, 2 * n_rows, width)[1] / plainly)
    with one_blas_thread:
        rank = 3 * foreseen_rank(engine, rows[:FIRST_ROWS])[1]  # rare rows add much
    return min(1, 6 * rank / n_rows) if rank <= costs.MOST_SKELETON else 1
