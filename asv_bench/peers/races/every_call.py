"""Every public call, against scikit-learn or against its arithmetic in NumPy.

From one plain case, each setting is varied in turn.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse
from benchmarks.data import Matrix, dense, sheet
from sklearn import cluster, decomposition, manifold
from sklearn.metrics import pairwise as their_pairwise
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from threadpoolctl import threadpool_limits

import kcpca
from kcpca import pairwise
from peers import judges, usual
from peers.harness import Call, Contest, Judge, Peer, Race, Verdict
from peers.judges import close, no_worse, on, same_labels, same_span, same_up_to_rotation
from peers.races.decomposition import equal_models, nystroem_peer
from peers.races.graphs import PROJECTIONS

N_CHECKED = 2000  # new rows, where the expected answer takes a kernel matrix


class Case(NamedTuple):
    kernel: str = "rbf"
    dtype: str = "float64"
    form: str = "dense"
    rows: int = 2300
    d: int = 24
    k: int = 7
    threads: int | None = None

    def __str__(self) -> str:
        changed = [f"{k}={v}" for k, v in self._asdict().items() if v != self._field_defaults[k]]
        return ", ".join(changed) or "plain"

    def load(self, rows: int | None = None, seed: int = 0) -> Matrix:
        X = sheet(rows or self.rows, self.d, seed, self.form == "sparse").astype(self.dtype)
        return pd.DataFrame(X).add_prefix("x") if self.form == "frame" else X

    def training(self) -> Case:
        """A model that is given new rows was fitted to the plain count."""
        return self._replace(rows=Case().rows)

    def settings(self) -> dict:
        gamma = pairwise.estimate_gamma(self.load(500), kernel=self.kernel)
        return {"kernel": self.kernel, "gamma": gamma / (30 if self.kernel == "sigmoid" else 1)}

    def neighbours(self, count: int) -> NearestNeighbors:
        return NearestNeighbors(n_neighbors=count, n_jobs=self.threads or -1)


def versus(ours: Call, theirs: Call, judge: Judge) -> Contest:
    return Contest(ours, [Peer("peer", theirs)], judge)


def values(X: Matrix) -> Matrix:
    return X.to_numpy() if isinstance(X, pd.DataFrame) else X


# Functions


def _squares(X: Matrix) -> np.ndarray:
    return X.multiply(X).sum(axis=1) if scipy.sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def _variance(X: Matrix) -> float:
    if scipy.sparse.issparse(X):
        return _squares(X).mean() - (X.mean(axis=0) ** 2).sum()
    return X.var(axis=0).sum()


def pairwise_function(name: str, case: Case) -> Contest:
    X, Y, settings = case.load(), case.load(100 if case.rows > 10**5 else 1900, 1), case.settings()
    V, count = np.ones((Y.shape[0], case.k), case.dtype), min(case.k, 100)
    function, options = getattr(pairwise, name), {"filter_params": True, "gamma": settings["gamma"]}
    matrix = partial(their_pairwise.pairwise_kernels, X, Y, case.kernel, **options)

    def checked() -> Matrix:
        return their_pairwise.check_pairwise_arrays(X, None)[0]

    namesakes = lambda: function(X, Y), lambda: getattr(their_pairwise, name)(X, Y)
    ours, theirs = {
        "gram": (lambda: function(X, Y, **settings), matrix),
        "kernel_matmul": (lambda: function(X, Y, V, **settings), lambda: matrix() @ V),
        "KernelOperator": (lambda: function(X, Y, **settings) @ V, lambda: matrix() @ V),
        "kernel_diagonal": (
            lambda: function(X, kernel="poly"),
            lambda: (_squares(checked()) / X.shape[1] + 1) ** 3,
        ),
        "estimate_gamma": (lambda: function(X), lambda: 1 / (_variance(checked()) or 1)),
        "kneighbors": (
            lambda: function(X, Y, n_neighbors=count)[0],
            lambda: case.neighbours(count).fit(Y).kneighbors(X)[0],
        ),
    }.get(name, namesakes)
    return versus(ours, theirs, close(1e-3 if case.dtype == "float32" else 1e-6))


def graph_function(name: str, case: Case) -> Contest:
    X, search = case.load(), case.neighbours(20)
    if name == "intrinsic_dimension":

        def likeliest() -> float:
            distances = search.fit(X).kneighbors()[0]
            return 1 / np.log(distances[:, -1:] / distances[:, :-1]).mean()

        return versus(partial(kcpca.manifold.intrinsic_dimension, X), likeliest, close())
    W = search.fit(X).kneighbors_graph()
    W, near = W + W.T, {"n_neighbors": 12, "n_components": 2}
    modules, first, options, judge = {
        "spectral_clustering": ((kcpca.cluster, cluster), W, {}, judges.same_partition(lambda: W)),
        "spectral_embedding": ((kcpca.manifold, manifold), W, {}, same_span()),
        "locally_linear_embedding": (
            (kcpca.manifold, manifold),
            X,
            near,
            on(lambda answer: answer[0], same_span()),
        ),
    }[name]
    return versus(
        *(partial(getattr(m, name), first, random_state=0, **options) for m in modules), judge
    )


def first_call(name: str, case: Case) -> Contest:
    """In a new process, with a call on three rows to give an answer."""
    modules, answer = {
        "KernelPCA": (("kcpca", "sklearn.decomposition"), "KernelPCA(1).fit(X).eigenvalues_[0]"),
        "rbf_kernel": (("kcpca.pairwise", "sklearn.metrics.pairwise"), "rbf_kernel(X).sum()"),
    }[name]
    scripts = [f"from {m} import {name}; X = [[0], [1], [3]]; print({answer})" for m in modules]
    calls = [partial(subprocess.check_output, [sys.executable, "-c", text]) for text in scripts]
    return versus(*calls, on(float, close()))


# Fits


def drop_ins(name: str, case: Case) -> tuple:
    """Our estimator and scikit-learn's, not yet fitted."""
    near, few = {"n_neighbors": 12}, {"n_components": min(case.k, case.d)}
    graph = {"affinity": "nearest_neighbors", "random_state": 0, **near}
    if name == "CCIPCA":
        return kcpca.CCIPCA(**few), decomposition.IncrementalPCA(**few)
    module, options = {
        "KernelPCA": (decomposition, {"n_components": case.k, **case.settings()}),
        "SpectralClustering": (cluster, {"n_clusters": case.k, **graph}),
        "SpectralEmbedding": (manifold, {"n_components": case.k, **graph}),
        "Isomap": (manifold, {"n_components": case.k, **near}),
        "LocallyLinearEmbedding": (manifold, few | near | {"random_state": 0}),
    }[name]
    return getattr(kcpca, name)(**options), getattr(module, name)(
        **options, n_jobs=case.threads or -1
    )


def most_landmarks(X: Matrix) -> int:
    return min(X.shape[0], 1500 if X.shape[0] < 10**5 else 400)


def fit(name: str, case: Case) -> Contest:
    X, k, settings = case.load(), case.k, case.settings()
    if name == "KCKPCA":
        ours = partial(kcpca.KCKPCA(k, random_state=0, **settings).fit_transform, X)
        peer = nystroem_peer(X, k, 100, most_landmarks(X), **settings)
        return Contest(ours, [peer], judges.equal_error(values(X), **settings))
    if name == "KernelKMeans":
        ours = partial(kcpca.KernelKMeans(k, random_state=0, **settings).fit_predict, X)
        theirs = partial(usual.StoredKernelKMeans(k, **settings).fit_predict, X)
        if case.rows > 20_000:
            theirs = partial(usual.nystroem_kmeans, X, k, 16, **settings)
        return versus(ours, theirs, judges.equal_inertia(values(X), **settings))
    if name in PROJECTIONS:
        (estimator, theirs), y, k = PROJECTIONS[name], np.arange(len(X)) % 3, min(k, case.d)
        ours, theirs = partial(estimator(k).fit, X, y), partial(theirs, np.asarray(X, float), y, k)
        return versus(ours, theirs, lambda model, Z: same_span()(model.transform(X), Z))

    models = drop_ins(name, case)
    method = "fit_predict" if name == "SpectralClustering" else "fit_transform"
    judge = {
        "KernelPCA": same_up_to_rotation(1e-3),
        "Isomap": same_up_to_rotation(1e-2),
        "CCIPCA": lambda *_: judges.same_reconstruction(dense(X))(*models),
        "SpectralClustering": judges.same_partition(lambda: models[1].affinity_matrix_),
    }.get(name, same_span())
    if (name, case.form) == ("SpectralEmbedding", "sparse"):  # the peer turns to the rbf affinity
        expected = drop_ins(name, case)[1].fit_transform(dense(X))
        judge = lambda ours, _: same_span()(ours, expected)  # noqa: E731
    return versus(*(partial(getattr(model, method), X) for model in models), judge)


# Fitted models


@lru_cache(4)
def fitted(name: str, case: Case) -> tuple:
    """Our model and the peer's, which give the same answers as nearly as the methods allow."""
    X, k, settings = case.load(), case.k, case.settings()
    if name == "KCKPCA":
        return equal_models(X, k, most_landmarks(X), **settings)
    if name == "KernelKMeans":
        ours = kcpca.KernelKMeans(k, random_state=0, **settings).fit(X)
        return ours, usual.StoredKernelKMeans(k, ours.labels_, **settings).fit(X)
    models = (
        (PROJECTIONS[name][0](), decomposition.PCA(2)) if name == "LPP" else drop_ins(name, case)
    )
    ours, theirs = (model.fit(X) for model in models)
    if name in ("CCIPCA", "LPP"):  # only the linear map is raced
        theirs.components_, theirs.mean_ = (
            a.astype(case.dtype) for a in (ours.components_, ours.mean_)
        )
    return ours, theirs


def transform_judge(name: str) -> Judge:
    return {
        "KCKPCA": same_up_to_rotation(),
        "KernelKMeans": lambda ours, theirs: close(1e-3)(ours**2, 1 + theirs),  # k(x, x) is 1
        "Isomap": same_up_to_rotation(1e-2),
        "LocallyLinearEmbedding": same_up_to_rotation(),
    }.get(name, close(1e-3))


def use(name: str, method: str, case: Case) -> Contest:
    models, X = fitted(name, case.training()), case.load(seed=1)
    judge = {
        "predict": same_labels(0.999),
        "score": lambda ours, theirs: close(1e-3)(ours, theirs - X.shape[0]),
    }.get(method, transform_judge(name))
    if method == "inverse_transform":
        X = models[0].transform(X)
    if (name, case.kernel) == ("KCKPCA", "sigmoid"):  # Nystroem is wrong on an indefinite kernel
        expected = fitted("KernelPCA", case.training())[1].transform(X)
        judge = lambda ours, _: same_up_to_rotation()(ours, expected)  # noqa: E731
    return versus(*(partial(getattr(model, method), X) for model in models), judge)


def pickled(name: str, case: Case) -> Contest:
    calls = [lambda model=model: pickle.loads(pickle.dumps(model)) for model in fitted(name, case)]
    return versus(*calls, on(lambda copy: copy.transform(case.load(100)), transform_judge(name)))


def score(name: str, method: str, case: Case) -> Contest:
    """The peer only transforms. Our score is its scores' squares, less the row's squared norm."""
    (ours, theirs), X = fitted(name, case.training()), case.load(seed=1)
    n = N_CHECKED if method == "score_samples" else X.shape[0]
    norms = judges.squared_norms(X[:n], case.training().load(), case.settings()["gamma"])

    def judge(scores: np.ndarray, Z: np.ndarray) -> Verdict:
        squares = (Z[:n] ** 2).sum(axis=1)
        if method == "score":
            return close(0.02)(scores + norms.mean(), squares.mean())
        return close(0.1)(scores[:n] + norms, squares)

    return versus(partial(getattr(ours, method), X), partial(theirs.transform, X), judge)


def partial_fit(name: str, case: Case) -> Contest:
    """A batch, and then a result: KCKPCA puts off its solve until one is read."""
    train, X, probes = case.training().load(), case.load(seed=1), case.load(100, seed=2)
    if name == "CCIPCA":
        models = [model.fit(train) for model in drop_ins(name, case)]
        calls = [lambda model=model: model.partial_fit(X).transform(probes) for model in models]
        return versus(*calls, on(lambda Z: np.square(Z).sum(), close(0.02)))
    ours, (features, _) = deepcopy(fitted(name, case.training()))  # the peer's landmarks are fixed
    theirs = decomposition.IncrementalPCA(case.k).partial_fit(features.transform(train))
    return versus(
        lambda: ours.partial_fit(X).transform(probes),
        lambda: theirs.partial_fit(features.transform(X)).transform(features.transform(probes)),
        on(lambda Z: np.square(Z).sum(), close(0.02)),
    )


def way_back(name: str, method: str, case: Case) -> Contest:
    """Against scikit-learn's KernelPCA, on centred rows, where the two ridges are the same."""
    train, settings = case.training().load(), case.settings()
    train, X = train - train.mean(axis=0), case.load(seed=1) - train.mean(axis=0)
    theirs = decomposition.KernelPCA(case.k, fit_inverse_transform=True, **settings).fit(train)
    if name == "KernelPCA":
        ours, judge = kcpca.KernelPCA(case.k, fit_inverse_transform=True, **settings), close(1e-3)
    else:
        ours, spread = kcpca.KCKPCA(case.k, random_state=0, **settings), values(train).var(0).mean()
        judge = no_worse(
            "lost variance", lambda Y: np.square(Y - values(X)).mean() / spread, 0, 0.05
        )
    ours.fit(train)
    if method == "denoise":
        return versus(
            partial(ours.denoise, X), lambda: theirs.inverse_transform(theirs.transform(X)), judge
        )
    return versus(*(partial(m.inverse_transform, m.transform(X)) for m in (ours, theirs)), judge)


def placement(name: str, method: str, case: Case) -> Contest:
    """The peer averages the embedding over each new row's neighbours."""
    train, X = case.training().load(), case.load(seed=1)
    ours, index = drop_ins(name, case)[0].fit(train), case.neighbours(11).fit(train)
    weights = ours.embedding_ / 11

    def judge(answer: Any, Z: np.ndarray) -> Verdict:
        if method == "transform":
            return same_up_to_rotation(0.2)(answer, Z)
        labels = KNeighborsClassifier(1).fit(ours.embedding_, ours.labels_).predict(Z)
        return same_labels(0.9)(answer, labels)

    return versus(
        partial(getattr(ours, method), X), lambda: index.kneighbors_graph(X) @ weights, judge
    )


def monitor(method: str, case: Case) -> Contest:
    """The peer only fits or projects standardised rows, as often as a monitor must."""
    train, X = (case if method == "fit" else case.training()).load(), case.load(seed=1)
    ours = kcpca.KernelPCAMonitor(random_state=0).fit(train)
    old, new = ((values(rows) - ours.mean_) / ours.scale_ for rows in (train, X))
    k, gamma = ours.estimator_.n_components_, ours.estimator_.gamma_
    theirs = decomposition.KernelPCA(k, kernel="rbf", gamma=gamma).fit(old)
    if method == "fit":  # on all the rows, and without each fold
        n_fits, old = 1 + (10 if len(old) <= 2000 else 5), old.astype(case.dtype)
        return versus(
            lambda: ours.fit(train).estimator_.eigenvalues_,
            lambda: [theirs.fit(old).eigenvalues_ for _ in range(n_fits)][-1],
            close(5 * judges.TOL),
        )

    def judge(answer: Any, Z: np.ndarray) -> Verdict:
        squares = Z[:N_CHECKED].astype(float) ** 2
        t2 = squares @ (1 / ours.estimator_.explained_variance_)
        spe = judges.squared_norms(new[:N_CHECKED], old, gamma) - squares.sum(axis=1)
        worst = np.maximum(t2 / ours.t2_limit_, spe / ours.spe_limit_)
        if method == "predict":
            return same_labels(0.99)(answer[:N_CHECKED], np.where(worst > 1, -1, 1))
        found, expected = {
            "statistics": lambda: (
                np.transpose(answer) / [ours.t2_limit_, ours.spe_limit_],
                np.column_stack([t2 / ours.t2_limit_, spe / ours.spe_limit_]),
            ),
            "score_samples": lambda: (-answer, worst),
            "decision_function": lambda: (1 - answer, worst),
            "contributions": lambda: (answer.sum(axis=1), spe),
        }[method]()
        return close(0.1)(found[:N_CHECKED], expected)

    n_passes, rows = 2 if method == "contributions" else 1, new.astype(case.dtype)  # for gradients
    theirs.fit(old.astype(case.dtype))
    return versus(
        partial(getattr(ours, method), X),
        lambda: [theirs.transform(rows) for _ in range(n_passes)][-1],
        judge,
    )


KERNELS = [Case(kernel=name) for name in ("poly", "linear", "sigmoid", "cosine", "laplacian")]
PLAIN, TYPES = [Case()], [Case(), Case(dtype="float32")]
NARROW = [*TYPES, Case(form="frame"), Case(d=2), Case(threads=1)]
FORMS, SPARSE, COUNTS = [*NARROW, Case(d=2000)], [Case(form="sparse")], [Case(k=2), Case(k=200)]
ONE, FEW, MANY, MILLION = ([Case(rows=n)] for n in (1, 100, 10_000, 1_000_000))
FITS, USES = FORMS + SPARSE + COUNTS + FEW, FORMS + SPARSE + ONE + FEW + MANY

# For each setup: the calls, as the dotted words that it takes, and their cases.
CALLS = {
    pairwise_function: {
        "gram": USES + MILLION + KERNELS,
        "kernel_matmul": USES + MILLION + KERNELS + COUNTS,
        "KernelOperator kernel_diagonal estimate_gamma": USES + MILLION,
        "kneighbors": USES + MILLION + COUNTS,
        "rbf_kernel polynomial_kernel": TYPES + ONE,
    },
    graph_function: {
        "spectral_clustering spectral_embedding": PLAIN + FEW,
        "locally_linear_embedding intrinsic_dimension": PLAIN + FEW,
    },
    fit: {
        "KCKPCA KernelKMeans": FITS + KERNELS + MANY + MILLION,
        "KernelPCA": FITS + KERNELS[:-1],  # the peer has no laplacian
        "CCIPCA": FITS + MANY + MILLION,
        "SpectralClustering SpectralEmbedding Isomap": FITS,
        "LocallyLinearEmbedding": FORMS + COUNTS + FEW,
        "LPP NPE LDE": FORMS + FEW + MANY,
    },
    use: {
        "KCKPCA.transform": USES + KERNELS + COUNTS + MILLION,
        "KernelKMeans.predict": USES + KERNELS + COUNTS,
        "KernelKMeans.transform KernelKMeans.score Isomap.transform": USES,
        "KernelPCA.transform": USES + KERNELS[:-1] + COUNTS,
        "CCIPCA.transform": USES + MILLION,
        "CCIPCA.inverse_transform": FORMS + ONE + MILLION,
        "LocallyLinearEmbedding.transform": FORMS + ONE + FEW + MANY,
        "LPP.transform": FORMS + SPARSE + ONE + MILLION,
    },
    score: {
        "KCKPCA.score": USES,
        "KCKPCA.score_samples": TYPES + ONE + MILLION,
        "KernelPCA.score KernelPCA.score_samples": TYPES + ONE,
    },
    partial_fit: {"KCKPCA": NARROW + ONE + MANY, "CCIPCA": FORMS + ONE + FEW + MANY},
    way_back: {
        "KernelPCA.inverse_transform": FORMS + ONE + MANY,
        "KCKPCA.inverse_transform KCKPCA.denoise": NARROW + ONE + MANY,
    },
    placement: {"SpectralEmbedding.transform SpectralClustering.predict": FORMS + ONE + MANY},
    monitor: {
        "fit": TYPES + FEW,
        "predict": FORMS + ONE + MANY,
        "statistics score_samples decision_function contributions": PLAIN + ONE,
    },
    pickled: {"KCKPCA KernelPCA KernelKMeans CCIPCA Isomap LocallyLinearEmbedding": PLAIN},
    first_call: {"KernelPCA rbf_kernel": PLAIN},
}
TITLES = {
    fit: "{}.fit",
    partial_fit: "{}.partial_fit",
    monitor: "KernelPCAMonitor.{}",
    pickled: "{}, pickled",
    first_call: "import {}",
}


@contextmanager
def on_its_threads(setup: Callable, call: str, case: Case) -> Iterator[Contest]:
    with threadpool_limits(case.threads):
        yield setup(*call.split("."), case)


GROUPS = {
    "every-call": [
        Race(
            TITLES.get(setup, "{}").format(call), partial(on_its_threads, setup, call), case, {}, 1
        )
        for setup, listed in CALLS.items()
        for calls, cases in listed.items()
        for call in calls.split()
        for case in cases
    ]
}
