"""The spectral methods, Isomap, LLE and the linear projections."""

from functools import partial

import numpy as np
from benchmarks.data import Rows, dense
from scipy.linalg import eigvalsh
from scipy.sparse import csr_array
from sklearn import cluster, manifold
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import grid_to_graph

import kcpca
from kcpca.pairwise import estimate_gamma, kneighbors
from peers import expert, usual
from peers.harness import Contest, Peer, races
from peers.judges import no_worse, same_partition, same_span
from peers.races.pairwise import nn_descent

PROJECTIONS = {
    "LPP": (kcpca.LocalityPreservingProjection, lambda X, _, k: usual.lpp(X, k)),
    "NPE": (kcpca.NeighborhoodPreservingEmbedding, lambda X, _, k: usual.npe(X, k)),
    "LDE": (kcpca.LocalDiscriminantEmbedding, usual.lde),
}


def spectral(name: str, rows: Rows, affinity: str) -> Contest:
    X = rows.load()
    settings = {"affinity": affinity, "random_state": 0, "n_jobs": -1}
    if affinity == "rbf":  # its amg solver hands a dense matrix to ARPACK
        settings["gamma"], solvers = estimate_gamma(X), ["arpack", "lobpcg"]
    else:  # on many rows, ARPACK's factors fill up unless the rows are thin, and then LOBPCG crawls
        settings["n_neighbors"], solvers = 15, ["arpack", "amg", "lobpcg"]
        if len(X) > 20_000:
            solvers.remove("arpack" if X.shape[1] > 3 else "lobpcg")
    model = getattr(kcpca, name)(10, **settings)
    module, method, judge = {
        "SpectralClustering": (
            cluster,
            "fit_predict",
            same_partition(lambda: model.affinity_matrix_),
        ),
        "SpectralEmbedding": (manifold, "fit_transform", same_span()),
    }[name]

    def call(solver: str) -> np.ndarray:
        return getattr(getattr(module, name)(10, eigen_solver=solver, **settings), method)(X)

    peers = [Peer(s, partial(call, s), needs="pyamg" if s == "amg" else "scipy") for s in solvers]
    return Contest(partial(getattr(model, method), X), peers, judge)


def joined(indices: np.ndarray) -> csr_array:
    """The graph of these neighbours, with no diagonal. An edge that one end chose counts half."""
    own = np.indices(indices.shape)[0]
    edges = own[own != indices], indices[own != indices]
    W = csr_array((np.full(len(edges[0]), 0.5), edges), (len(indices), len(indices)))
    return W + W.T


def eigenproblem(rows: Rows, k: int) -> Contest:
    W = joined(kneighbors(dense(rows.load()), n_neighbors=15)[1])
    model = kcpca.SpectralEmbedding(k, affinity="precomputed", random_state=0)
    peer = Peer("reordered ARPACK", partial(expert.graph_embedding, W, k))
    return Contest(partial(model.fit_transform, W), [peer], same_span())


def thin_eigenproblem(rows: Rows, k: int) -> Contest:
    W = joined(kneighbors(rows.load(), n_neighbors=15)[1])
    model = kcpca.SpectralEmbedding(k, affinity="precomputed")
    peer = Peer("CHOLMOD + ARPACK", partial(expert.factored_embedding, W, k), needs="sksparse")
    return Contest(partial(model.fit_transform, W), [peer], same_span())


def pixels(rows: Rows, k: int) -> Contest:
    """A photograph at half its size, with each pixel linked to the four beside it."""
    colours = (
        load_sample_image("china.jpg")[:426].reshape(213, 2, 320, 2, 3).mean(axis=(1, 3)) / 255
    )
    W, colours = grid_to_graph(213, 320, dtype=float), colours.reshape(-1, 3)
    W.data = np.exp(-100 * np.square(colours[W.row] - colours[W.col]).sum(axis=1)) + 1e-3
    ours, theirs = (
        partial(module.spectral_embedding, W, n_components=k, random_state=0)
        for module in (kcpca.manifold, manifold)
    )
    return Contest(ours, [Peer("scikit-learn", theirs)], same_span())


def whole_embedding(rows: Rows, k: int) -> Contest:
    """Both graphs are approximate: the embeddings must be nearly as smooth on the true one."""
    X = rows.load()
    W = joined(kneighbors(X, n_neighbors=15)[1])
    degrees = W.sum(axis=1)

    def roughness(Z: np.ndarray) -> float:
        Z = Z - np.average(Z, axis=0, weights=degrees)
        return (1 - eigvalsh(Z.T @ (W @ Z), Z.T @ (degrees[:, None] * Z))).sum()

    model = kcpca.SpectralEmbedding(k, n_neighbors=16, recall=0.95)  # with the row itself
    peer = nn_descent(X, 15, then=lambda indices: expert.graph_embedding(joined(indices), k))
    judge = no_worse("sum of eigenvalues", roughness, 0.1, within=0.1)
    return Contest(partial(model.fit_transform, X), [peer], judge)


def lle(rows: Rows, method: str) -> Contest:
    X, settings = (
        rows.load(),
        {"n_neighbors": 12, "method": method, "n_jobs": -1, "random_state": 0},
    )
    ours, theirs = (m.LocallyLinearEmbedding(**settings).fit_transform for m in (kcpca, manifold))
    return Contest(partial(ours, X), [Peer("scikit-learn", partial(theirs, X))], same_span())


def isomap(rows: Rows) -> Contest:
    X = rows.load()
    ours, theirs = (m.Isomap(n_neighbors=12, n_jobs=-1).fit_transform for m in (kcpca, manifold))

    def by_tapkee() -> np.ndarray:
        import tapkee

        return tapkee.embed(X.T, "isomap", num_neighbors=12, eigen_method="arpack")

    peers = [Peer("scikit-learn", partial(theirs, X))]
    peers += [Peer("Tapkee", by_tapkee, needs="tapkee")] * (X.shape[1] <= 3)  # slow on wider rows
    return Contest(partial(ours, X), peers, same_span())


def projection(name: str, rows: Rows) -> Contest:
    X, (estimator, theirs) = rows.load(), PROJECTIONS[name]
    y = cluster.KMeans(10, random_state=0).fit_predict(X[:, ::3])
    peer = Peer("scikit-learn's neighbours + SciPy", partial(theirs, X, y, 10))
    return Contest(partial(estimator(10).fit_transform, X, y), [peer], same_span())


patches, roll = partial(Rows, "patches", seed=5), partial(Rows, "roll", n_columns=3, seed=5)
AFFINITIES = {
    "rbf": {patches(10_000, 64): 10},
    "nearest_neighbors": {roll(11_000): 2, roll(100_000): 2, patches(31_000, 16): 2},
}
GRAPHS = dict.fromkeys(
    [
        patches(40_000, 16),
        patches(250_000, 49),
        Rows("sentences", 50_000),
        Rows("flights", 100_000),
    ],
    1.5,
)
MANY = {patches(250_000, 49, "float32"): 1.5, patches(60_000, 784, "float32"): 1.5}

GROUPS = {
    "spectral": [
        race
        for affinity, targets in AFFINITIES.items()
        for name in ("SpectralClustering", "SpectralEmbedding")
        for race in races(name, partial(spectral, name), targets, affinity=[affinity])
    ],
    "spectral-expert": [
        *races("SpectralEmbedding, given the graph", eigenproblem, GRAPHS, k=[10]),
        *races("SpectralEmbedding, given the graph", thin_eigenproblem, {roll(200_000): 1}, k=[10]),
        *races("spectral_embedding", pixels, {Rows("pixels", 68_160): 1.5}, k=[8, 50]),
        *races("SpectralEmbedding", whole_embedding, MANY, k=[10]),
    ],
    "isomap": races("Isomap", isomap, {roll(10_000): 10, patches(7300, 36): 4}),
    "lle": [
        *races(
            "LocallyLinearEmbedding",
            lle,
            {roll(11_000): 3},
            method=["standard", "modified", "ltsa"],
        ),
        *races("LocallyLinearEmbedding", lle, {roll(100_000): 3}, method=["standard"]),
    ],
    "projections": [
        race
        for rows in (patches(10_700, 16), patches(31_000, 64))
        for name in PROJECTIONS
        for race in races(name, partial(projection, name), {rows: 2})
    ],
}
