"""Neighbours: through cells, by brute force, by a k-d tree in few columns, or by scikit-learn."""

from kcpca._neighbours.axes import main_axes
from kcpca._neighbours.copies import first_equals
from kcpca._neighbours.index import ALGORITHMS, Graph, Index, Nearest, check_metric
from kcpca._neighbours.partition import kmeans_centres
from kcpca._neighbours.search import graph_of, largest_values
