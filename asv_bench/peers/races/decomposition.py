"""KCKPCA, KernelPCA and CCIPCA."""

from functools import cache, partial

import numpy as np
import scipy.sparse
from benchmarks.common import peak_bytes
from benchmarks.data import Matrix, Rows, dense
from sklearn import decomposition
from sklearn.preprocessing import normalize

from kcpca import CCIPCA, KCKPCA, KernelPCA
from kcpca.pairwise import estimate_gamma
from peers import expert, usual
from peers.harness import Call, Contest, Effort, Peer, finalists, races, search
from peers.judges import close, equal_error, on, same_reconstruction, same_up_to_rotation
from peers.races.workloads import COUNTS, MEDIUM, NARROW, VARIED, WIDE

KERNELS = ["rbf", "poly"]


def peaks(*calls: Call) -> str:
    return " against ".join(f"{peak_bytes(call) / 1e6:,.0f} MB" for call in calls)


def nystroem_peer(X: Matrix, k: int, guess: int, most: int, **kernel) -> Peer:
    def call(dtype: str = "", **setting) -> np.ndarray:
        rows = X.astype(dtype) if dtype else X
        return usual.nystroem_pca(k, **setting, **kernel).fit_transform(rows)

    variants = [{}, {"n_jobs": -1}, {"solver": "randomized"}]
    if getattr(X, "dtype", None) == np.float32:  # in which its whitening can break down
        variants = [{"dtype": "float64"} | variant for variant in variants] + [{}]
    return Peer("Nystroem + PCA", call, variants, Effort("n_landmarks", k + 1, most, guess))


def expert_peer(X: Matrix, k: int, guess: int, most: int, kernel: str, gamma: float) -> Peer:
    shares = [
        {"share": share} for share in (1, 0.3, 0.1, 0.03) if share == 1 or share * X.shape[0] > 5000
    ]
    call = partial(expert.kernel_pca, X, k, gamma)
    return Peer("expert", call, shares, Effort("n_landmarks", k + 1, most, guess), "faiss")


def kckpca(rows: Rows, kernel: str = "rbf", k: int = 10, peer: str = "scikit-learn") -> Contest:
    X = dense(rows.load())  # as the expert needs them; the sparse group races flights as CSR
    settings = {"kernel": kernel, "gamma": estimate_gamma(X)}
    model = KCKPCA(k, random_state=0, **settings)
    memory = peaks(partial(model.fit, X))
    make_peer = {"scikit-learn": nystroem_peer, "expert": expert_peer}[peer]
    most = usual.most_landmarks(X) if peer == "scikit-learn" else min(X.shape[0], 5000)
    return Contest(
        partial(model.fit_transform, X),
        [make_peer(X, k, min(model.n_landmarks_, 1000), most, **settings)],
        equal_error(X, **settings),
        lambda: f"we take {model.n_landmarks_} landmarks and {memory}",
    )


def equal_models(X: Matrix, k: int, most: int, **kernel) -> tuple:
    """Fitted: our model, and Nystroem + PCA with the fewest landmarks that reach its error."""
    model = KCKPCA(k, random_state=0, **kernel)
    values = X if scipy.sparse.issparse(X) else np.asarray(X)
    judge = partial(equal_error(values, **kernel), model.fit_transform(X))
    peer = nystroem_peer(X, k, min(model.n_landmarks_, 400), most, **kernel)
    trials = finalists(search([peer._replace(variants=[{}])], judge))
    fewest = min(trial.effort for trial in trials)
    return model, usual.nystroem_pca(k, fewest, **kernel).fit(X)


@cache
def fitted_kckpca(rows: Rows, kernel: str) -> tuple:
    X = rows.load()
    return equal_models(X, 10, usual.most_landmarks(X), kernel=kernel, gamma=estimate_gamma(X))


def kckpca_transform(rows: Rows, kernel: str, n_new: int) -> Contest:
    (ours, theirs), X = fitted_kckpca(rows, kernel), rows.load()[:n_new].copy()

    def call(n_jobs: int | None) -> np.ndarray:
        theirs[0].n_jobs = n_jobs
        return theirs.transform(X)

    peer = Peer(f"Nystroem + PCA on {theirs[0].n_components} landmarks", call, usual.JOBS)
    return Contest(partial(ours.transform, X), [peer], same_up_to_rotation())


def exact(rows: Rows, kernel: str, k: int | None = 10, estimator: type = KernelPCA) -> Contest:
    X = rows.load()
    settings = {"n_components": k, "kernel": kernel, "gamma": estimate_gamma(X)}
    ours = partial(estimator(**settings).fit_transform, X)

    def theirs(eigen_solver: str = "arpack", n_jobs: int | None = None) -> np.ndarray:
        model = decomposition.KernelPCA(eigen_solver=eigen_solver, n_jobs=n_jobs, **settings)
        return model.fit_transform(X)

    # Its dense solver is hopeless for a few components of many rows.
    solvers = ["arpack", "randomized"] * bool(k) + ["dense"] * (X.shape[0] <= 3000 or not k)
    peers = [Peer(solver, partial(theirs, solver), usual.JOBS) for solver in solvers]
    judge = on(lambda Z: Z[:, :10], same_up_to_rotation(1e-4))
    if estimator is KCKPCA:
        judge = equal_error(X, kernel=kernel, gamma=settings["gamma"])
    return Contest(
        ours, peers, judge, partial(peaks, ours, theirs) if X.shape[0] >= 20_000 else str
    )


def exact_transform(rows: Rows, kernel: str, n_new: int) -> Contest:
    X = rows.load()
    settings, new = {"kernel": kernel, "gamma": estimate_gamma(X)}, X[:n_new].copy()
    theirs = decomposition.KernelPCA(10, eigen_solver="arpack", **settings).fit(X)

    def call(n_jobs: int | None) -> np.ndarray:
        theirs.n_jobs = n_jobs
        return theirs.transform(new)

    ours = partial(KernelPCA(10, **settings).fit(X).transform, new)
    return Contest(ours, [Peer("scikit-learn", call, usual.JOBS)], close(1e-6))


def linear(rows: Rows, kernel: str, k: int, estimator: type) -> Contest:
    X = rows.load()
    ours = partial(estimator(k, kernel=kernel, random_state=0).fit_transform, X)
    pca = decomposition.PCA(k, svd_solver="arpack", random_state=0)

    def theirs() -> np.ndarray:
        return pca.fit_transform(normalize(X) if kernel == "cosine" else X)

    return Contest(
        ours, [Peer("PCA", theirs)], equal_error(X, kernel=kernel), partial(peaks, ours, theirs)
    )


def sparse_and_dense(rows: Rows) -> Contest:
    X, model = rows.load(), KCKPCA(10, random_state=0)
    peer = Peer("our own time on dense rows", partial(model.fit_transform, dense(X)))
    judge = equal_error(X, gamma=estimate_gamma(X))
    return Contest(partial(model.fit_transform, X), [peer], judge)


def ccipca(rows: Rows) -> Contest:
    X = rows.load()
    peer = Peer("IncrementalPCA", partial(decomposition.IncrementalPCA(10).fit, X))
    return Contest(partial(CCIPCA(10).fit, X), [peer], same_reconstruction(X))


PENDIGITS, USPS = Rows("pendigits", 10_992, 16), Rows("usps", 9298, 256)
SERVED = {Rows("patches", 213_000, 64, seed=2): 10}
SMALL = {
    Rows("patches", 17_300, 64, seed=2): 3,
    Rows("patches", 11_700, 16, seed=2): 3,
    Rows("patches", 2900, 36, seed=2): 1,
    Rows("patches", 530, 16, seed=2): 1,
    PENDIGITS: 3,
}

GLOSSES, CELLS = Rows("glosses", 117_659), Rows("cells", 4000, 20_000)

FEW = [(500, 16), (530, 64), (1100, 36), (2300, 64), (2700, 16)]
EXACT_FEW = {Rows("patches", *shape, seed=4): 3 for shape in FEW}
EXACT_MANY = {
    Rows("patches", 4900, 64, seed=4): 3,
    (TEN_THOUSAND := Rows("patches", 10_000, 16, seed=4)): 3,
    Rows("patches", 20_000, 16, seed=4): 10,
    Rows("patches", 10_000, 800, seed=4): 3,
    PENDIGITS: 3,
}

fits = partial(races, "KCKPCA.fit_transform")
against_expert = partial(fits, kckpca, peer=["expert"])
exact_fits = partial(races, "KernelPCA.fit_transform")
exact_transforms = partial(races, "KernelPCA.transform", exact_transform, kernel=KERNELS)
SOME_GLOSSES = {GLOSSES._replace(n_rows=20_000): 5}

GROUPS = {
    "kckpca": [
        *fits(kckpca, SMALL, kernel=KERNELS),
        *races("KCKPCA.transform", kckpca_transform, SERVED, kernel=KERNELS, n_new=[100_000, 1]),
    ],
    "kckpca-narrow": against_expert({NARROW: 4, MEDIUM: 4}, k=[10]),
    "kckpca-wide": against_expert({WIDE: 2}, k=[10]),
    "kckpca-many": against_expert({NARROW._replace(n_rows=500_000): 2, WIDE: 2}, k=[50]),
    "kckpca-nystroem": fits(kckpca, {NARROW: 30, MEDIUM: 30, WIDE: 20}, kernel=["rbf"], k=[10]),
    "kckpca-poly": fits(kckpca, {NARROW: 10, MEDIUM: 10}, kernel=["poly"], k=[10]),
    "kckpca-varied": against_expert(dict.fromkeys(VARIED), k=COUNTS),
    "exact": [
        *exact_fits(exact, EXACT_FEW | EXACT_MANY, kernel=KERNELS),
        *exact_fits(exact, dict.fromkeys(EXACT_FEW, 1), kernel=["rbf"], k=[None]),
        *exact_transforms({TEN_THOUSAND: 8, PENDIGITS: 8}, n_new=[10_000]),
        *exact_transforms({TEN_THOUSAND: 10, PENDIGITS: 10}, n_new=[1]),
    ],
    "sparse": [
        *fits(
            partial(linear, estimator=KCKPCA), {GLOSSES: 1}, kernel=["cosine", "linear"], k=[100]
        ),
        *exact_fits(
            partial(linear, estimator=KernelPCA), {GLOSSES: 1}, kernel=["cosine", "linear"], k=[100]
        ),
        *fits(partial(exact, estimator=KCKPCA), SOME_GLOSSES, kernel=["rbf"]),
        *exact_fits(exact, SOME_GLOSSES, kernel=["rbf"]),
        *exact_fits(exact, {CELLS: 1}, kernel=["rbf"]),
        *exact_fits(partial(linear, estimator=KernelPCA), {CELLS: 1}, kernel=["linear"], k=[50]),
        *fits(sparse_and_dense, {Rows("flights", 327_346, 44): 0.8}),
    ],
    "ccipca": races(
        "CCIPCA",
        ccipca,
        {Rows("patches", 47_000, 256, seed=5): 5, Rows("patches", 21_000, 800, seed=5): 5, USPS: 5},
    ),
}
