"""How our own time changes with the rows and with the threads."""

from collections.abc import Callable
from functools import partial

import numpy as np
from benchmarks.common import lost_neighbours, streamed
from benchmarks.data import Rows
from sklearn.base import BaseEstimator, clone

import kcpca
from kcpca import KCKPCA, KernelKMeans, KernelPCA
from kcpca.pairwise import gram, kernel_matmul, kneighbors
from peers.harness import Contest, Judge, Peer, Race
from peers.judges import close, no_worse, on, same_reconstruction, same_up_to_rotation


def growth(job: Callable, judge: Callable, rows: Rows, order: float) -> Contest:
    """Against a tenth of the rows, scaled up by the method's order and by a fifth more."""
    X = rows.load()
    tenth = X[: len(X) // 10]
    peer = Peer("a tenth of the rows", partial(job, tenth))
    return Contest(partial(job, X), [peer], judge(X, len(tenth)), scale=1.2 * 10**order)


# Ten times the rows give another answer, which must be no worse. Each of these takes all the rows
# and how many make a tenth.


def scores(X: np.ndarray, _: int) -> Judge:
    return no_worse("residual", lambda model: -model.score(X[-2000:]), 0.1)


def variance(*_) -> Judge:
    return on(lambda Z: Z.var(axis=0).sum(), close(0.2))


def alarms(X: np.ndarray, _: int) -> Judge:
    return no_worse("alarms", lambda model: np.mean(model.predict(X[-2000:]) < 0), 0, margin=0.02)


def same_corner(_: np.ndarray, n: int) -> Judge:
    return on(lambda K: K[:n, :n], close())


def nearer(_: np.ndarray, n: int) -> Judge:
    return no_worse("distance", lambda answer: answer[0][:n].mean(), 0)


def neighbours_kept(X: np.ndarray, n: int) -> Judge:
    def lost(Z: np.ndarray) -> float:
        return lost_neighbours(X[:n], Z[:n], n_kept=min(100, n // 3))

    return no_worse("lost neighbours", lost, 0, margin=0.15)  # small runs need so much


def fit(model: BaseEstimator) -> Callable:
    return lambda X: clone(model).fit(X)


def transform(rows: Rows, order: float) -> Contest:
    job = clone(PCA).fit(rows.load()[:100_000]).transform
    return growth(job, lambda _, n: on(lambda Z: Z[:n], same_up_to_rotation(1e-4)), rows, order)


def threads(job: Callable, rows: Rows) -> Contest:
    X = rows.load()
    peer = Peer("one thread", partial(job, X, n_jobs=1))
    return Contest(partial(job, X, n_jobs=2), [peer], on(lambda answer: 1.0 * answer, close()))


def patches(n_rows: int) -> Rows:
    return Rows("patches", n_rows, 16, seed=3)


def roll(n_rows: int) -> Rows:
    return Rows("roll", n_rows, 3, seed=3)


PCA, MEANS = KCKPCA(10, random_state=0), KernelKMeans(random_state=0)
EXACT, NEAR = KernelPCA(10, kernel="rbf", gamma="variance"), {"n_neighbors": 12}
GROWTH = {  # the job, its judge, its rows and its order
    "KCKPCA.fit_transform": (PCA.fit_transform, variance, patches(2_300_000), 1),
    "KCKPCA.partial_fit": (streamed, scores, patches(2_300_000), 1),
    "KernelKMeans, default": (fit(MEANS), scores, patches(2_300_000), 1),
    "CCIPCA": (
        fit(kcpca.CCIPCA(10)),
        lambda X, n: same_reconstruction(X[-n:]),
        patches(2_300_000),
        1,
    ),
    "KernelPCAMonitor": (fit(kcpca.KernelPCAMonitor(random_state=0)), alarms, patches(730_000), 1),
    "KernelKMeans, exact": (fit(MEANS), scores, patches(19_000), 2),
    "KernelPCA": (fit(EXACT), scores, patches(31_000), 2),
    "gram": (gram, same_corner, patches(19_000), 2),
    "kneighbors": (partial(kneighbors, n_neighbors=10), nearer, patches(110_000), 2),
    "LPP": (
        kcpca.LocalityPreservingProjection().fit_transform,
        neighbours_kept,
        patches(110_000),
        2,
    ),
    "SpectralEmbedding": (
        kcpca.SpectralEmbedding(**NEAR).fit_transform,
        neighbours_kept,
        roll(110_000),
        1.5,
    ),
    "LocallyLinearEmbedding": (
        kcpca.LocallyLinearEmbedding(**NEAR).fit_transform,
        neighbours_kept,
        roll(110_000),
        1.5,
    ),
    "Isomap": (kcpca.Isomap(**NEAR).fit_transform, neighbours_kept, roll(13_000), 2),
}


def with_jobs(model: BaseEstimator, method: str) -> Callable:
    return lambda X, n_jobs: getattr(clone(model).set_params(n_jobs=n_jobs), method)(X)


def halves(X: np.ndarray) -> list[np.ndarray]:
    return np.array_split(X, 2)


THREADS = {
    "gram": (lambda X, **jobs: gram(*halves(X), **jobs), 16_000),
    "kernel_matmul": (
        lambda X, **jobs: kernel_matmul(*halves(X), np.ones((len(X) // 2, 12)), **jobs),
        16_000,
    ),
    "KCKPCA.fit_transform": (with_jobs(PCA, "fit_transform"), 1_000_000),
    "KernelPCA.fit_transform": (with_jobs(KernelPCA(10, kernel="rbf"), "fit_transform"), 20_000),
    "kneighbors": (lambda X, **jobs: kneighbors(X, n_neighbors=10, **jobs)[0], 47_000),
    "KernelKMeans, exact": (with_jobs(MEANS, "fit_predict"), 10_000),
    "KernelKMeans, default": (with_jobs(MEANS, "fit_predict"), 1_000_000),
}

GROUPS = {
    "growth": [
        Race("KCKPCA.transform", transform, patches(2_300_000), {"order": 1}, 1),
        *(
            Race(name, partial(growth, job, judge), rows, {"order": order}, 1)
            for name, (job, judge, rows, order) in GROWTH.items()
        ),
    ],
    "threads": [
        Race(name, partial(threads, job), patches(n_rows), {}, 1.7)
        for name, (job, n_rows) in THREADS.items()
    ],
}
