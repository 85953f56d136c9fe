"""Denoises points near a ring, and handwritten digits, and saves denoising.png."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits, make_circles

from kcpca import KCKPCA, KernelPCA, plot

figure = plt.figure(figsize=(11, 4), layout="constrained")
left, right = figure.subfigures(1, 2, width_ratios=[1, 1.15], wspace=0.06)

ring, _ = make_circles((1000, 0), noise=0.1, random_state=0)
cleaned = KCKPCA(6, gamma=2, random_state=0).fit(ring).denoise(ring)
both = plot.embedding(
    np.vstack([ring, cleaned]), np.repeat(["as given", "denoised"], 1000), ax=left.subplots()
)
both.ax_.set(xlabel="column 1", ylabel="column 2", aspect="equal")

digits = load_digits().data / 16
train, test = digits[:1500], digits[1500:]
noisy = test + 0.25 * np.random.default_rng(0).normal(size=test.shape)
models = {
    "linear PCA": KernelPCA(20),
    "kernel PCA": KernelPCA(128, kernel="rbf", gamma="variance", gamma_scale=0.5),
}
versions = {"original": test, "noisy": noisy}
versions |= {name: model.fit(train).denoise(noisy) for name, model in models.items()}

ax = right.subplots()
pictures = np.pad(
    np.reshape([rows[:7] for rows in versions.values()], (4, 7, 8, 8)), [(0, 0)] * 2 + [(1, 1)] * 2
)
ax.imshow(pictures.transpose(0, 2, 1, 3).reshape(40, 70), cmap="Greys", vmin=0, vmax=1)
errors = [f"{name}\n{((rows - test) ** 2).mean():.4f}" for name, rows in versions.items()]
ax.set_yticks(4.5 + 10 * np.arange(4), errors)
ax.set(xticks=[], xlabel="digits that were not in the fit", ylabel="mean squared error")
print(*(line.replace("\n", ": ") for line in errors), sep="\n")
figure.savefig("denoising.png", dpi=80)
