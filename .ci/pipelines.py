"""Each library must give, from our graph, what it gives from scikit-learn's or its own."""

import re
from pathlib import Path

import numpy as np
import scanpy as sc
from sklearn import neighbors
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, trustworthiness
from sklearn.pipeline import make_pipeline
from umap import UMAP

from kcpca.neighbors import KNeighborsTransformer

MANUAL = (Path(__file__).parents[1] / "docs" / "neighbours.md").read_text("utf-8")
FOR_SCANPY, FOR_UMAP = re.findall(r"```py\n(.*?)```", MANUAL, re.DOTALL)
X = make_blobs(14_000, 12, centers=30, random_state=0)[0].astype(np.float32)
FEW = X[:1000]
names = {"sc": sc, "UMAP": UMAP, "KNeighborsTransformer": KNeighborsTransformer}

ours, theirs = sc.AnnData(X), sc.AnnData(X)
exec(FOR_SCANPY, names | {"adata": ours})
sc.pp.neighbors(theirs, transformer=neighbors.KNeighborsTransformer(n_neighbors=15))
ours, theirs = (data.obsp["connectivities"] for data in (ours, theirs))
print(f"scanpy: the graphs differ by {(difference := abs(ours - theirs).sum() / theirs.sum()):.3f}")
assert difference < 0.1

exec(FOR_UMAP, results := names | {"X": FEW})
scores = [trustworthiness(FEW, Z) for Z in (results["embedding"], UMAP().fit_transform(FEW))]
print("UMAP: trustworthiness {:.3f} against {:.3f}".format(*scores))
assert scores[0] > scores[1] - 0.01

tsne = TSNE(metric="precomputed", perplexity=10, init="random", random_state=0)
scores = [
    trustworthiness(FEW, make_pipeline(search(n_neighbors=31), tsne).fit_transform(FEW))
    for search in (KNeighborsTransformer, neighbors.KNeighborsTransformer)
]
print("t-SNE: trustworthiness {:.3f} against {:.3f}".format(*scores))
assert scores[0] > scores[1] - 0.01
