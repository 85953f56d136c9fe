"""The main job: kernel PCA of a million patches of two photographs."""

import time

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_images

from kcpca import KCKPCA

photographs = np.mean(load_sample_images().images, axis=3) / 255
windows = np.lib.stride_tricks.sliding_window_view(photographs, (4, 4), axis=(1, 2))
corners = np.random.default_rng(0).integers(windows.shape[:3], size=(1_000_000, 3))
X = windows[tuple(corners.T)].reshape(-1, 16)

model = KCKPCA(n_components=10, random_state=0)
start = time.perf_counter()
Z = model.fit_transform(X)
seconds = time.perf_counter() - start
print(f"{len(X):,} x {X.shape[1]} -> {Z.shape[1]} components in {seconds:.2f} s")
print(f"error {model.approximation_error_:.1e} (tol {model.tol:g}), {model.n_landmarks_} landmarks")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
*_, density = left.hist2d(Z[:, 0], Z[:, 1], bins=250, norm="log", cmap="viridis")
left.set(xlabel="component 1", ylabel="component 2", title="A million 4 x 4 patches")
figure.colorbar(density, ax=left, label="patches in a bin")
right.bar(range(1, 11), 100 * model.explained_variance_ratio_)
right.set(xlabel="component", ylabel="variance in feature space (%)", xticks=range(1, 11))
figure.savefig("quickstart.png", dpi=90)
print("saved quickstart.png")
