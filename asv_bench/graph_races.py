"""The races of the neighbours and the graph methods. races.py runs them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import peers
import tapkee
from benchmarks.common import patches, roll
from scipy.linalg import subspace_angles
from sklearn import cluster, manifold
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from timing import Result, race

import kcpca
from kcpca.pairwise import estimate_gamma, kneighbors


def named(data: dict, *usual: tuple[str, int, int]) -> Iterator[tuple[str, np.ndarray]]:
    made = ((name, roll(n, 5) if name == "roll" else patches(n, d, seed=5)) for name, n, d in usual)
    for name, X in data.items() or made:
        yield f"{name} {len(X):,} x {X.shape[1]}", X


def angle(A: np.ndarray, B: np.ndarray) -> str:
    return f"angle {subspace_angles(A, B).max():.0e}"


def race_fits(X: np.ndarray, *models, turns: int = 2) -> tuple[float, float]:
    return race(*[partial(model.fit, X) for model in models], turns=turns)


def neighbour_races(data: dict) -> Iterator[Result]:
    sizes = [(10_700, 16), (47_000, 16), (10_700, 64), (31_000, 64), (21_000, 256), (10_700, 800)]
    for work, X in named(data, *[("patches", *size) for size in sizes], ("roll", 100_000, 3)):
        searches = [
            lambda X=X, way=way: (
                NearestNeighbors(n_neighbors=10, algorithm=way, n_jobs=-1).fit(X).kneighbors()
            )
            for way in ["brute"] * (X.shape[1] > 3) + ["kd_tree"] * (X.shape[1] <= 16)
        ]
        ours = partial(kneighbors, X, n_neighbors=10)
        assert np.allclose(ours()[0], searches[0]()[0], atol=1e-5 * np.abs(X).max())
        searches += [partial(peers.faiss_neighbours, X, 10)] * (X.shape[1] > 3)
        must = 1 if X.shape[1] < 16 else 3 if X.shape[1] <= 64 else 1.5
        yield Result("kneighbors", work, *race(ours, *searches), must)


def race_spectral(
    work: str, X: np.ndarray, solvers: list[str], must: float, **graph
) -> Iterator[Result]:
    """The peer is the quickest of the solvers that give the same answer, as the first does."""

    def same_labels(ours, theirs) -> tuple[bool, str]:
        index = adjusted_rand_score(ours.labels_, theirs.labels_)
        return index > 0.9, f"adjusted Rand index {index:.2f}"

    def same_span(*models) -> tuple[bool, str]:
        # With the constant, since the peer drops any one null vector of a graph in pieces.
        spans = [np.column_stack([model.embedding_, np.ones(len(X))]) for model in models]
        return subspace_angles(*spans).max() < 0.1, angle(*spans)

    shared = {"random_state": 0, "n_jobs": -1, **graph}
    for name, module, compare in (
        ("SpectralClustering", cluster, same_labels),
        ("SpectralEmbedding", manifold, same_span),
    ):
        ours, results = getattr(kcpca, name)(10, **shared), []
        for solver in solvers:
            theirs = getattr(module, name)(10, eigen_solver=solver, **shared)
            results.append((*race_fits(X, ours, theirs), solver, *compare(ours, theirs)))
        fair = [result for result in results if result[3] or result is results[0]]
        _, seconds, solver, _, remark = min(fair, key=lambda result: result[1])
        remark = f"{solver}: {remark}"
        for _, quicker, other, _, differs in (result for result in results if result[1] < seconds):
            remark += f"; {other} takes {quicker:.3g} s, but {differs}"
        yield Result(name, work, min(result[0] for result in results), seconds, must, remark)


def spectral_races(data: dict) -> Iterator[Result]:
    for work, X in named(data, ("patches", 10_000, 64)):
        if X.shape[1] <= 64:  # its amg solver hands a dense matrix to ARPACK
            kernel = {"affinity": "rbf", "gamma": estimate_gamma(X)}
            yield from race_spectral(f"rbf, {work}", X, ["arpack", "lobpcg"], 10, **kernel)
    for work, X in named(data, ("roll", 11_000, 3), ("roll", 100_000, 3), ("patches", 31_000, 16)):
        solvers = ["amg", "lobpcg"] if len(X) > 20_000 and X.shape[1] > 3 else ["arpack", "amg"]
        solvers += ["lobpcg"] * (len(X) <= 20_000)
        graph = {"affinity": "nearest_neighbors", "n_neighbors": 15}
        yield from race_spectral(f"15 neighbours, {work}", X, solvers, 2, **graph)


def lle_races(data: dict) -> Iterator[Result]:
    for work, X in named(data, ("roll", 11_000, 3), ("roll", 100_000, 3)):
        for method in ["standard"] + ["modified", "ltsa"] * (len(X) < 20_000):
            settings = {"n_neighbors": 12, "method": method, "n_jobs": -1, "random_state": 0}
            models = [m.LocallyLinearEmbedding(**settings) for m in (kcpca, manifold)]
            try:
                times = race_fits(X, *models)
            except ValueError:  # its ARPACK meets a singular matrix
                continue
            remark = angle(*(np.column_stack([m.embedding_, np.ones(len(X))]) for m in models))
            yield Result("LocallyLinearEmbedding", f"{method}, {work}", *times, 3, remark)


def isomap_races(data: dict) -> Iterator[Result]:
    for work, X in named(data, ("roll", 10_000, 3), ("patches", 7300, 36)):
        models = [m.Isomap(n_neighbors=12, n_jobs=-1) for m in (kcpca, manifold)]
        tapkees = partial(tapkee.embed, X.T, "isomap", num_neighbors=12, eigen_method="arpack")
        fits = [partial(model.fit, X) for model in models]
        times = race(*fits, *[tapkees] * (X.shape[1] <= 3), turns=2)  # it is slow on wider rows
        remark = angle(*(model.embedding_ for model in models))
        yield Result("Isomap", work, *times, 10 if work.startswith("roll") else 4, remark)


def projection_races(data: dict) -> Iterator[Result]:
    for work, X in named(data, ("patches", 10_700, 16), ("patches", 31_000, 64)):
        y = cluster.KMeans(10, random_state=0).fit_predict(X[:, ::3])
        for name, model, peer in [
            ("LPP", kcpca.LocalityPreservingProjection(10), partial(peers.lpp, X, 10)),
            ("NPE", kcpca.NeighborhoodPreservingEmbedding(10), partial(peers.npe, X, 10)),
            ("LDE", kcpca.LocalDiscriminantEmbedding(10), partial(peers.lde, X, y, 10)),
        ]:
            ours = partial(model.fit_transform, X, y)
            yield Result(name, work, *race(ours, peer), 2, angle(ours(), peer()))


def ccipca_races(data: dict) -> Iterator[Result]:
    for work, X in named(data, ("patches", 47_000, 256), ("patches", 21_000, 800)):
        models = kcpca.CCIPCA(10), IncrementalPCA(10)
        times = race_fits(X, *models)
        ours, theirs, least = (
            ((X - m.inverse_transform(m.transform(X))) ** 2).sum()
            for m in (*models, PCA(10).fit(X))
        )
        remark = f"squared error over PCA's: {ours / least:.4f} against {theirs / least:.4f}"
        yield Result("CCIPCA", work, *times, 5, remark)
