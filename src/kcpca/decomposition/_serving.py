"""From either fitted kernel PCA to a KCKPCA on few landmarks."""

import copy
from typing import Any

import numpy as np

from kcpca._checks.warning import warn
from kcpca._engine import Engine, as_matrix, own_copy
from kcpca._kpca import Directions, Fit, first_columns
from kcpca._kpca.compression import (
    Compression,
    OnLandmarks,
    OnRows,
    can_compress,
    fewest_landmarks,
    with_mean_of,
)
from kcpca._kpca.growth import MOST_LANDMARKS
from kcpca._kpca.linear import on_axes
from kcpca._kpca.start import Approximation
from kcpca._rows import Rows
from kcpca._stream import Stream
from kcpca._stream.fit_sample import FitSample
from kcpca._stream.stand_ins import StandIns
from kcpca._stream.summary import Summary
from kcpca._subsets import BlockMatrix, Recipe
from kcpca._typing import Array, is_dense
from kcpca.decomposition._kckpca import KCKPCA

COPIED = (
    "gamma_",
    "n_components_",
    "n_features_in_",
    "feature_names_in_",
    "_sklearn_output_config",
)


def for_serving(model: Any, tol: float) -> KCKPCA:
    engine = Engine(model._kernel, model._float32, model._n_jobs())
    error = getattr(model, "approximation_error_", 0.0)
    if engine.kernel.name == "precomputed":
        raise ValueError("compress needs rows, so it takes no precomputed kernel.")
    if isinstance(model, KCKPCA) and model._stream.seen is None:
        raise ValueError(
            "This model came from compress, and knows too little of the rows to hold another tol. "
            "Compress the model that it came from."
        )
    if error > tol:
        raise ValueError(
            f"The model's own error is {error:.2g}, which is above tol={tol:g}. Raise tol, or fit "
            "again with a lower one."
        )
    compression = _compression(model, engine, error, tol)
    if not can_compress(compression.fit) or np.isnan(model.explained_variance_ratio_).any():
        raise ValueError(
            "This kernel has negative eigenvalues, so compress cannot bound the error."
        )
    new, labels, ranks, weights, *_ = _smallest(compression, _landmark_weights(model))
    if new.expansion.points is compression.fit.expansion.points:
        weights = vars(model).get("_landmark_weights", weights)

    served = _blank_like(model, tol)
    expansion = new.expansion._replace(points=own_copy(new.expansion.points))
    served._expansion, served._inverse = expansion.first(model.n_components_), None
    served._kernel, served._float32 = engine.kernel, new.engine.float32
    served._stream, served._landmark_weights = Stream(engine.kernel), weights
    served.subset_labels_, served.subset_ranks_ = labels, ranks
    served.n_landmarks_, served.approximation_error_ = len(labels), new.error()
    shares = first_columns(new.eigenvalues / compression.fit.eigenvalues, model.n_components_)
    for name in "eigenvalues_", "explained_variance_", "explained_variance_ratio_":
        setattr(served, name, (getattr(model, name) * shares).astype(model.eigenvalues_.dtype))
    return served


def _smallest(compression: Compression, weights: Array) -> Approximation:
    """On as few points as hold `tol`. The weights are those of the model's own landmarks."""
    fit, size, rng = compression.fit, len(weights), np.random.default_rng(0)
    engine, expansion = fit.engine, fit.expansion
    if engine.kernel.name == "linear" and is_dense(expansion.points):
        fit = fit._replace(engine=engine.in_float64(), expansion=on_axes(engine.kernel, expansion))
        return Approximation.of_one_subset(fit, np.ones(len(fit.expansion.mean)))
    if engine.kernel.is_linear and size <= len(fit.eigenvalues) + 1:  # no fewer would span them
        return Approximation.of_one_subset(fit, weights)
    if found := fewest_landmarks(compression, min(size - 1, MOST_LANDMARKS), rng):
        blocks = BlockMatrix(engine, found[0], Recipe(center=expansion.is_centred), 0, rng)
        new = with_mean_of(fit, found[1], blocks.span(found[1].engine.float32))
        return Approximation(new, blocks.labels, blocks.ranks, blocks.mean, new.directions)
    if isinstance(compression, OnRows) and size > 2 * (len(fit.eigenvalues) + 1):
        warn(
            f"No fewer than the model's {size:,} landmarks hold tol={compression.tol:g}, and they "
            "may be training rows. Raise tol, or fit fewer components."
        )
    return Approximation.of_one_subset(fit, weights)


def _blank_like(model: Any, tol: float) -> KCKPCA:
    """With the parameters and the attributes that do not depend on the landmarks."""
    names = KCKPCA().get_params().keys() - {"tol", "n_landmarks", "partition"}
    params = {name: value for name, value in model.get_params(deep=False).items() if name in names}
    kernel = model._kernel  # as it was fitted, whatever has been set since
    params.update(kernel=kernel.function or kernel.name, degree=kernel.degree, coef0=kernel.coef0)
    params.update(tol=tol, n_components=model.n_components or model.n_components_)
    served = KCKPCA(**params)
    for name in vars(model).keys() & COPIED:
        setattr(served, name, copy.copy(getattr(model, name)))
    served.n_samples_seen_ = getattr(model, "n_samples_seen_", None) or model.X_fit_.shape[0]
    return served


def _landmark_weights(model: Any) -> Array:
    weights = vars(model).get("_landmark_weights", model._expansion.mean)
    weights = weights if (weights > 0).all() else np.ones(len(weights))
    return weights / weights.sum()


def _compression(model: Any, engine: Engine, error: float, tol: float) -> Compression:
    """On the best evidence of the rows that the model has, for a total weight of 1."""
    count = int(np.count_nonzero(model.eigenvalues_))
    expansion = model._expansion.first(count)
    seen = model._stream.seen if isinstance(model, KCKPCA) else None
    rows, known = Rows(expansion.points, _landmark_weights(model)), None
    if isinstance(seen, Summary) and seen.stand_ins is None:
        points, weights, _ = seen.rows().whole()
        rows = Rows(points, weights / weights.sum())
    elif isinstance(seen, StandIns):
        known = seen.directions
    elif isinstance(model, KCKPCA) and not (isinstance(seen, FitSample) and seen.moments is None):
        known = Directions(expansion.folded(), model.explained_variance_[:count].astype(float))

    scores = expansion.project(engine.in_float64(), as_matrix(rows.held).astype(float))
    values = rows.weights() @ scores**2 if known is None else known.variances[:count]
    squares = error**2 * values[None]
    fit = Fit(
        engine, expansion, values, np.inf, 1e-15 * values[:1].sum(), squares, np.ones(1), None
    )
    return OnRows(fit, rows, scores, tol) if known is None else OnLandmarks(fit, rows, known, tol)
