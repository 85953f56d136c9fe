"""Kernels with structure to use, the further kernels, and Nyström features."""

from functools import partial

import numpy as np
from benchmarks.data import Rows
from sklearn import cluster, decomposition, kernel_approximation
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import chi2_kernel, rbf_kernel

from kcpca import KernelKMeans, KernelPCA, Nystroem, SpectralClustering
from kcpca.pairwise import blockwise, estimate_gamma, gram, kernel_matmul
from peers import expert, usual
from peers.harness import Contest, Peer, Race, races
from peers.judges import close, equal_inertia, no_worse, same_partition, same_up_to_rotation


def few_columns(rows: Rows) -> Contest:
    X = rows.load()
    model = KernelPCA(10, kernel="rbf", gamma=estimate_gamma(X))
    call = partial(expert.gauss_transform_pca, X, 10, model.gamma)
    peer = Peer("finufft + ARPACK", call, needs="finufft")
    return Contest(partial(model.fit_transform, X), [peer], same_up_to_rotation(1e-6))


def in_float32(rows: Rows) -> Contest:
    X = rows.load()
    model = KernelPCA(10, kernel="rbf", gamma=estimate_gamma(X))
    peer = Peer("half-matrix + ARPACK", partial(expert.stored_kernel_pca, X, 10, model.gamma))
    return Contest(partial(model.fit_transform, X), [peer], same_up_to_rotation(1e-4))


def features(rows: Rows, k: int) -> Contest:
    X = rows.load()
    settings = {"gamma": estimate_gamma(X), "n_components": k, "random_state": 0}

    def theirs(n_jobs: int | None = None) -> np.ndarray:
        return kernel_approximation.Nystroem(n_jobs=n_jobs, **settings).fit_transform(X)

    def misfit(Z: np.ndarray) -> float:
        """On a few rows. In float32 both sides' features are too rounded to compare them."""
        return np.linalg.norm(Z[:1000] @ Z[:1000].T - rbf_kernel(X[:1000], gamma=settings["gamma"]))

    judge = no_worse("misfit", misfit, 0.1, within=0.1)
    ours = partial(Nystroem(**settings).fit_transform, X)
    return Contest(ours, [Peer("scikit-learn", theirs, usual.JOBS)], judge)


def further_kernel(rows: Rows, kernel: str) -> Contest:
    X, Y = rows.load(), rows._replace(seed=rows.seed + 1).load()
    gamma = estimate_gamma(X, kernel=kernel)
    theirs = partial(chi2_kernel, gamma=gamma)
    if kernel != "chi2":
        theirs = Matern(gamma**-0.5, nu=int(kernel[-2]) / 2)
    ours = partial(gram, X, Y, kernel=kernel, gamma=gamma)
    return Contest(ours, [Peer("scikit-learn", partial(theirs, X, Y))], close(1e-9))


def on_blocks(rows: Rows, kernel: str) -> Contest:
    X = rows.load()
    function = Matern(estimate_gamma(X) ** -0.5)
    if kernel == "blockwise":
        function = blockwise(partial(chi2_kernel, gamma=estimate_gamma(X, kernel="chi2")))

    def theirs() -> np.ndarray:
        K = function(X, X) if kernel == "blockwise" else function(X)
        return KernelPCA(10, kernel="precomputed").fit_transform(K)

    ours = partial(KernelPCA(10, kernel=function).fit_transform, X)
    return Contest(ours, [Peer('K, then "precomputed"', theirs)], same_up_to_rotation(1e-5))


def each_call(call: str, rows: Rows, gamma_scale: float) -> Contest:
    """With the rbf kernel, against the same call on scikit-learn's stored matrix."""
    X = rows.load()
    gamma, V = gamma_scale * estimate_gamma(X), np.ones((X.shape[0], 10))
    rbf = {"kernel": "rbf", "gamma": gamma}
    pcas = KernelPCA(5, **rbf), decomposition.KernelPCA(5, eigen_solver="arpack", **rbf)
    if call == "KernelPCA.fit":
        calls = [lambda model=model: model.fit(X).eigenvalues_ for model in pcas]
        judge = close(1e-6)
    elif call == "KernelPCA.transform":
        calls = [partial(model.fit(X).transform, X.copy()) for model in pcas]
        judge = same_up_to_rotation(1e-3)
    elif call == "KernelKMeans":
        models = KernelKMeans(5, random_state=0, **rbf), usual.StoredKernelKMeans(5, **rbf)
        calls, judge = [partial(model.fit_predict, X) for model in models], equal_inertia(X, **rbf)
    elif call == "SpectralClustering":
        settings = {"gamma": gamma, "random_state": 0}
        theirs = cluster.SpectralClustering(5, eigen_solver="lobpcg", **settings)
        calls = [
            partial(model.fit_predict, X) for model in (SpectralClustering(5, **settings), theirs)
        ]
        judge = same_partition(lambda: theirs.affinity_matrix_)
    else:
        calls = [partial(kernel_matmul, X, None, V, **rbf), lambda: rbf_kernel(X, gamma=gamma) @ V]
        judge = close()
    return Contest(calls[0], [Peer("scikit-learn", calls[1])], judge)


patches, exact_fits = partial(Rows, "patches", seed=6), partial(races, "KernelPCA.fit_transform")
FEW_COLUMNS = {Rows("roll", 50_000, 3): 2, Rows("normal", 50_000, 3): 2}
FEATURES = {
    patches(*shape, dtype): target
    for shape, target in {(200_000, 16): 2, (50_000, 784): 1.2}.items()
    for dtype in ("float64", "float32")
}
MATRICES = {patches(4000, 16): 5, patches(2000, 256): 5}
CALLS = [
    "KernelPCA.fit",
    "KernelPCA.transform",
    "KernelKMeans",
    "SpectralClustering",
    "kernel_matmul",
]
STRUCTURED = {
    ("normal", 2): 1,
    ("roll", 3): 1,
    ("glosses", None): 1,
    ("flights", 44): 5,
    ("cells", 3000): 1,
}

GROUPS = {
    "structure-calls": [
        Race(call, partial(each_call, call), Rows(name, n_rows, d), {"gamma_scale": scale}, 1)
        for call in CALLS
        for (name, d), scale in STRUCTURED.items()
        for n_rows in (700, 4500 if name == "cells" else 7000)
    ],
    "structure": [
        *exact_fits(few_columns, FEW_COLUMNS),
        *exact_fits(in_float32, {patches(10_000, 784, "float32"): 1.2}),
    ],
    "kernels": [
        *races("gram", further_kernel, MATRICES, kernel=["matern12", "matern52", "chi2"]),
        *exact_fits(
            on_blocks,
            {patches(2000, 16): 1, patches(10_000, 16): 1},
            kernel=["Matern", "blockwise"],
        ),
    ],
    "features": races("Nystroem.fit_transform", features, FEATURES, k=[300]),
}
