"""Repeats two published experiments with the graph methods, and prints Markdown tables.

    python asv_bench/published.py REUTERS.npz ORL.npz

Each file holds its rows as `load_rows` reads them, and their labels under "y".
"""

import sys
import warnings

import numpy as np
from benchmarks.common import load_rows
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


def topics(path: str) -> None:
    X, y = normalize(load_rows(path)), np.load(path)["y"]
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    names, sizes = np.unique(y, return_counts=True)
    largest, rng = names[np.argsort(-sizes)[:30]], np.random.default_rng(0)
    graph = {"affinity": "nearest_neighbors", "n_neighbors": 15, "random_state": 0}
    print(
        "| topics | published | kcpca | deviation | scikit-learn | k-means, published | k-means |"
    )
    print("|---" * 7 + "|")
    for k, (spectral, kmeans) in PUBLISHED.items():
        models = [library.SpectralClustering(k, **graph) for library in (kcpca, cluster)]
        models.append(cluster.KMeans(k, n_init=3, random_state=0))
        draws = [np.isin(y, rng.choice(largest, k, replace=False)) for _ in range(N_DRAWS)]
        shares = np.array(
            [[matched_share(y[d], m.fit_predict(X[d])) for m in models] for d in draws]
        )
        ours, theirs, plain = shares.mean(axis=0)
        cells = spectral, ours, shares[:, 0].std(), theirs, kmeans, plain
        print(f"| {k} | " + " | ".join(f"{cell:.3f}" for cell in cells) + " |", flush=True)


def faces(path: str) -> None:
    X, y, rng = load_rows(path) / 255, np.load(path)["y"], np.random.default_rng(0)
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
    print("| components | PCA | LDE | LPP | NPE |\n" + "|---" * 5 + "|")
    for k in (5, 10, 20, 39, 80):
        pipelines = [make_pipeline(method(k), KNeighborsClassifier(1)) for method in methods]
        shares = [[p.fit(X[s], y[s]).score(X[~s], y[~s]) for p in pipelines] for s in splits]
        print(f"| {k} | " + " | ".join(f"{share:.3f}" for share in np.mean(shares, axis=0)) + " |")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*not fully connected")
    topics(sys.argv[1])
    print()
    faces(sys.argv[2])
