"""The paper's method: landmarks, kernel K-means, partitions and the block matrix."""

from kcpca._subsets.block_matrix import BlockMatrix, Recipe, Span
from kcpca._subsets.kmeans import Centres, Clustering, KMeansParams
from kcpca._subsets.landmark_kernel import LandmarkKernel
from kcpca._subsets.landmark_kmeans import landmark_kmeans
from kcpca._subsets.landmarks import (
    ROWS_PER_LANDMARK,
    Landmarks,
    can_move,
    distance_from_pilot,
    draw_landmarks,
    first_pool,
    guided_landmarks,
    spread_landmarks,
)
from kcpca._subsets.lloyd import Exemplars
from kcpca._subsets.partition import PARTITIONS
from kcpca._subsets.plain_kmeans import PlainLloyd, plain_kmeans
from kcpca._subsets.relaxed import cluster_all_rows
