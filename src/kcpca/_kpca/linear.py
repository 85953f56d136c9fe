"""Plain PCA, for kernels whose features are the columns: the d x d side is the short one."""

import numpy as np
from scipy.linalg import block_diag, norm

from kcpca._checks import check_memory
from kcpca._eigen import Eigenpairs, leading_eigenpairs, signs
from kcpca._engine import (
    Engine,
    Kernel,
    as_dense,
    as_matrix,
    costs,
    features,
    precision,
    sparse_features,
)
from kcpca._kpca.expansion import Expansion
from kcpca._kpca.fit import Fit
from kcpca._kpca.scatter import SparseScatter
from kcpca._kpca.target import Target
from kcpca._rows import Block, Rows, add_fields
from kcpca._rows.conditioning import Pilot
from kcpca._typing import Array, is_dense


def is_plain_pca(rows: Rows, kernel: Kernel, target: Target) -> bool:
    return kernel.is_linear and (
        costs.prefers_covariance(rows.example, rows.n_rows, target.n_components)
        or is_wide_and_sparse(rows, target)
    )


def is_wide_and_sparse(rows: Rows, target: Target) -> bool:
    """So that a few axes are found best by products with the rows."""
    if is_dense(rows.example) or not rows.is_in_memory:
        return False
    return costs.prefers_sparse_scatter(as_matrix(rows.held), target.n_components)


def plain_pca(rows: Rows, pilot: Pilot, target: Target) -> Fit:
    engine = pilot.engine.in_float64()
    solve = _by_products if is_wide_and_sparse(rows, target) else _by_covariance
    expansion = (fit := target.kept(solve(rows, engine, target))).expansion
    engine.progress.start("projecting", rows.n_rows * len(expansion.mean))
    scores = expansion.project(engine, rows.whole().points)
    flips = signs(scores)
    scores *= flips.astype(scores.dtype)
    flipped = expansion._replace(
        coefficients=expansion.coefficients * flips, offset=expansion.offset * flips
    )
    return fit._replace(expansion=flipped, scores=scores if target.keeps_scores else None)


def _by_products(rows: Rows, engine: Engine, target: Target) -> Fit:
    (points, weights, _), kernel = rows.whole(), engine.kernel
    scatter = SparseScatter(sparse_features(kernel, points), weights, engine)
    origin = None if kernel.origin is None else kernel.origin[scatter.used]
    on_used = engine._replace(kernel=kernel._replace(origin=origin))
    while True:
        count = min(target.n_components, scatter.order)
        pairs = scatter.leading(count, min(target.tol or 1, 1e-4) / 100)
        fit = _as_fit(rows, on_used, pairs, scatter.mean, scatter.trace)
        if not target.lacks_variance(fit) or count == scatter.order:
            break
        target = target.raised(fit)
    axes = scatter.widened(as_dense(fit.expansion.points))
    return fit._replace(engine=engine, expansion=fit.expansion._replace(points=axes))


def _by_covariance(rows: Rows, engine: Engine, target: Target) -> Fit:
    n_columns = rows.points.shape[1]
    check_memory(
        costs.dense_solver_bytes(n_columns),
        f"The covariance of {n_columns:,} columns",
        "Use sparse rows and a lower n_components, or KCKPCA.",
    )
    mean, scatter = _moments(rows, engine.kernel)
    count = n_columns if target.fraction else min(target.n_components, n_columns)
    trace = scatter.trace()
    pairs = leading_eigenpairs(scatter.T, count, engine.n_jobs, target.tol or 1)
    return _as_fit(rows, engine, pairs, mean, trace)


def _as_fit(rows: Rows, engine: Engine, pairs: Eigenpairs, mean: Array, trace: float) -> Fit:
    largest = pairs.values[0]
    magnitude = largest + rows.total_weight * (mean @ mean)
    floor = max(
        precision.rounding_floor(engine.kernel, rows.example, magnitude),
        precision.zero_level(largest, rows.points.dtype),
    )
    values, axes = pairs.above(floor)
    expansion, no_residuals = _expansion(engine.kernel, axes, mean), np.zeros((1, len(values)))
    return Fit(engine, expansion, values, trace, floor, no_residuals, np.ones(1), None)


def _moments(rows: Rows, kernel: Kernel) -> tuple[Array, Array]:
    """The features' mean, and their weighted sums of products about it."""

    def total(block: Block) -> tuple[Array]:
        return (block.weights @ features(kernel, block.points),)

    def products(block: Block) -> tuple[Array]:
        centred = features(kernel, block.points)
        centred -= mean
        if rows.is_weighted:
            centred *= np.sqrt(block.weights)[:, None]
        return (centred.T @ centred,)

    width = 2 * rows.points.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        mean = rows.reduce(total, add_fields, width)[0] / rows.total_weight
        (scatter,) = rows.reduce(products, add_fields, width)
        if not np.isfinite(scatter.trace()):
            raise kernel.not_finite_error()
    return mean, scatter


def _expansion(kernel: Kernel, axes: Array, mean: Array) -> Expansion:
    """On one point for each axis and one for the mean, so that a row costs what it does in PCA."""
    length = norm(mean)
    points, scale = np.vstack([axes.T, mean / (length or 1)]), 1.0
    if kernel.origin is not None:  # far enough from the origin that taking it off again is harmless
        scale = np.abs(kernel.origin).max() or 1.0
        points = kernel.origin + scale * points
    both = block_diag(np.eye(axes.shape[1]), length) / scale
    return Expansion(points, both[:, :-1], mean @ axes, both[:, -1], float(length**2))


def on_axes(kernel: Kernel, expansion: Expansion) -> Expansion:
    """The same directions of the linear kernel: on the mean, and one step from it along each."""
    points, coefficients, offset, mean, mean_norm, _ = expansion.folded()
    shifted = features(kernel, points)
    centre, count = mean @ shifted + (0 if kernel.origin is None else kernel.origin), len(offset)
    scale = np.abs(centre).max() or 1.0  # so that adding the centre loses nothing
    points = np.vstack([centre + scale * coefficients.T @ shifted, centre])
    steps = np.vstack([np.eye(count), -np.ones(count)]) / scale
    return Expansion(points, steps, offset, np.eye(count + 1)[-1] * expansion.is_centred, mean_norm)
