"""Clusters made-up documents from their sparse term counts, and saves documents.png."""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse
from sklearn.metrics import adjusted_rand_score, confusion_matrix

from kcpca import SpectralClustering, plot

N_TERMS, LENGTH, SIZES = 20_000, 60, [2500, 1200, 700, 400, 200]

# Terms follow Zipf's law. Two in five of a document's terms come in its topic's own order.
rng = np.random.default_rng(0)
topics = np.repeat(np.arange(len(SIZES)), SIZES)
odds = 1 / np.arange(1, N_TERMS + 1)
terms = rng.choice(N_TERMS, (len(topics), LENGTH), p=odds / odds.sum())
orders = np.array([rng.permutation(N_TERMS) for _ in SIZES])
terms = np.where(rng.random(terms.shape) < 0.4, orders[topics[:, None], terms], terms)
places = np.repeat(np.arange(len(topics)), LENGTH), terms.ravel()
counts = scipy.sparse.csr_array((np.ones(terms.size), places), (len(topics), N_TERMS))

model = SpectralClustering(
    len(SIZES),
    affinity="nearest_neighbors",
    n_neighbors=15,
    metric="cosine",
    weight="cosine",
    random_state=0,
)
labels = model.fit_predict(counts.sqrt())
print(f"adjusted Rand index: {adjusted_rand_score(topics, labels):.3f}")

table = confusion_matrix(topics, labels)
table = table[:, np.argsort(table.argmax(axis=0))]
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
plot.embedding(model.embedding_, [f"topic {t}" for t in topics], components=(1, 2), ax=left)
right.imshow(table > 0.5 * table.sum(axis=1, keepdims=True), cmap="Greys", vmax=4)
for (topic, cluster), count in np.ndenumerate(table):
    right.text(cluster, topic, count, ha="center", va="center")
right.set(title="documents in each cluster", xlabel="cluster", ylabel="topic")
figure.savefig("documents.png", dpi=80)
