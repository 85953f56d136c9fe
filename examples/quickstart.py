"""The main job: kernel PCA of a million patches of two photographs."""

import time

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_images

from kcpca import KCKPCA, plot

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
plot.embedding(Z, ax=left).ax_.set_title("A million 4 x 4 patches")
plot.spectrum(model, ax=right)
figure.savefig("quickstart.png", dpi=90)
print("saved quickstart.png")
