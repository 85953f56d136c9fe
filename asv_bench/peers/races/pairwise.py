"""Kernel matrices, their products, and neighbours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from benchmarks.common import recall_meter
from benchmarks.data import Rows, dense
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.neighbors import NearestNeighbors

from kcpca.pairwise import gram, kernel_matmul, kneighbors
from peers import expert, usual
from peers.harness import Contest, Effort, Judge, Peer, Race, Verdict, races
from peers.judges import close, on

N_VECTORS = 12


def operands(rows: Rows) -> tuple[np.ndarray, ...]:
    X, Y = rows.load(), rows._replace(seed=rows.seed + 1).load()
    return X, Y, np.random.default_rng(0).random((Y.shape[0], N_VECTORS), rows.dtype)


def to_rounding(rows: Rows) -> Judge:
    return close(1e3 * np.finfo(rows.dtype).eps)


def matrix(rows: Rows, kernel: str) -> Contest:
    X, Y, _ = operands(rows)
    peer = Peer("scikit-learn", partial(pairwise_kernels, X, Y, kernel), usual.JOBS)
    return Contest(partial(gram, X, Y, kernel=kernel), [peer], to_rounding(rows))


def product(rows: Rows, kernel: str) -> Contest:
    X, Y, V = operands(rows)
    peer = Peer("scikit-learn", lambda **j: pairwise_kernels(X, Y, kernel, **j) @ V, usual.JOBS)
    return Contest(partial(kernel_matmul, X, Y, V, kernel=kernel), [peer], to_rounding(rows))


def gemm_rate(rows: Rows, kernel: str, against: str) -> Contest:
    """The peer does as many multiply-adds in a square product. scikit-learn checks our answer."""
    X, Y, V = operands(rows)
    A, B = np.random.default_rng(0).random((2, *[min(len(X), 3000)] * 2), rows.dtype)
    expected = pairwise_kernels(X[:500], Y, kernel) @ V
    return Contest(
        partial(kernel_matmul, X, Y, V, kernel=kernel),
        [Peer(against, lambda: A @ B)],
        lambda ours, _: to_rounding(rows)(ours[:500], expected),
        scale=len(X) * len(Y) * (X.shape[1] + N_VECTORS) / len(A) ** 3,
    )


def symmetric(function: Callable, rows: Rows) -> Contest:
    X, _, V = operands(rows)
    rest = [V] * (function is kernel_matmul)
    peer = Peer("Y a copy of X", partial(function, X, X.copy(), *rest))
    return Contest(partial(function, X, None, *rest), [peer], to_rounding(rows))


def neighbours(rows: Rows) -> Contest:
    X = rows.load()

    def search(algorithm: str) -> tuple:
        return NearestNeighbors(n_neighbors=10, algorithm=algorithm, n_jobs=-1).fit(X).kneighbors()

    peers = [Peer("k-d tree", partial(search, "kd_tree"))] * (X.shape[1] <= 16)
    if X.shape[1] > 3:
        peers += [Peer("brute force", partial(search, "brute"))]
        peers += [Peer("faiss", partial(usual.faiss_neighbours, X, 10), needs="faiss")]
    # Tied neighbours differ, so distances are compared; squared, which is how the peers round.
    judge = on(lambda answer: answer[0] ** 2, close())
    return Contest(partial(kneighbors, X, n_neighbors=10), peers, judge)


def nn_descent(X: np.ndarray, k: int, then: Callable = lambda indices: indices) -> Peer:
    def call(n_searched: int) -> np.ndarray:
        return then(expert.neighbours(X, k, n_searched - k))

    # Its first call compiles, which only makes the first trial slow: the timing comes later.
    return Peer("pynndescent", call, effort=Effort("n_searched", k, 4 * k), needs="pynndescent")


def approximate_neighbours(rows: Rows, k: int, search: str) -> Contest:
    """We are exact, or else are asked for the recall that the peer's quickest setting has."""
    X = np.ascontiguousarray(dense(rows.load()))
    found = recall_meter(X, k)
    recall = None if search == "exact" else found(expert.neighbours(X, k))

    def judge(ours: Any, theirs: Any) -> Verdict:
        ours, theirs = found(ours[1]), found(theirs)
        return Verdict(ours >= (recall or 1) - 0.005, f"recall {ours:.3f} against {theirs:.3f}")

    peer = nn_descent(X, k)._replace(effort=Effort("n_searched", k, k))
    return Contest(partial(kneighbors, X, n_neighbors=k, recall=recall), [peer], judge)


def pairwise_races() -> list[Race]:
    found = []
    for dtype in "float64", "float32":
        for kernel in "rbf", "poly":
            twice = 2 if (kernel, dtype) == ("rbf", "float32") else 1  # the peer goes by float64
            for d, targets in {2: (7, 11), 16: (5, 8), 64: (3.5, 5), 800: (1.2, 1.3)}.items():
                rows, options = Rows("patches", 8000, d, dtype), {"kernel": kernel}
                found += [Race("gram", matrix, rows, options, twice * targets[0])]
                found += [Race("kernel_matmul", product, rows, options, twice * targets[1])]
                options = options | {"against": "the GEMM rate"}
                found += [Race("kernel_matmul", gemm_rate, rows, options, 0.85)] * (d >= 64)
    return found


TINY = {Rows("classification", 10, 10): 10}
WIDE = [(256, "float64"), (256, "float32"), (800, "float64")]
SYMMETRIC = {Rows("patches", 8000, *kind): 1.5 for kind in WIDE}
NEIGHBOURS = {
    Rows("patches", 10_700, 16, seed=5): 3,
    Rows("patches", 47_000, 16, seed=5): 3,
    Rows("patches", 10_700, 64, seed=5): 3,
    Rows("patches", 31_000, 64, seed=5): 3,
    Rows("patches", 21_000, 256, seed=5): 1.5,
    Rows("patches", 10_700, 800, seed=5): 1.5,
    Rows("roll", 100_000, 3, seed=5): 1,
    Rows("pendigits", 10_992, 16): 3,
    Rows("usps", 9298, 256): 1.5,
}
MANY = [
    Rows("patches", 400_000, 49, "float32"),
    Rows("patches", 59_000, 784, "float32"),
    Rows("flights", 327_346, 44, "float32"),
    Rows("sentences", 117_659, 384, "float32"),
]
against_descent = partial(races, "kneighbors", approximate_neighbours, k=[15])

GROUPS = {
    "pairwise": [
        *pairwise_races(),
        *races("gram", matrix, TINY, kernel=["rbf", "poly"]),
        *races("kernel_matmul", product, TINY, kernel=["rbf", "poly"]),
        *races("gram, Y = None", partial(symmetric, gram), SYMMETRIC),
        *races("kernel_matmul, Y = None", partial(symmetric, kernel_matmul), SYMMETRIC),
    ],
    "neighbours": races("kneighbors", neighbours, NEIGHBOURS),
    "neighbours-expert": [
        *against_descent(dict.fromkeys(MANY, 1.5), search=["at its recall"]),
        *against_descent(dict.fromkeys(MANY, 0.6), search=["exact"]),
    ],
}
