"""Races kcpca against its peers, and prints a Markdown table.

    python asv_bench/races.py [group ...] [--data FILE ...]

Each figure is the best of several turns, taken alternately, with a rest before each because BLAS
threads spin after a call. Answers are compared, and approximate methods race at equal error.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import graph_races
import large_races
import numpy as np
import peers
from benchmarks.common import load_rows, patches, roll, streamed, true_error
from sklearn import decomposition
from sklearn.metrics.pairwise import pairwise_kernels
from timing import Result, duration, peak_megabytes, race

import kcpca
from kcpca import KCKPCA, KernelKMeans, KernelPCA
from kcpca.pairwise import estimate_gamma, gram, kernel_diagonal, kernel_matmul, kneighbors

KERNELS = ("rbf", "poly")


def race_both_products(X, Y, V, kernel: str, musts: tuple[float, float], **timing) -> list[Result]:
    work = f"{kernel}, {len(X):,} x {len(Y):,}, d = {X.shape[1]}, {X.dtype}"
    grams = [partial(pairwise_kernels, X, Y, metric=kernel, n_jobs=n) for n in peers.JOBS]
    products = [lambda make=make: make() @ V for make in grams]
    our_gram = partial(gram, X, Y, kernel=kernel)
    our_product = partial(kernel_matmul, X, Y, V, kernel=kernel)
    for ours, theirs in (our_gram(), grams[0]()), (our_product(), products[0]()):
        assert np.abs(ours - theirs).max() <= 1e3 * np.finfo(X.dtype).eps * np.abs(theirs).max()
    return [
        Result("gram", work, *race(our_gram, *grams, **timing), musts[0]),
        Result("kernel_matmul", work, *race(our_product, *products, **timing), musts[1]),
    ]


def pairwise_races(_: dict) -> Iterator[Result]:
    musts = {2: (7, 11), 16: (5, 8), 64: (3.5, 5), 800: (1.2, 1.3)}
    rng = np.random.default_rng(0)
    for kernel, dtype in [
        (kernel, dtype) for dtype in ("float64", "float32") for kernel in KERNELS
    ]:
        V, square = rng.random((8000, 12), dtype), rng.random((3000, 3000), dtype)
        for d, must in musts.items():
            X, Y = patches(8000, d, dtype), patches(8000, d, dtype, seed=1)
            twice = 2 if (kernel, dtype) == ("rbf", "float32") else 1
            stored, fused = race_both_products(X, Y, V, kernel, (twice * must[0], twice * must[1]))
            yield from (stored, fused)
            if d >= 64:
                product = partial(kernel_matmul, X, Y, V, kernel=kernel)
                ours, blas = race(product, partial(np.matmul, square, square.copy()), turns=5)
                blas *= 8000**2 * (d + 12) / 3000**3
                yield Result("kernel_matmul", fused.work, ours, blas, 0.85, "against the GEMM rate")
    X, Y, V = rng.random((3, 10, 10))
    for kernel in KERNELS:
        yield from race_both_products(X, Y, V, kernel, (10, 10), calls=100)


def symmetry_races(_: dict) -> Iterator[Result]:
    for d, dtype in (256, "float64"), (256, "float32"), (800, "float64"):
        X, V = patches(8000, d, dtype), np.ones((8000, 12), dtype)
        for function, rest in (gram, ()), (kernel_matmul, (V,)):
            times = race(partial(function, X, None, *rest), partial(function, X, X.copy(), *rest))
            work = f"Y = None, 8,000 x {d}, {dtype}"
            yield Result(function.__name__, work, *times, 1.5, "against Y a copy of X")


def race_kckpca(name: str, X: np.ndarray, kernel_name: str) -> Iterator[Result]:
    kernel = {"kernel": kernel_name, "gamma": estimate_gamma(X)}
    model = KCKPCA(10, kernel=kernel_name, random_state=0)
    error = true_error(X, model.fit_transform(X), **kernel)

    def is_enough(count: int) -> bool:
        return (
            true_error(X, peers.nystroem_pca(count, **kernel).fit_transform(X), **kernel) <= error
        )

    count, reached = peers.fewest_landmarks(is_enough, min(model.n_landmarks_, 400), len(X))
    solvers = ["covariance_eigh"] + ["randomized"] * (count > 800)
    pipelines = [peers.nystroem_pca(count, s, n, **kernel) for s in solvers for n in peers.JOBS]
    fit = partial(model.fit_transform, X)
    times = race(fit, *[partial(p.fit_transform, X) for p in pipelines], turns=2 + (len(X) < 3e4))

    n_rows, wide = len(X), X.shape[1] > 64
    must = (
        (4 if n_rows >= 6e4 else 1) if wide else 10 if n_rows >= 2e5 else 3 if n_rows >= 1e4 else 1
    )
    work = f"{kernel_name}, {name} {n_rows:,} x {X.shape[1]}"
    megabytes = peak_megabytes(partial(model.fit, X))
    remark = (
        f"error {error:.1e}; {model.n_landmarks_} landmarks against {count}"
        f"{'' if reached else ', which are too few'}; {megabytes:.0f} MB"
    )
    yield Result("KCKPCA.fit_transform", work, *times, must, remark)
    for count, calls in [(100_000, 1), (1, 100)] * (n_rows >= 2e5):
        calls_on = [partial(m.transform, X[:count]) for m in (model, *pipelines)]
        yield Result("KCKPCA.transform", f"{count:,} of {work}", *race(*calls_on, calls=calls), 10)


def kckpca_races(data: dict) -> Iterator[Result]:
    shapes = [(1_000_000, 16), (213_000, 64), (60_000, 800), (17_300, 64), (11_700, 16)]
    shapes += [(2900, 36), (530, 16)]
    sets = data.items() or (("patches", patches(*shape, seed=2)) for shape in shapes)
    for name, X in sets:
        for kernel in KERNELS:
            yield from race_kckpca(name, X, kernel)


def race_kernel_pca(name: str, X: np.ndarray, kernel: str, count: int | None) -> Iterator[Result]:
    settings = {"n_components": count, "kernel": kernel, "gamma": estimate_gamma(X)}
    model, (n_rows, depth) = KernelPCA(**settings), X.shape
    # Its dense solver is hopeless for a few components of many rows.
    solvers = ["arpack", "randomized"] * bool(count) + ["dense"] * (n_rows <= 3000 or not count)
    theirs = [
        decomposition.KernelPCA(eigen_solver=solver, n_jobs=n_jobs, **settings)
        for solver in solvers
        for n_jobs in peers.JOBS
    ]
    fits = [partial(estimator.fit_transform, X) for estimator in (model, *theirs)]
    times = race(*fits, turns=2 if n_rows > 8000 else 3 if n_rows > 1500 else 7)
    ours, peer = model.transform(X[:200])[:, :10], theirs[0].transform(X[:200])[:, :10]
    difference = np.linalg.norm(ours - peer, axis=0) / np.linalg.norm(peer, axis=0)
    remark = f"components differ by {difference.max():.0e}"
    if n_rows >= 20_000:
        remark += f"; {peak_megabytes(fits[0]):.0f} MB against {peak_megabytes(fits[1]):,.0f}"
    must = 1 if not count else 10 if n_rows >= 20_000 and depth <= 16 else 3
    work = f"{kernel}, {name} {n_rows:,} x {depth}{'' if count else ', all components'}"
    yield Result("KernelPCA.fit_transform", work, *times, must, remark)
    for n_new, calls, must in [(10_000, 1, 8), (1, 100, 10)] * (
        n_rows // 2000 == 5 and depth <= 16
    ):
        calls_on = [partial(m.transform, X[:n_new].copy()) for m in (model, *theirs[:2])]
        yield Result(
            "KernelPCA.transform", f"{n_new:,} of {work}", *race(*calls_on, calls=calls), must
        )


def exact_races(data: dict) -> Iterator[Result]:
    shapes = [(500, 16), (530, 64), (1100, 36), (2300, 64), (2700, 16), (4900, 64), (10_000, 16)]
    shapes += [(20_000, 16), (10_000, 800)]
    sets = data.items() or (("patches", patches(*shape, seed=4)) for shape in shapes)
    for name, X in sets:
        for kernel in KERNELS:
            yield from race_kernel_pca(name, X, kernel, 10)
        if len(X) <= 3000:
            yield from race_kernel_pca(name, X, "rbf", None)


def kmeans_races(data: dict) -> Iterator[Result]:
    sets = data.items() or (("patches", patches(n, 16, seed=2)) for n in (10_000, 1_000_000))
    for name, X in sets:
        for kernel_name in KERNELS:
            kernel = {"kernel": kernel_name, "gamma": estimate_gamma(X)}
            work = f"{kernel_name}, {name} {len(X):,} x {X.shape[1]}"
            yield (race_exact_kmeans if len(X) <= 20_000 else race_landmark_kmeans)(X, kernel, work)


def race_exact_kmeans(X: np.ndarray, kernel: dict, work: str) -> Result:
    start = KernelKMeans(8, max_iter=1, random_state=0, **kernel).fit(X).labels_
    model = KernelKMeans(8, init=start, n_landmarks="all", **kernel)
    theirs = partial(peers.StoredKernelKMeans(8, start, **kernel).fit, X)
    assert np.array_equal(model.fit(X).labels_, theirs().labels_)
    times = race(partial(model.fit, X), theirs)
    return Result(
        "KernelKMeans, exact", work, *times, 15, f"the same labels, {model.n_iter_} steps"
    )


def race_landmark_kmeans(X: np.ndarray, kernel: dict, work: str) -> Result:
    some = np.random.default_rng(0).choice(len(X), 20_000, replace=False)

    def objective(labels: np.ndarray) -> float:
        """Of these labels in the true feature space, on a fixed sample."""
        members = np.eye(8)[labels[some]]
        within = (members * kernel_matmul(X[some], None, members, **kernel)).sum(axis=0)
        trace = kernel_diagonal(X[some], **kernel).sum()
        return float(trace - (within / np.maximum(members.sum(axis=0), 1)).sum())

    def peer_objective(count: int) -> float:
        return objective(peers.nystroem_kmeans(count, 8, **kernel).fit_predict(X))

    model = KernelKMeans(8, random_state=0, **kernel)
    ours = objective(model.fit_predict(X))
    # More landmarks need not help, as K-means may end elsewhere: take the first that is as good.
    for count in (16, 24, 32, 48, 64, 96, 128):
        if (theirs := peer_objective(count)) <= 1.001 * ours:
            break
    times = race(partial(model.fit, X), partial(peers.nystroem_kmeans(count, 8, **kernel).fit, X))
    remark = f"with {count} landmarks, the peer's objective is {theirs / ours:.3f} of ours"
    return Result("KernelKMeans, default", work, *times, 4, remark)


def growth_races(_: dict) -> Iterator[Result]:
    """Ten times the rows, against what the method's order allows, and a fifth more."""
    X, sheet, graph = patches(2_300_000, 16, seed=3), roll(110_000, 3), {"n_neighbors": 12}
    rbf = {"kernel": "rbf", "gamma": "variance"}
    jobs = {
        "KCKPCA.fit_transform": (KCKPCA(10, random_state=0).fit_transform, X, 1),
        "KCKPCA.transform": (KCKPCA(10, random_state=0).fit(X[:100_000]).transform, X, 1),
        "KCKPCA.partial_fit": (streamed, X, 1),
        "KernelKMeans, default": (KernelKMeans(random_state=0).fit, X, 1),
        "CCIPCA": (kcpca.CCIPCA(10).fit, X, 1),
        "KernelPCAMonitor": (kcpca.KernelPCAMonitor(random_state=0).fit, X[:730_000], 1),
        "KernelKMeans, exact": (KernelKMeans(random_state=0).fit, X[:19_000], 2),
        "KernelPCA": (KernelPCA(10, **rbf).fit, X[:31_000], 2),
        "gram": (gram, X[:19_000], 2),
        "kneighbors": (partial(kneighbors, n_neighbors=10), X[:110_000], 2),
        "LPP": (kcpca.LocalityPreservingProjection().fit, X[:110_000], 2),
        "SpectralEmbedding": (kcpca.SpectralEmbedding(**graph).fit, sheet, 1.5),
        "LocallyLinearEmbedding": (kcpca.LocallyLinearEmbedding(**graph).fit, sheet, 1.5),
        "Isomap": (kcpca.Isomap(**graph).fit, sheet[:13_000], 2),
    }
    for name, (job, rows, power) in jobs.items():
        large, small = race(partial(job, rows), partial(job, rows[: len(rows) // 10]), turns=2)
        remark = f"{large / small:.3g} times the time of a tenth; order N^{power:g}"
        work = f"{len(rows):,} x {rows.shape[1]}"
        yield Result(name, work, large, 1.2 * 10**power * small, 1, remark)


def thread_races(_: dict) -> Iterator[Result]:
    X, V = patches(1_000_000, 16, seed=3), np.ones((8000, 12))
    few, others = X[:8000], X[8000:16_000]
    jobs: dict[str, Callable[[int], object]] = {
        "gram": lambda n: gram(few, others, n_jobs=n),
        "kernel_matmul": lambda n: kernel_matmul(few, others, V, n_jobs=n),
        "KCKPCA.fit_transform": lambda n: KCKPCA(10, random_state=0, n_jobs=n).fit_transform(X),
        "KernelPCA.fit_transform": lambda n: KernelPCA(10, kernel="rbf", n_jobs=n).fit_transform(
            X[:20_000]
        ),
        "kneighbors": lambda n: kneighbors(X[:47_000], n_neighbors=10, n_jobs=n),
        "KernelKMeans, exact": lambda n: KernelKMeans(random_state=0, n_jobs=n).fit(X[:10_000]),
        "KernelKMeans, default": lambda n: KernelKMeans(random_state=0, n_jobs=n).fit(X),
    }
    for name, job in jobs.items():
        times = race(partial(job, 2), partial(job, 1), turns=5)
        yield Result(name, "two threads, d = 16", *times, 1.7, "against one thread")


GROUPS = {
    "pairwise": pairwise_races,
    "symmetry": symmetry_races,
    "kckpca": kckpca_races,
    "exact": exact_races,
    "kmeans": kmeans_races,
    "neighbours": graph_races.neighbour_races,
    "spectral": graph_races.spectral_races,
    "lle": graph_races.lle_races,
    "isomap": graph_races.isomap_races,
    "projections": graph_races.projection_races,
    "ccipca": graph_races.ccipca_races,
    "disk": large_races.disk_races,
    "stream": large_races.stream_races,
    "dask": large_races.dask_races,
    "growth": growth_races,
    "threads": thread_races,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--data", nargs="*", default=[], help="rows for the estimators")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".*(fully connected|connected components|Exited|sparsity)")
    data = {Path(path).stem: load_rows(path) for path in arguments.data}

    print("| interface | work | ours | peer | ratio | target | remarks |\n" + "|---" * 7 + "|")
    for group in [GROUPS[name] for name in arguments.groups or GROUPS]:
        for interface, work, ours, theirs, must, remark in group(data):
            ratio = theirs / ours
            target = f"{must:g}" + (" **missed**" if ratio < (0.9 if must == 1 else must) else "")
            cells = (
                interface,
                work,
                duration(ours),
                duration(theirs),
                f"{ratio:.3g}",
                target,
                remark,
            )
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
