"""The tile engine as Python sees it: one interface for every kernel and every kind of row."""

from kcpca._engine.engine import Engine
from kcpca._engine.kernel import (
    AFFINITY_KERNELS,
    PRECOMPUTED,
    TILED_KERNELS,
    Kernel,
    NotFiniteError,
    check_kernel,
    given_gamma,
)
from kcpca._engine.low_rank import Skeleton, anchor_among, worst_and_others
from kcpca._engine.points import (
    as_dense,
    as_matrix,
    cell_means,
    central_row,
    dense_copy,
    features,
    own_copy,
    row_blocks,
    shifted,
    sparse_features,
    sparse_view,
    stack,
    stored_values_per_row,
)
from kcpca._engine.products import dot, rotate
from kcpca._engine.progress import Progress
from kcpca._engine.shortcuts import find_shortcut, foreseen_share
from kcpca._engine.tensor_features import TensorFeatures
