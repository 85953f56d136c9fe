"""Checks of what users pass in."""

from kcpca._checks.containers import (
    frame_like,
    gathered,
    given_type,
    header_of,
    is_a,
    is_dask,
    is_stored,
    unlabelled,
)
from kcpca._checks.memory import check_memory, usable_memory
from kcpca._checks.missing import plain_array, plain_labels, unmasked
from kcpca._checks.parameters import (
    check_count,
    check_flag,
    check_gamma,
    check_n_jobs,
    check_number,
    check_params,
    check_radius,
    check_random_state,
    check_recall,
    check_tol,
    check_word,
)
from kcpca._checks.per_row import (
    check_any_weight,
    check_labels,
    check_weight_shape,
    check_weight_values,
    check_weights,
)
from kcpca._checks.points import (
    as_points,
    check_finite,
    check_graph_rows,
    check_points,
    check_scale,
    check_score_width,
    check_scores,
    check_square,
    check_symmetric,
    float_type,
    is_readable,
    largest_entry,
    stored_values,
)
