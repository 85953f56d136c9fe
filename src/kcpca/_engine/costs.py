"""Every choice between two ways to the same result, with the costs behind it.

A cost counts multiply-adds on a register tile, or the time that they would take. It need only be
right within a factor of two. `python -m quality.tuning`, in asv_bench, times both ways of each
`prefers_` function.
"""

import math
from typing import Any

import numpy as np

from kcpca._checks import usable_memory
from kcpca._engine.kernel import Kernel
from kcpca._engine.points import stored_values_per_row
from kcpca._typing import GramRows, Matrix, Points, is_dense

USUAL_STORE_BYTES, EXACT_STORE_BYTES = 250e6, 2e9  # for a kernel matrix; KernelPCA has the second
MOST_VALUES_IN_HAND = 1 << 18  # of Y, of which each thread may keep a copy

MOST_DENSE_VALUES = 1 << 25  # of sparse rows that are made dense at once
FEWEST_FOR_A_SHORTCUT, MOST_SHORTCUT_WIDTH = 200_000, 64  # values of K; columns of a sparse V
MOST_SKELETON = 2500  # the rank of a low-rank short cut
USUAL_USES = 6  # of a kernel matrix that is used again
NARROW_COLUMNS = 200  # up to which sparse rows are quicker dense, however few they fill
MAP_COST, TERM_COST = 10, 40  # of a kernel's function, and of a column that two sparse rows share

DENSE_ROWS = 5000  # where LAPACK and block Krylov take equally long, for wide rows and a tight tol
DENSE_COPIES = 5  # of a matrix, at LAPACK's peak
DENSE_AFFINITY_ROWS = 1200  # the same for the smallest eigenvectors of a kernel's Laplacian
MOST_NYSTROM_VALUES = 50_000_000  # rows times landmarks, unless the components need more
MOST_DENSE_RIDGE_ROWS = 6000

USUAL_SPARE = 19  # directions beyond the components, in a fit on landmarks
FEWEST_ROWS_FOR_A_HOLDOUT = 24_000  # below which a pass costs less than its correction
EXACT_PASSES = 7  # over K, with those that measure the error and project the rows
DOUBTFUL_PASSES = 16  # over the witnesses, when a missed component is hard to rule out

STEPS_TO_PLAN = 150  # a Cholesky factor takes about as long to plan as this many sparse products
# Of a multiply-add in a sparse product. It is raised by a half, since early forecasts of the
# filter's steps are too low.
SPARSE_PRODUCT_COST = 1.5


def seconds(cost: float, n_threads: int) -> float:
    """On a usual processor."""
    return cost / (4e10 * n_threads)


# The engine


def value_cost(kernel: Kernel, points: Points) -> float:
    """Of one kernel value between such rows."""
    if kernel.name == "callable":
        return 500 + 12 * points.shape[1] if kernel.takes_blocks else 2e5
    if kernel.name == "precomputed" or isinstance(points, GramRows):
        return 20
    n_stored = stored_values_per_row(points)
    if prefers_dense_tile(points, points):
        return points.shape[1] * (8 if kernel.sum == "chi2" else 1) + 8
    return 100 + 3 * n_stored + TERM_COST * n_stored**2 / points.shape[1]


def prefers_dense_tile(X: Matrix, Y: Matrix) -> bool:
    """To sums over the shared columns. Y is then made dense whole, and X a block at a time."""
    if not is_dense(Y) and Y.shape[0] * Y.shape[1] > MOST_DENSE_VALUES:
        return False
    n_terms = stored_values_per_row(X) * stored_values_per_row(Y) / X.shape[1]
    return X.shape[1] <= NARROW_COLUMNS + TERM_COST / 2 * n_terms


def product_cost(n_x: int, n_y: int, is_symmetric: bool, value: float, width: int) -> float:
    return n_x * n_y * ((value + MAP_COST) / (1 + is_symmetric) + width)


def stored_product_cost(n_rows: int, width: int) -> float:
    """With its share of what it costs to store the matrix."""
    return n_rows**2 * (40 + width)


def prefers_looking(plainly: float) -> bool:
    """For structure in K, to products on the tile that cost that much. It takes a millisecond."""
    return plainly > 3e9


def shared_columns_cost(n_terms: float, width: int, is_symmetric: bool) -> float:
    """For each pair of rows, which on average have that many columns in common."""
    return (TERM_COST * n_terms + 250 * min(n_terms, 1)) / (1 + is_symmetric) + (
        6 * max(width, 8) * min(n_terms, 1)
    )


def prefers_shared_columns(n_terms: float, width: int, is_symmetric: bool) -> bool:
    """A product over the pairs that share a column, to one that makes every value."""
    return shared_columns_cost(n_terms, width, is_symmetric) < TERM_COST * n_terms + 150 + width


def prefers_mirroring(points: Matrix) -> bool:
    """Half the matrix of sparse rows, to making the other half too."""
    return stored_values_per_row(points) > 50


def sparse_block_rows(n_terms: float, n_rows: int) -> int:
    """A pair of blocks takes some milliseconds, and there are enough of them for the threads."""
    return int(max(64, min(math.sqrt(6e7 / (n_terms + 1)), n_rows / 8)))


def most_skeleton(plainly: float, n_rows: int, each_row: float, is_screened: bool) -> int:
    """The rank at which the low-rank products, with their checks, cost half of the plain ones."""
    by_products = plainly / (6 * n_rows * each_row)
    by_checks = math.sqrt(plainly / n_rows / (0.3 if is_screened else 2))
    return int(min(by_products, by_checks, (plainly / 200) ** (1 / 3), MOST_SKELETON))


def grid_cost(n_rows: int, n_intervals: Any, n_pairs: Any, width: int) -> float:
    """Of a product, for both sides' rows. Each degree along the last column has so many pairs."""
    n_terms, n_degrees = n_pairs.sum(), len(n_pairs)
    each_row = 2.5 * (n_terms + 8 * n_degrees) * width + 20 * n_pairs[0] + 3000
    n_cells, n_nodes = min(2 * n_intervals.prod(), n_rows), n_intervals * n_degrees
    coupling = n_nodes.prod() * width * (200 + 2 * n_nodes.max())
    return float(n_rows * each_row + n_cells * (1e6 + 100 * n_terms * width) + coupling) / 2


def prefers_approximation(cost: float, plainly: float) -> bool:
    """To a plain product, whose cost is the better known."""
    return cost < 0.6 * plainly


def prefers_lattice(n_nodes: int, n_rows: int) -> bool:
    """To iterate on a quadrature rule with that many nodes, to iterating on the rows."""
    return n_nodes < 6 * n_rows


def prefers_blocks(plainly: float, share_kept: float, n_x: int, n_y: int, value: float) -> bool:
    """To sort the rows into blocks, if about that share of the work would be left."""
    sorting = (n_x + n_y) * (3e4 + 600 * value) + n_x * n_y * (value + 100) / 80
    return 2 * sorting < plainly * (0.9 - share_kept)


def are_bounds_slack(tolerance: float | None, n_rows: int) -> bool:
    """So that it pays to measure the blocks. Under a tight tolerance, few more would be skipped."""
    return tolerance is not None and tolerance * n_rows > 1e-4


def prefers_skipping(share_kept: float) -> bool:
    """To a plain product, whose blocks are larger and need no reordering."""
    return share_kept < 0.75


def prefers_storing(kernel: Kernel, points: Points, n_bytes: int, most_bytes: float) -> bool:
    """A kernel matrix that will be used again, to computing it each time."""
    if value_cost(kernel, points) <= 100 or (kernel.is_linear and not is_dense(points)):
        return False
    return n_bytes <= usable_memory() / 8 and (n_bytes <= most_bytes or kernel.name == "callable")


def are_like_axes(X: Points, Y: Points, width: int) -> bool:
    """Whether sparse X meets dense rows that are about as few as the columns of V."""
    return not is_dense(X) and is_dense(Y) and len(Y) <= 2 * width + 2


def prefers_factored_product(X: Points, Y: Points, width: int, float32: bool) -> bool:
    """X (Y' V) to (X Y') V, for a V of that width."""
    n_pairs, n_features = X.shape[0] * Y.shape[0], X.shape[1]
    if are_like_axes(X, Y, width):
        return True
    if not (is_dense(X) and is_dense(Y)):
        return n_features * width <= max(1 << 20, min(n_pairs, 1 << 25))
    # Not if rows are narrowed to float32: a row's result would visibly depend on its batch.
    cost = (len(X) + len(Y)) * n_features * (4 * width + 100) + 1e6
    return cost < n_pairs * (n_features + width) and not (float32 and X.itemsize == 8)


# Exact kernel PCA


def prefers_covariance(points: Points, n_rows: int, count: int) -> bool:
    """To the kernel matrix, for a linear kernel. Few components of wide sparse rows do not."""
    n_features = points.shape[1]
    return n_features <= n_rows and (is_dense(points) or n_features <= max(256, 14 * count))


def prefers_sparse_scatter(points: Any, count: int) -> bool:
    """Lanczos on the columns' side, to any solver on the rows' side or with a covariance."""
    n_rows, n_features = points.shape
    if n_features <= max(256, 14 * count) or n_rows <= max(2000, 14 * count):
        return False
    n_used = np.count_nonzero(np.bincount(points.indices[: 50 * n_rows] % (64 * n_rows)))
    return bool(14 * count + 256 < n_used <= 8 * n_rows)


def dense_solver_bytes(order: int) -> int:
    return 8 * DENSE_COPIES * order**2


def krylov_bytes(order: int, count: int) -> int:
    return 8 * 24 * count * order


def prefers_dense_solver(n_rows: int, count: int, tol: float, value: float) -> bool:
    """To block Krylov: the matrix is small, or the components are a good part of it."""
    most_rows = DENSE_ROWS * (0.4 if tol > 1e-4 else 0.6 if value < 40 else 1)
    if n_rows <= most_rows or dense_solver_bytes(n_rows) <= krylov_bytes(n_rows, count):
        return True
    return 14 * count > n_rows and dense_solver_bytes(n_rows) < usable_memory() / 2


def prefers_trying_float32(kernel: Kernel, points: Points, count: int) -> bool:
    """For a matrix to decompose: its values take most of the time."""
    return is_dense(points) and value_cost(kernel, points) > 200 + 10 * count


def nystrom_landmarks(n_rows: int, count: int, share: float = 1) -> int:
    """Those of a preconditioner that costs about a third of a pass over that share of K."""
    size = min(round(2.2 * (share * n_rows) ** 0.5), MOST_NYSTROM_VALUES // n_rows)
    return max(size, 3 * count + 16)


def ridge_pass_cost(n_rows: int, n_targets: int, value: float) -> float:
    return n_rows**2 * (value / 2 + n_targets + 4)


def nystrom_cost(n_rows: int, size: int) -> float:
    """Of a preconditioner for the ridge regression."""
    return 3 * n_rows * size**2 + 20 * size**3 if size * n_rows <= MOST_NYSTROM_VALUES else math.inf


def prefers_direct_ridge(n_rows: int, each_pass: float, by_passes: float) -> bool:
    """Cholesky's factor, to an iterative solve of that cost."""
    return n_rows <= MOST_DENSE_RIDGE_ROWS and n_rows**3 / 5 + 2 * each_pass < by_passes


# KCKPCA


def whole_panels(size: float) -> int:
    """A power step pays for its landmarks by the panel."""
    return 32 * math.ceil(size / 32 - 0.1)


def first_landmarks(n_rows: int, count: int, tol: float, value: float) -> float:
    """More than are needed, while they cost next to nothing: a stream that follows gains by it."""
    free = min(160, 2 * math.sqrt(n_rows), 2e9 / (n_rows * (value + 60)))
    return max(free, 4 * (count + 6)) * (1e-2 / min(tol, 1e-2)) ** 0.25


def landmark_fit_cost(n_rows: int, size: int, width: int, n_doubted: int, value: float) -> float:
    """Of a try with `size` landmarks and `width` directions, which may need that many witnesses."""
    passes = 2 * n_rows * size * (value + 2 * width)
    n_sampled = min(n_rows, 16 * size)
    samples = n_sampled * size * 12 * (value + width / 2)
    witnesses = DOUBTFUL_PASSES * n_doubted**2 * (value / 2 + 12)
    block_matrix = 20 * size**3 + 3000 * size**2
    return passes + samples + witnesses + block_matrix + small_steps_cost(size, width)


def small_steps_cost(size: int, width: int) -> float:
    """Of such a try, whatever the rows. It leaves a few thousand of them to the exact solver."""
    return 6e8 + 6e6 * size + 1.5e5 * width**2


def prefers_one_pass(n_rows: int, size: int, value: float) -> bool:
    """From a large holdout, to two. Where they are this cheap, two give less error for nothing."""
    return n_rows * size * (value + 50) > 1e9


def prefers_guiding(n_rows: int, size: int, value: float) -> bool:
    """By the scores. That takes fewer landmarks, but plain ones serve a stream or an inverse."""
    return n_rows * size * (value + 50) > 2e8


def most_galerkin_witnesses(n_rows: int, width: int, value: float) -> float:
    """With which the correction costs less than a power step."""
    return n_rows / 7 * (value + 2 * width) / (value + width / 2)


def spare_directions(count: int, value: float) -> int:
    """To start with. They speed convergence, and where values are dear, save more in witnesses."""
    return max(USUAL_SPARE, min(count * (4 if value > 150 else 2), 150 + count))


def ceiling_starts(value: float) -> int:
    """More random starts rule out a large eigenvalue in fewer passes."""
    return 48 if value > 150 else 12


def width_cost(n_rows: int, size: int, widths: Any, n_witnesses: Any, value: float) -> Any:
    """What a power step and its witnesses cost, for some counts of directions."""
    return 2 * n_rows * size * widths + n_witnesses**2 * (2 * value + 130)


def exact_solver_cost(
    n_rows: int, count: int, value: float, is_stored: bool, share: float
) -> float:
    """If a short cut leaves that share of a pass."""
    each_pair = EXACT_PASSES * (value / 2 + count + 8) * min(1, 2 * share)
    if is_stored:
        each_pair = min(value + EXACT_PASSES * (count + 28), each_pair if share < 1 else math.inf)
    return n_rows**2 * each_pair + n_rows * 200 * (count + 8) ** 2


def regression_size(n_rows: int, cost: float, value: float) -> int:
    """The landmarks on which the rows' scores can be written for about that cost."""
    return int(min((cost / 30) ** (1 / 3), cost / (4 * n_rows * value)))


def prefers_exact_solver(exactly: float, on_landmarks: float) -> bool:
    """To a try on landmarks. Compressing its answer adds about as much as tries that fail do."""
    return exactly < on_landmarks


def prefers_keeping_columns(kernel: Kernel, points: Points, size: int, float32: bool) -> bool:
    """K(rows, landmarks) between passes, to making it again. It must be smaller than the rows."""
    if not is_dense(points):
        return False
    return value_cost(kernel, points) > 150 and size * (4 if float32 else 8) <= points[0].nbytes


# Graphs


def prefers_tree(n_rows: int, n_features: int, has_cells: bool) -> bool:
    """A k-d tree to the tiles, for dense rows. Cells let a search skip tiles, as a tree would."""
    least_rows = 100_000 if has_cells and n_features > 1 else 200
    return n_features <= 10 and n_rows > least_rows * 2.2**n_features


def prefers_cells(n_x: int, n_y: int) -> bool:
    """To brute force, as far as the sizes tell. Making them costs as much as 2,000 searches."""
    return min(n_x, n_y) >= 4000


def prefers_sampling(n_x: int, n_sampled: int) -> bool:
    """An approximate search, which must search a sample by brute force, to an exact one."""
    return n_x > 25 * n_sampled


def cell_rows(n_rows: int, depth: int, is_exact: bool) -> int:
    return 256 if n_rows > 50_000 and (is_exact or depth < 200) else 128


def usually_screened(n_rows: int, may_miss: bool) -> float:
    """For each row of a walk through cells."""
    return min(n_rows / 6, 2000) if may_miss else n_rows / 6


def measure_cost(points: Any) -> float:
    """Of an exact distance to a row that is not in the cache, and of offering it."""
    return 1000 + 1.8 * points.shape[1] * points.itemsize


def walk_cost(n_screened: float, n_measured: float, depth: int, points: Any) -> float:
    rate = 1.15 if depth <= 256 else 1.6  # a cell of wide rows does not stay in the cache
    return n_screened * (rate * depth + 14) + n_measured * measure_cost(points)


def prefers_walk(cost: float, points: Any, count: int, is_self: bool) -> bool:
    """Through cells, at that cost for each row, to brute force among these points."""
    n_offers = count * (1 + math.log(len(points) / max(count, 1)))
    by_tiles = len(points) * (points.shape[1] + 12) / (1 + is_self)
    return cost < by_tiles + n_offers * measure_cost(points)


def prefers_dense_affinity(n_rows: int, width: int) -> bool:
    """LAPACK, to block Krylov with that many vectors."""
    return n_rows <= max(DENSE_AFFINITY_ROWS, 12 * width)


def filter_cost(order: int, n_edges: int, width: int, n_steps: int) -> float:
    """Of a Chebyshev filter on that many vectors."""
    return SPARSE_PRODUCT_COST * (n_edges + 4 * order) * width * n_steps


def prefers_factor(order: int, count: int, cost: float, n_values: int, by_filter: float) -> bool:
    """A Cholesky factor of that cost and size, with which Lanczos solves and orthogonalises."""
    n_vectors = 50 + 2.5 * count
    return cost + n_vectors * (6 * n_values + order * (100 + 4 * n_vectors)) < by_filter


def may_factor(level_size: float, n_steps: int, by_filter: float) -> bool:
    """Whether to plan one. A level of a breadth-first search is a rough guess at a separator."""
    return n_steps > STEPS_TO_PLAN * (1 if level_size**3 < by_filter else 6)


def prefers_screening(n_x: int, n_y: int) -> bool:
    """A search that first rules pairs out in float32, to one that measures them all exactly."""
    return n_x >= 32 and n_x * n_y > 1e5


def prefers_lanczos(order: int, count: int) -> bool:
    """To LAPACK, for the leading eigenpairs of a stored matrix."""
    return order > 8 * count + 60


def prefers_dense_graph(order: int, width: int) -> bool:
    """LAPACK, to an iteration on that many vectors, for a sparse matrix."""
    return order <= max(250, 6 * width)
