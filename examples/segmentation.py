"""Segments a photograph by normalised cut, and saves segmentation.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import grid_to_graph

from kcpca.cluster import spectral_clustering

photograph = load_sample_image("china.jpg")[:426] / 255
photograph = photograph.reshape(213, 2, 320, 2, 3).mean(axis=(1, 3))
colours = photograph.reshape(-1, 3)

# Each pixel is linked to the four beside it, weakly where the colour changes.
graph = grid_to_graph(*photograph.shape[:2], dtype=float)
changes = np.linalg.norm(colours[graph.row] - colours[graph.col], axis=1)
graph.data = np.exp(-((changes / 0.1) ** 2)) + 1e-3
segments = spectral_clustering(graph, n_clusters=8, assign_labels="cluster_qr")

means = np.array([colours[segments == segment].mean(axis=0) for segment in range(8)])
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
left.imshow(photograph)
right.imshow(means[segments].reshape(photograph.shape))
for segment in range(8):
    inside = (segments == segment).reshape(photograph.shape[:2])
    right.contour(inside, [0.5], colors="black", linewidths=0.7)
left.set(title=f"{len(colours):,} pixels")
right.set(title="8 segments, each in its mean colour")
left.axis("off")
right.axis("off")
figure.savefig("segmentation.png", dpi=80)
