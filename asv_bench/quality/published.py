"""Repeats two published experiments with the graph methods, and prints Markdown tables.

    python -m quality.published

The sets are reuters and orl.
"""

import argparse
import warnings

import numpy as np
from benchmarks import data
from peers.tables import print_header, print_row
from scipy.optimize import linear_sum_assignment
from sklearn import cluster
from sklearn.decomposition import PCA
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import kcpca

N_DRAWS = 50
PUBLISHED = {2: (0.923, 0.871), 4: (0.793, 0.732), 10: (0.615, 0.545)}  # spectral, k-means


def matched_share(truth: np.ndarray, labels: np.ndarray) -> float:
    table = contingency_matrix(truth, labels)
    return table[linear_sum_assignment(-table)].sum() / len(truth)


def topics() -> None:
    counts, y = data.Rows("reuters").labelled()
    X = normalize(counts)
    names, sizes = np.unique(y, return_counts=True)
    largest, rng = names[np.argsort(-sizes)[:30]], np.random.default_rng(0)
    graph = {"affinity": "nearest_neighbors", "n_neighbors": 15, "random_state": 0}
    print_header(
        "topics",
        "published",
        "kcpca",
        "deviation",
        "scikit-learn",
        "k-means, published",
        "k-means",
    )
    for k, (spectral, kmeans) in PUBLISHED.items():
        models = [library.SpectralClustering(k, **graph) for library in (kcpca, cluster)]
        models.append(cluster.KMeans(k, n_init=3, random_state=0))
        draws = [np.isin(y, rng.choice(largest, k, replace=False)) for _ in range(N_DRAWS)]
        shares = np.array(
            [[matched_share(y[d], m.fit_predict(X[d])) for m in models] for d in draws]
        )
        ours, theirs, plain = shares.mean(axis=0)
        cells = spectral, ours, shares[:, 0].std(), theirs, kmeans, plain
        print_row(k, *(f"{cell:.3f}" for cell in cells))


def faces() -> None:
    grey_levels, y = data.Rows("orl").labelled()
    X, rng = grey_levels / 255, np.random.default_rng(0)
    people = [np.flatnonzero(y == person) for person in np.unique(y)]
    splits = [
        np.isin(np.arange(len(y)), [rng.choice(p, 5, replace=False) for p in people])
        for _ in range(20)
    ]
    methods = (
        PCA,
        kcpca.LocalDiscriminantEmbedding,
        kcpca.LocalityPreservingProjection,
        kcpca.NeighborhoodPreservingEmbedding,
    )
    print_header("components", "PCA", "LDE", "LPP", "NPE")
    for k in (5, 10, 20, 39, 80):
        pipelines = [make_pipeline(method(k), KNeighborsClassifier(1)) for method in methods]
        shares = [[p.fit(X[s], y[s]).score(X[~s], y[~s]) for p in pipelines] for s in splits]
        print_row(k, *(f"{share:.3f}" for share in np.mean(shares, axis=0)))


if __name__ == "__main__":
    data.parse_arguments(argparse.ArgumentParser(description=__doc__.splitlines()[0]), None)
    warnings.filterwarnings("ignore", ".*not fully connected")
    topics()
    print()
    faces()
