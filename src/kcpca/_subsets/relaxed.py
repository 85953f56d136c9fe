"""A start for kernel K-means from the relaxed problem, which is kernel PCA.

Among many columns, any one row says little of its cluster, so seeds that are rows start from noise.
The leading components of a few thousand rows show the clusters all the same.
"""

import numpy as np
import scipy.sparse

from kcpca._eigen import Operator, block_krylov, leading_eigenpairs
from kcpca._engine import Engine
from kcpca._rows import Pool, Rows, Sample
from kcpca._rows.conditioning import Pilot
from kcpca._subsets.kmeans import Clustering, ExactLloyd, KMeansParams, Spread, exact_kmeans
from kcpca._subsets.landmarks import distance_from_pilot
from kcpca._subsets.plain_kmeans import plain_kmeans
from kcpca._typing import Array, Points

MOST_RELAXED_ROWS = 20_000
CENTRE_NOISE = 0.15  # of the squared gap between two centres, for their coming from a sample
AGREEMENT = 0.85  # of the rows
RELAXED_STARTS = 10  # of K-means on the scores
RELAXED_PASSES = 8  # of block Krylov, at most


def cluster_all_rows(
    rows: Rows, pilot: Pilot, engine: Engine, params: KMeansParams, rng: np.random.Generator
) -> Clustering:
    """Exact kernel K-means, which also tries the relaxed start if its clusters are weak."""
    points, weights, _ = rows.whole()
    engine, stored = engine.for_reuse(points)
    best = exact_kmeans(engine, stored, weights, params, rng)
    if isinstance(params.init, str) and best.spread.is_weak:
        pool = Pool(rows, distance_from_pilot(pilot), rng)
        relaxed = relaxed_clustering(Rows(stored, weights), engine, pool, params, rng)[2]
        if len(relaxed.labels) < len(weights):
            labels, least, _ = engine.assign(stored, *relaxed.centres)
            # What the centres will gain by coming from all the rows, and not from the sample.
            gain = relaxed.spread.variances.sum() * weights.sum() / len(relaxed.labels)
            if weights @ (engine.diagonal(stored) + least) - 2 * gain > best.inertia:
                return best.on(points)
            lloyd = ExactLloyd(engine, stored, weights, params.n_clusters)
            relaxed = lloyd.run(labels, params.max_iter)
        best = min(best, relaxed, key=lambda run: run.inertia)
    return best.on(points)


def relaxed_clustering(
    rows: Rows, engine: Engine, pool: Pool, params: KMeansParams, rng: np.random.Generator
) -> tuple[Sample, Rows, Clustering]:
    """Clusters a sample exactly. It grows until its centres are sure, or a larger one agrees."""
    n_clusters = params.n_clusters
    size, earlier = params.first_sample_size, None
    while True:
        sample = pool.sample(size)
        points = rows.take(sample.indices)
        own_engine, stored = engine.for_reuse(points)
        if isinstance(params.init, str):
            labels = _relaxed_labels(own_engine, stored, sample.weights, n_clusters, rng)
        else:
            labels = params.init[sample.indices]
        lloyd = ExactLloyd(own_engine, stored, sample.weights, n_clusters)
        result = lloyd.run(labels, params.max_iter).on(points)
        if (
            size >= min(MOST_RELAXED_ROWS, rows.n_rows)
            or _rows_needed(result.spread) <= size
            or (earlier and _agree(engine.assign(points, *earlier).labels, result.labels))
        ):
            return sample, Rows(points, sample.weights), result
        size, earlier = min(round(2.6 * size), MOST_RELAXED_ROWS), result.centres


def _agree(labels: Array, others: Array) -> bool:
    """But for their names."""
    table = scipy.sparse.coo_array((np.ones(len(labels)), (labels, others))).toarray()
    return bool(min(table.max(axis=0).sum(), table.max(axis=1).sum()) >= AGREEMENT * len(labels))


def _rows_needed(spread: Spread) -> float:
    """Over the clusters, the median: one of a few stray rows must not decide it."""
    noise = np.abs(spread.variances) * spread.sizes.sum() / spread.sizes  # in a sample of one row
    ratios = (noise + noise[:, None]) / (np.abs(spread.gaps) + 1e-300)
    return float(np.median(ratios.max(axis=1))) / CENTRE_NOISE


def _relaxed_labels(
    engine: Engine, points: Points, weights: Array, n_clusters: int, rng: np.random.Generator
) -> Array:
    # The centres span one direction fewer than their count, but others may have more variance.
    shares, width = weights / weights.sum(), min(n_clusters + min(n_clusters, 32) + 8, len(weights))
    roots = np.sqrt(shares)[:, None]

    def apply(vectors: Array) -> Array:
        columns = vectors * roots
        images = engine.matmul(points, points, columns - np.outer(shares, columns.sum(axis=0)))
        return (images - shares @ images) * roots

    engine.progress.start("relaxed start", RELAXED_PASSES * len(weights) ** 2)
    if len(weights) <= 10 * width:
        values, vectors = leading_eigenpairs(apply(np.eye(len(weights))), width)
    else:
        values, vectors, *_ = block_krylov(
            Operator(apply, lambda largest: 1e-6 * abs(largest)),
            rng.standard_normal((len(weights), width)),
            n_clusters - 1,
            lambda values: 0.05 * np.abs(values),
            most_passes=RELAXED_PASSES,
        )
    scores = np.ascontiguousarray(vectors * np.sqrt(np.abs(values)) / roots)
    scores /= np.abs(scores).max() or 1
    centres = plain_kmeans(scores, shares, n_clusters, RELAXED_STARTS, engine.n_jobs, rng)
    return np.argmin((centres**2).sum(axis=1) - 2 * scores @ centres.T, axis=1)
