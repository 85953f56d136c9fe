"""Races every public call against scikit-learn, or against its arithmetic in NumPy.

    python asv_bench/everything.py [WORD ...]

From one plain case, each setting is varied in turn. The table is sorted with the worst ratio first.
Words choose the rows whose names hold them all. races.py has the headline jobs.
"""

import pickle
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import peers
import scipy.sparse
from benchmarks.common import true_error
from sklearn import cluster, decomposition, manifold
from sklearn.metrics import pairwise as their_pairwise
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from timing import Call, duration

import kcpca
from kcpca import pairwise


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

    def data(self, rows: int | None = None, seed: int = 0):
        X = _sheet(rows or self.rows, self.d, self.form == "sparse", seed).astype(
            self.dtype, copy=False
        )
        return pd.DataFrame(X).add_prefix("x") if self.form == "frame" else X

    def settings(self) -> dict:
        gamma = pairwise.estimate_gamma(self.data(500), kernel=self.kernel)
        return {"kernel": self.kernel, "gamma": gamma / (30 if self.kernel == "sigmoid" else 1)}


@cache
def _sheet(rows: int, d: int, is_sparse: bool, seed: int):
    """Rows near a curved sheet of three dimensions. Sparse ones have 20 d columns."""
    width = d * (20 if is_sparse else 1)
    fixed, rng = np.random.default_rng(d), np.random.default_rng(seed)
    X = np.sin(rng.random((rows, 3)) @ fixed.normal(0, 1.5, (3, width)) + 6 * fixed.random(width))
    X += 0.02 * rng.standard_normal(X.shape)
    return scipy.sparse.csr_array(np.maximum(X - 0.97, 0) * 20) if is_sparse else X


KERNELS = [Case(kernel=name) for name in ("poly", "linear", "sigmoid", "cosine", "laplacian")]
FORMS = [
    Case(),
    Case(dtype="float32"),
    Case(form="frame"),
    Case(d=2),
    Case(d=2000),
    Case(threads=1),
]
SPARSE, COUNTS = [Case(form="sparse")], [Case(k=2), Case(k=200)]
FEW, ONE, MANY, MILLION = ([Case(rows=n)] for n in (100, 1, 10_000, 1_000_000))
Races = Iterator[tuple[str, Case, Callable[[], tuple[Call, Call]]]]


def pairwise_races() -> Races:
    def calls(name: str, case: Case) -> tuple[Call, Call]:
        X = case.data()
        Y = case.data(100 if case.rows > 10**5 else 1900, 1)
        settings = case.settings()
        V = np.ones((Y.shape[0], case.k), case.dtype)
        theirs = partial(
            their_pairwise.pairwise_kernels,
            metric=case.kernel,
            filter_params=True,
            gamma=settings["gamma"],
        )
        operator = partial(pairwise.KernelOperator, **settings)
        neighbours = NearestNeighbors(n_neighbors=min(case.k, 100), n_jobs=case.threads or -1)
        return {
            "gram": (lambda: pairwise.gram(X, Y, **settings), lambda: theirs(X, Y)),
            "kernel_matmul": (
                lambda: pairwise.kernel_matmul(X, Y, V, **settings),
                lambda: theirs(X, Y) @ V,
            ),
            "rbf_kernel": (
                partial(pairwise.rbf_kernel, X, Y),
                partial(their_pairwise.rbf_kernel, X, Y),
            ),
            "polynomial_kernel": (
                partial(pairwise.polynomial_kernel, X, Y),
                partial(their_pairwise.polynomial_kernel, X, Y),
            ),
            "KernelOperator": (lambda: operator(X, Y) @ V, lambda: theirs(X, Y) @ V),
            "kernel_diagonal": (
                lambda: pairwise.kernel_diagonal(X, kernel="poly"),
                lambda: (_squares(X) / case.d + 1) ** 3,
            ),
            "estimate_gamma": (lambda: pairwise.estimate_gamma(X), lambda: 1 / _variance(X)),
            "kneighbors": (
                lambda: pairwise.kneighbors(X, Y, n_neighbors=min(case.k, 100)),
                lambda: neighbours.fit(Y).kneighbors(X),
            ),
        }[name]

    shapes = FORMS + SPARSE + ONE + FEW + MANY + MILLION
    for name, more in {
        "gram": KERNELS,
        "kernel_matmul": KERNELS + COUNTS,
        "KernelOperator": [],
        "kernel_diagonal": [],
        "estimate_gamma": [],
        "kneighbors": COUNTS,
    }.items():
        yield from ((name, case, partial(calls, name, case)) for case in shapes + more)
    for name in "rbf_kernel", "polynomial_kernel":
        yield from ((name, case, partial(calls, name, case)) for case in FORMS[:2] + ONE)


def _squares(X):
    X = their_pairwise.check_pairwise_arrays(X, None)[0]
    return X.multiply(X).sum(axis=1) if scipy.sparse.issparse(X) else np.einsum("ij,ij->i", X, X)


def _variance(X):
    X = their_pairwise.check_pairwise_arrays(X, None)[0]
    if scipy.sparse.issparse(X):
        return _squares(X).mean() - (X.mean(axis=0) ** 2).sum()
    return X.var(axis=0).sum()


@cache
def nystroem_count(case: Case) -> int:
    """The fewest landmarks that reach KCKPCA's error, but no more than 1,500."""
    X, settings = case.data(), case.settings()
    X = X if case.form == "sparse" else np.asarray(X)

    def error(model) -> float:
        return true_error(X, model.fit_transform(X), 5000, **settings)

    ours = error(kcpca.KCKPCA(case.k, random_state=0, **settings))
    count, most = max(16, 2 * case.k), min(case.rows, 1500 if case.rows < 10**5 else 400)
    while count < most and error(nystroem_pca(case, count)) > max(ours, 1e-5):
        count = round(1.25 * count)
    return min(count, most)


def nystroem_pca(case: Case, count: int):
    pca = decomposition.PCA(min(case.k, count), svd_solver="covariance_eigh", copy=False)
    return make_pipeline(peers.nystroem(count, **case.settings()), pca)


def models(name: str, case: Case) -> tuple:
    """Ours and the peer."""
    k, settings, jobs = case.k, case.settings(), {"n_jobs": case.threads or -1}

    def kmeans():
        ours = kcpca.KernelKMeans(k, random_state=0, **settings)
        if case.rows <= 20_000:
            return ours, peers.StoredKernelKMeans(k, **settings)
        return ours, peers.nystroem_kmeans(16, k, **settings)

    def both(module, *arguments, **options):
        theirs = getattr(module, name)(*arguments, **options, **jobs)
        return getattr(kcpca, name)(*arguments, **options), theirs

    near = {"n_neighbors": 12}
    graph = {"affinity": "nearest_neighbors", **near, "random_state": 0}
    return {
        "KCKPCA": lambda: (
            kcpca.KCKPCA(k, random_state=0, **settings),
            nystroem_pca(case, nystroem_count(case)),
        ),
        "KernelKMeans": kmeans,
        "KernelPCA": lambda: both(decomposition, k, **settings),
        "CCIPCA": lambda: (
            kcpca.CCIPCA(min(k, case.d)),
            decomposition.IncrementalPCA(min(k, case.d)),
        ),
        "SpectralClustering": lambda: both(cluster, k, **graph),
        "SpectralEmbedding": lambda: both(manifold, k, **graph),
        "Isomap": lambda: both(manifold, n_components=k, **near),
        "LocallyLinearEmbedding": lambda: both(manifold, n_components=min(k, case.d), **near),
    }[name]()


def estimator_races() -> Races:
    def fits(name: str, case: Case) -> tuple[Call, ...]:
        X, method = case.data(), "fit" if "Cluster" in name or "Means" in name else "fit_transform"
        return tuple(partial(getattr(model, method), X) for model in models(name, case))

    @cache
    def fitted(name: str, case: Case, is_inverse: bool) -> tuple:
        pair = models(name, case)
        for model in pair if is_inverse and name == "KernelPCA" else ():
            model.set_params(fit_inverse_transform=True)
        return tuple(model.fit(case.data()) for model in pair)

    def uses(name: str, method: str, case: Case) -> tuple[Call, ...]:
        pair = fitted(name, case._replace(rows=Case().rows), method == "inverse_transform")
        X = case.data(seed=1)
        if method == "pickle":
            return tuple(lambda model=model: pickle.loads(pickle.dumps(model)) for model in pair)
        if method == "inverse_transform":
            X = np.asarray(pair[0].transform(X))
        if method.startswith("score") and name.endswith("PCA"):
            return partial(getattr(pair[0], method), X), partial(pair[1].transform, X)
        return tuple(partial(getattr(model, method), X) for model in pair)

    every, short = FORMS + SPARSE + COUNTS + FEW, FORMS + SPARSE + ONE + FEW + MANY
    for name, cases in {
        "KCKPCA": every + KERNELS + MANY + MILLION,
        "KernelKMeans": every + KERNELS + MANY + MILLION,
        "KernelPCA": every + KERNELS[:-1],  # the peer has no laplacian
        "CCIPCA": every + MANY + MILLION,
        "SpectralClustering": every,
        "SpectralEmbedding": every,
        "Isomap": every,
        "LocallyLinearEmbedding": FORMS + COUNTS + FEW,
    }.items():
        yield from ((f"{name}.fit", case, partial(fits, name, case)) for case in cases)
    for (name, method), cases in {
        ("KCKPCA", "transform"): short + KERNELS + COUNTS + MILLION,
        ("KCKPCA", "score"): short,
        ("KCKPCA", "score_samples"): FORMS[:2] + ONE + MILLION,
        ("KernelPCA", "score"): FORMS[:2] + ONE,
        ("KernelPCA", "score_samples"): FORMS[:2] + ONE,
        ("KernelKMeans", "predict"): short + KERNELS + COUNTS,
        ("KernelKMeans", "transform"): short,
        ("KernelKMeans", "score"): short,
        ("KernelPCA", "transform"): short + KERNELS[:-1] + COUNTS,
        ("KernelPCA", "inverse_transform"): FORMS + ONE + MANY,
        ("CCIPCA", "transform"): short + MILLION,
        ("CCIPCA", "inverse_transform"): FORMS + ONE + MILLION,
        ("CCIPCA", "partial_fit"): FORMS + ONE + FEW + MANY,
        ("Isomap", "transform"): short,
        ("LocallyLinearEmbedding", "transform"): FORMS + ONE + FEW + MANY,
    }.items():
        yield from ((f"{name}.{method}", c, partial(uses, name, method, c)) for c in cases)
    for name in "KCKPCA", "KernelPCA", "KernelKMeans", "CCIPCA", "Isomap", "LocallyLinearEmbedding":
        yield f"{name}, pickled", Case(), partial(uses, name, "pickle", Case())


def other_races() -> Races:
    def projections(name: str, case: Case) -> tuple[Call, Call]:
        X, k = case.data(), min(case.k, case.d)
        dense, y = np.asarray(X, float), np.arange(case.rows) % 3
        ours, theirs = {
            "LPP": (kcpca.LocalityPreservingProjection, partial(peers.lpp, dense, k)),
            "NPE": (kcpca.NeighborhoodPreservingEmbedding, partial(peers.npe, dense, k)),
            "LDE": (kcpca.LocalDiscriminantEmbedding, partial(peers.lde, dense, y, k)),
        }[name]
        return partial(ours(k).fit, X, y), theirs

    def linear_map(case: Case) -> tuple[Call, Call]:
        train, X = case.data(Case().rows), case.data(seed=1)
        ours, theirs = kcpca.LocalityPreservingProjection(), decomposition.PCA(2)
        return tuple(partial(model.fit(train).transform, X) for model in (ours, theirs))

    def monitors(method: str, case: Case) -> tuple[Call, Call]:
        """The peer makes only the kernel values of one projection: for gradients, two."""
        train, X = case.data(Case().rows), case.data(seed=1)
        ours = kcpca.KernelPCAMonitor(random_state=0).fit(train)
        theirs = decomposition.KernelPCA(ours.estimator_.n_components_, kernel="rbf").fit(train)
        if method == "fit":  # on all the rows, and without each fold
            return partial(ours.fit, X), lambda: [
                theirs.fit_transform(X) for _ in range(1 + (10 if case.rows <= 2000 else 5))
            ]
        n_passes = 2 if method == "contributions" else 1
        return partial(getattr(ours, method), X), lambda: [
            theirs.transform(X) for _ in range(n_passes)
        ]

    def placements(name: str, method: str, case: Case) -> tuple[Call, Call]:
        """The peer averages the embedding over each new row's neighbours."""
        train, X = case.data(Case().rows), case.data(seed=1)
        ours = models(name, case._replace(rows=Case().rows))[0].fit(train)
        index = NearestNeighbors(n_neighbors=11, n_jobs=case.threads or -1).fit(train)
        return partial(
            getattr(ours, method), X
        ), lambda: index.kneighbors_graph(X) @ ours.embedding_

    def kckpca(method: str, case: Case) -> tuple[Call, Call]:
        train, X, settings = case.data(Case().rows), case.data(seed=1), case.settings()
        ours = kcpca.KCKPCA(case.k, random_state=0, **settings).fit(train)
        if method == "partial_fit":  # the peer's landmarks are fixed, and it has no rows to keep
            features = nystroem_pca(case, nystroem_count(case._replace(rows=Case().rows)))[0].fit(
                train
            )
            theirs = decomposition.IncrementalPCA(case.k).partial_fit(features.transform(train))
            return partial(ours.partial_fit, X), lambda: theirs.partial_fit(features.transform(X))
        theirs = decomposition.KernelPCA(case.k, fit_inverse_transform=True, **settings).fit(train)
        if method == "denoise":
            return partial(ours.denoise, X), lambda: theirs.inverse_transform(theirs.transform(X))
        Z = ours.transform(X)
        ours.inverse_transform(Z[:1])
        return partial(ours.inverse_transform, Z), partial(theirs.inverse_transform, Z)

    def functions(name: str, case: Case) -> tuple[Call, ...]:
        X, search = case.data(), NearestNeighbors(n_neighbors=20, n_jobs=case.threads or -1)
        if name == "intrinsic_dimension":
            return partial(kcpca.manifold.intrinsic_dimension, X), lambda: search.fit(
                X
            ).kneighbors()
        graph = search.fit(X).kneighbors_graph()
        graph = graph + graph.T
        modules, first, options = {
            "spectral_clustering": ((kcpca.cluster, cluster), graph, {}),
            "spectral_embedding": ((kcpca.manifold, manifold), graph, {}),
            "locally_linear_embedding": (
                (kcpca.manifold, manifold),
                X,
                {"n_neighbors": 12, "n_components": 2},
            ),
        }[name]
        return tuple(partial(getattr(module, name), first, **options) for module in modules)

    def imports(*lines: str) -> tuple[Call, ...]:
        return tuple(partial(subprocess.run, [sys.executable, "-c", line]) for line in lines)

    narrow = [case for case in FORMS if case.d < 100]
    for name, prepare, cases in [
        *((f"{n}.fit", partial(projections, n), FORMS + FEW + MANY) for n in ("LPP", "NPE", "LDE")),
        ("LPP.transform", linear_map, FORMS + SPARSE + ONE + MILLION),
        ("KernelPCAMonitor.fit", partial(monitors, "fit"), FORMS[:2] + FEW),
        ("KernelPCAMonitor.predict", partial(monitors, "predict"), FORMS + ONE + MANY),
        *(
            (f"KernelPCAMonitor.{method}", partial(monitors, method), FORMS[:1] + ONE)
            for method in ("statistics", "score_samples", "decision_function", "contributions")
        ),
        *(
            (f"{name}.{method}", partial(placements, name, method), FORMS + ONE + MANY)
            for name, method in (
                ("SpectralEmbedding", "transform"),
                ("SpectralClustering", "predict"),
            )
        ),
        *(
            (f"KCKPCA.{method}", partial(kckpca, method), narrow + ONE + MANY)
            for method in ("partial_fit", "inverse_transform", "denoise")
        ),
        *(
            (name, partial(functions, name), FORMS[:1] + FEW)
            for name in (
                *("spectral_clustering", "spectral_embedding"),
                *("locally_linear_embedding", "intrinsic_dimension"),
            )
        ),
    ]:
        yield from ((name, case, partial(prepare, case)) for case in cases)
    for name, ours, theirs in (
        ("KernelPCA", "kcpca", "sklearn.decomposition"),
        ("rbf_kernel", "kcpca.pairwise", "sklearn.metrics.pairwise"),
    ):
        lines = (f"from {module} import {name}" for module in (ours, theirs))
        yield f"import {name}", Case(), partial(imports, *lines)


def best_time(call: Call) -> float:
    """Of as many calls as fit in a short while. A rest lets the other's threads fall asleep."""
    time.sleep(0.1)
    times = []
    while sum(times) < 0.03 or (len(times) < 3 and sum(times) < 0.3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    warnings.simplefilter("ignore")
    results = []
    for name, case, prepare in (*pairwise_races(), *estimator_races(), *other_races()):
        if all(word in f"{name} {case}" for word in sys.argv[1:]):
            with threadpool_limits(case.threads):
                ours, theirs = map(best_time, prepare())
            cells = name, str(case), duration(ours), duration(theirs), f"{theirs / ours:.3g}"
            results.append((theirs / ours, "| " + " | ".join(cells) + " |"))
            print(results[-1][1], file=sys.stderr, flush=True)
    print("| call | case | ours | peer | ratio |\n" + "|---" * 5 + "|")
    print(*(line for _, line in sorted(results)), sep="\n")


if __name__ == "__main__":
    main()
