"""KernelKMeans, and spectral clustering on landmarks."""

from functools import partial

from benchmarks.data import Rows, dense
from sklearn.metrics import normalized_mutual_info_score

from kcpca import KernelKMeans, SpectralClustering
from kcpca.pairwise import estimate_gamma
from peers import expert, usual
from peers.harness import Contest, Effort, Peer, Verdict, races
from peers.judges import equal_inertia, on, same_labels
from peers.races.workloads import COUNTS, MEDIUM, NARROW, VARIED, WIDE


def exact(rows: Rows, kernel: str) -> Contest:
    X = rows.load()
    settings = {"kernel": kernel, "gamma": estimate_gamma(X)}
    start = KernelKMeans(8, max_iter=1, random_state=0, **settings).fit(X).labels_
    model = KernelKMeans(8, init=start, n_landmarks="all", **settings)
    peer = Peer("stored matrix", partial(usual.StoredKernelKMeans(8, start, **settings).fit, X))
    judge = on(lambda fitted: fitted.labels_, same_labels())
    return Contest(partial(model.fit, X), [peer], judge, lambda: f"{model.n_iter_} steps")


def default(
    rows: Rows, kernel: str = "rbf", k: int = 8, peer: str = "scikit-learn", within: float = 0.001
) -> Contest:
    """The peer's inertia must come `within` that share of ours."""
    X = dense(rows.load())
    settings = {"kernel": kernel, "gamma": estimate_gamma(X)}
    effort = Effort("n_landmarks", 16, min(usual.most_landmarks(X), 1024))
    samples = [{"n_fitted": count} for count in (100_000, 30_000, 10_000, 3000)]
    peers = {
        "scikit-learn": Peer("Nystroem + KMeans", partial(usual.nystroem_kmeans, X, k, **settings)),
        "expert": Peer(
            "expert", partial(expert.kernel_kmeans, X, k, settings["gamma"]), samples, needs="faiss"
        ),
    }
    ours = partial(KernelKMeans(k, random_state=0, **settings).fit_predict, X)
    judge = equal_inertia(X, within=within, **settings)
    return Contest(ours, [peers[peer]._replace(effort=effort)], judge)


def anchors(rows: Rows) -> Contest:
    """With 1,000 landmarks each, and judged by the true labels."""
    X, y = rows.labelled()
    k, count = len(set(y)), min(1000, len(X) // 4)
    model = SpectralClustering(k, affinity="adaptive", n_landmarks=count, random_state=0)

    def judge(*answers) -> Verdict:
        ours, theirs = (normalized_mutual_info_score(y, labels) for labels in answers)
        remark = f"NMI {ours:.3f} against {theirs:.3f}"
        return Verdict(ours >= theirs - 0.03, remark, theirs >= ours - 0.03)

    peer = Peer("anchors", partial(expert.anchor_clustering, X, k, count), needs="faiss")
    return Contest(partial(model.fit_predict, X), [peer], judge)


KERNELS = ["rbf", "poly"]
FEW = {Rows("patches", 10_000, 16, seed=2): 15, Rows("pendigits", 10_992, 16): 15}
defaults = partial(races, "KernelKMeans, default", default)
against_expert = partial(defaults, peer=["expert"], within=[0.005])

GROUPS = {
    "kmeans": [
        *races("KernelKMeans, exact", exact, FEW, kernel=KERNELS),
        *defaults({Rows("patches", 1_000_000, 16, seed=2): 4}, kernel=KERNELS),
    ],
    "kmeans-expert": [
        *against_expert({NARROW: 1.5}, k=[8]),
        *against_expert({MEDIUM: 1.5}, k=[60]),
        *against_expert({WIDE: 1.5}, k=[10]),
    ],
    "kmeans-varied": against_expert(dict.fromkeys(VARIED), k=COUNTS),
    "anchors-expert": races(
        "SpectralClustering, adaptive",
        anchors,
        {
            Rows("circles", 1_000_000, 2, "float32"): 2,
            Rows("blobs", 500_000, 50, "float32"): 2,
            **{
                Rows(name, dtype="float32"): 2
                for name in ("pendigits", "optdigits", "usps", "coil20")
            },
        },
    ),
}
