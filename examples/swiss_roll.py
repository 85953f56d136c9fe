"""Embeds a swiss roll in each way, and saves swiss_roll.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_swiss_roll

import kcpca
from kcpca.manifold import intrinsic_dimension

X, turn = make_swiss_roll(5000, noise=0.05, random_state=0)
print(f"intrinsic dimension: {intrinsic_dimension(X):.2f}")
models = {
    "Isomap": kcpca.Isomap(n_neighbors=12),
    "Laplacian eigenmap": kcpca.SpectralEmbedding(n_neighbors=12),
    "LPP, which is linear": kcpca.LocalityPreservingProjection(n_neighbors=12),
}
for method in ("standard", "modified", "ltsa", "hessian"):
    models[f"LLE, {method}"] = kcpca.LocallyLinearEmbedding(n_neighbors=12, method=method)

figure = plt.figure(figsize=(10, 5), layout="constrained")
rows = figure.add_subplot(2, 4, 1, projection="3d", elev=10, azim=-75)
points = rows.scatter(*X.T, c=turn, s=2, linewidths=0, depthshade=False)
rows.set(title="the rows", xticks=[], yticks=[], zticks=[])
for place, (title, model) in enumerate(models.items(), 2):
    ax = figure.add_subplot(2, 4, place, title=title, xticks=[], yticks=[])
    kcpca.plot.embedding(model.fit_transform(X), values=turn, colorbar=False, ax=ax)
figure.colorbar(points, ax=figure.axes, label="angle along the roll", aspect=40)
figure.savefig("swiss_roll.png", dpi=80)
