"""The anchor graph (Liu, He and Chang, 2010): rows are linked through their nearest landmarks.

With S the chances of a step from each row to each landmark, and M their sums, the rows' affinity
is S M^-1 S'. Its eigenvalues are those of the landmarks' own, S' S, which is small.
"""

from functools import reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np

from kcpca._engine import Kernel, Progress, features
from kcpca._graph.links import Links
from kcpca._graph.weights import AdaptiveWeighting
from kcpca._neighbours import Index, first_equals, kmeans_centres
from kcpca._parallel.threads import over_blocks
from kcpca._typing import Array, Matrix, Sparse, is_dense, saved_as

LLOYD_STEPS, ROWS_PER_LANDMARK = 3, 10
BLOCK_ROWS = 16_000
LARGEST_SAMPLED = 1e12  # times the usual row: float32 could not square much more


@saved_as("anchor similarity", "search n_neighbors weighting")
class AnchorSimilarity(NamedTuple):
    search: Index  # among the landmarks
    n_neighbors: int
    weighting: AdaptiveWeighting

    @classmethod
    def among(
        cls, rows: Index, size: int, n_neighbors: int, n_jobs: int | None, rng: np.random.Generator
    ) -> Self:
        landmarks = _landmarks(rows, size, n_jobs, rng)
        search = rows._replace(points=landmarks[np.unique(first_equals(landmarks))])
        count = min(n_neighbors, search.points.shape[0])
        among_themselves = search.graph(search.points, count, None, n_jobs).distances
        return cls(search, count, AdaptiveWeighting().suited_to(among_themselves))

    def steps(self, X: Matrix, n_jobs: int | None, progress: Progress) -> tuple[Sparse, float]:
        """S, for these rows; and the recall."""
        distances, recall = self.search.graph(X, self.n_neighbors, None, n_jobs, progress)
        steps = self.weighting.affinities(distances, X, self.search.points)
        by_row = steps.data.reshape(-1, self.n_neighbors)
        by_row /= (by_row @ np.ones(self.n_neighbors))[:, None]
        return steps, recall

    def links(self, X: Matrix, columns: Array, n_jobs: int | None) -> Links:
        sums = self.steps(X, n_jobs, Progress())[0] @ columns  # no row is a node, or has no link
        return Links(sums, np.zeros(len(sums), np.intp), np.zeros(len(sums), bool))


def between_landmarks(steps: Sparse, n_jobs: int | None) -> Sparse:
    """S' S, from blocks of rows that stay in the cache."""

    def share(rows: slice) -> Sparse:
        return (block := steps[rows]).T.tocsr() @ block

    n_rows, size = steps.shape
    return reduce(add, over_blocks(share, n_rows, n_rows // max(BLOCK_ROWS, 10 * size), n_jobs))


def _landmarks(rows: Index, size: int, n_jobs: int | None, rng: np.random.Generator) -> Matrix:
    """K-means centres; or random rows, where a mean of rows has no meaning."""
    points, n_rows = rows.points, rows.points.shape[0]
    if not is_dense(points) or rows.metric not in ("euclidean", "cosine") or size >= n_rows:
        return points[np.sort(rng.choice(n_rows, min(size, n_rows), replace=False))]
    sample = points[rng.choice(n_rows, min(n_rows, ROWS_PER_LANDMARK * size), replace=False)]
    sample = features(Kernel("cosine"), sample) if rows.metric == "cosine" else sample
    origin = np.median(sample[:99], axis=0).astype(float)
    sizes = np.abs(sample := sample - origin).max(axis=1)
    unit = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
    sample = sample[sizes / LARGEST_SAMPLED < unit]
    centres = kmeans_centres((sample / unit).astype(np.float32), size, LLOYD_STEPS, n_jobs)
    return (centres * unit + origin).astype(points.dtype)
