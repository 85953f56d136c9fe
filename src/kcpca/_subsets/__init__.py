"""The paper's method: landmarks, kernel K-means, partitions and the block matrix."""

from kcpca._subsets.block_matrix import BlockMatrix, Recipe, Span
from kcpca._subsets.kmeans import (
    STARTS,
    Centres,
    Clustering,
    Search,
    best_of_starts,
    plus_plus_labels,
    refill,
)
from kcpca._subsets.landmark_kmeans import landmark_kmeans
from kcpca._subsets.landmarks import (
    ROWS_PER_LANDMARK,
    Landmarks,
    distance_from_pilot,
    draw_landmarks,
    spread_landmarks,
)
from kcpca._subsets.partition import PARTITIONS

__all__ = [
    "PARTITIONS",
    "ROWS_PER_LANDMARK",
    "STARTS",
    "BlockMatrix",
    "Centres",
    "Clustering",
    "Landmarks",
    "Recipe",
    "Search",
    "Span",
    "best_of_starts",
    "distance_from_pilot",
    "draw_landmarks",
    "landmark_kmeans",
    "plus_plus_labels",
    "refill",
    "spread_landmarks",
]
