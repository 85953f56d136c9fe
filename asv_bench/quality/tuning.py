"""Times both ways of each `prefers_` choice in the cost models, on either side of its boundary.

The loss is the time of a public call as the model chooses, over its time by the quicker way.
The exit status is 1 if the two ways give different answers.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from benchmarks.data import Rows
from peers.harness import Call, Judge, best_times
from peers.judges import close, same_span, same_up_to_rotation
from peers.tables import duration, print_header, print_row

from kcpca import KCKPCA, KernelPCA, SpectralEmbedding
from kcpca._engine import costs
from kcpca.pairwise import estimate_gamma, gram, kernel_matmul, kneighbors


class Choice(NamedTuple):
    job: Callable[[np.ndarray], Any]  # a public call whose time the choice decides
    judge: Judge
    grid: list[Rows]


class Timing(NamedTuple):
    chosen: str
    yes: float
    no: float
    loss: float
    agrees: bool


def patches(n_columns: int, *counts: int) -> list[Rows]:
    return [Rows("patches", count, n_columns) for count in counts]


def product(X: np.ndarray) -> np.ndarray:
    return kernel_matmul(X, X[::-1].copy(), X[:, :8].copy(), kernel="linear")


def sums(X: np.ndarray, gamma_scale: float = 1) -> np.ndarray:
    V = np.random.default_rng(0).random((X.shape[0], 10))
    return kernel_matmul(X, None, V, gamma=gamma_scale * estimate_gamma(X))


def narrow_sums(X: np.ndarray) -> np.ndarray:
    return sums(X, 30)


def distances(X: np.ndarray) -> np.ndarray:
    """From other rows, since a search among the same ones may take a third way."""
    return kneighbors(X + 0.01, X, n_neighbors=10)[0]


def rough_distances(X: np.ndarray) -> np.ndarray:
    """Each rank's mean, in which the few that are missed hardly show."""
    return kneighbors(X, n_neighbors=10, recall=0.9)[0].mean(axis=0)


def round_trip(X: np.ndarray) -> np.ndarray:
    model = KernelPCA(10, fit_inverse_transform=True, **RBF).fit(X)
    return model.inverse_transform(model.transform(X[:10]))


RBF = {"kernel": "rbf", "gamma": "variance"}
EXACT = KernelPCA(10, **RBF).fit_transform
ON_KERNEL = SpectralEmbedding(4, affinity="rbf", gamma="variance", random_state=0).fit_transform
ON_GRAPH = SpectralEmbedding(4, n_neighbors=15, random_state=0).fit_transform
SAME_SCORES = same_up_to_rotation(1e-4)
CHOICES = {
    "prefers_storing": Choice(
        EXACT, SAME_SCORES, [Rows("patches", 5200, count) for count in (36, 81, 121, 256)]
    ),
    "prefers_factored_product": Choice(product, close(), patches(64, 100, 200, 400, 1000)),
    "prefers_dense_tile": Choice(sums, close(), [Rows("cells", 3000, d) for d in (100, 300, 1000)]),
    "prefers_shared_columns": Choice(sums, close(), [Rows("cells", 3000, d) for d in (400, 3000)]),
    "prefers_mirroring": Choice(gram, close(), [Rows("cells", 2000, d) for d in (400, 1000, 3000)]),
    "prefers_sparse_scatter": Choice(
        KernelPCA(10).fit_transform, SAME_SCORES, [Rows("cells", n, 2000) for n in (1500, 3000)]
    ),
    "prefers_looking": Choice(sums, close(), [Rows("roll", n, 3) for n in (8000, 20_000)]),
    "prefers_approximation": Choice(
        sums, close(), [Rows("normal", n, 3) for n in (16_000, 30_000)]
    ),
    "prefers_lattice": Choice(EXACT, SAME_SCORES, [Rows("normal", n, 3) for n in (7000, 20_000)]),
    "prefers_blocks": Choice(narrow_sums, close(), [Rows("blobs", n, 8) for n in (15_000, 40_000)]),
    "prefers_skipping": Choice(narrow_sums, close(), [Rows("blobs", 40_000, 8)]),
    "prefers_trying_float32": Choice(
        EXACT, SAME_SCORES, [Rows("patches", 3000, d, "float32") for d in (121, 784)]
    ),
    "prefers_covariance": Choice(
        KernelPCA(10).fit_transform, SAME_SCORES, patches(784, 300, 600, 1000, 2000)
    ),
    "prefers_dense_solver": Choice(EXACT, SAME_SCORES, patches(16, 1500, 2500, 3500, 5000)),
    "prefers_direct_ridge": Choice(round_trip, close(1e-4), patches(16, 1000, 1500, 2200, 3500)),
    "prefers_exact_solver": Choice(
        KCKPCA(10, random_state=0).fit_transform,
        same_up_to_rotation(0.1),
        patches(64, 300, 600, 1500, 4000),
    ),
    "prefers_one_pass": Choice(
        KCKPCA(10, random_state=0).fit_transform,
        same_up_to_rotation(0.1),
        patches(16, 100_000, 800_000),
    ),
    "prefers_guiding": Choice(
        KCKPCA(10, random_state=0).fit_transform,
        same_up_to_rotation(0.1),
        patches(64, 6000, 30_000),
    ),
    "prefers_keeping_columns": Choice(
        KCKPCA(10, random_state=0).fit_transform,
        same_up_to_rotation(0.1),
        patches(64, 30_000) + patches(256, 20_000),
    ),
    "prefers_tree": Choice(
        distances,
        close(),
        [Rows("roll", count, 3) for count in (1000, 4000)] + patches(4, 2500, 10_000),
    ),
    "prefers_dense_affinity": Choice(ON_KERNEL, same_span(), patches(16, 600, 1000, 1500, 2500)),
    "prefers_factor": Choice(
        SpectralEmbedding(2, n_neighbors=8, random_state=0).fit_transform,
        same_span(),
        [Rows("roll", count, 3) for count in (6000, 20_000, 60_000)] + [Rows("circles", 30_000, 2)],
    ),
    "prefers_cells": Choice(distances, close(), patches(64, 1500, 3000, 5000, 10_000)),
    "prefers_walk": Choice(
        distances, close(), [*patches(256, 5000, 10_000), Rows("normal", 20_000, 12)]
    ),
    "prefers_sampling": Choice(rough_distances, close(0.05), patches(64, 8000, 15_000, 30_000)),
    "prefers_screening": Choice(distances, close(), patches(64, 150, 250, 400, 1000)),
    "prefers_lanczos": Choice(EXACT, SAME_SCORES, patches(16, 70, 120, 170, 400)),
    "prefers_dense_graph": Choice(ON_GRAPH, same_span(), patches(16, 120, 220, 300, 600)),
}


def forced(name: str, way: bool, call: Call) -> Any:
    # By hand, since mock.patch would add to the time of the shortest calls.
    original = getattr(costs, name)
    setattr(costs, name, lambda *_, **__: way)
    try:
        return call()
    finally:
        setattr(costs, name, original)


def ways_taken(name: str, call: Call) -> set[bool]:
    original, ways = getattr(costs, name), set()

    def watched(*args: Any, **kwargs: Any) -> bool:
        ways.add(way := bool(original(*args, **kwargs)))
        return way

    with mock.patch.object(costs, name, watched):
        call()
    return ways


def measure(name: str, rows: Rows, turns: int) -> Timing:
    job, judge, _ = CHOICES[name]
    call = partial(job, rows.load())
    ways = ways_taken(name, call)
    if not ways:
        raise LookupError(f"the job no longer asks {name} on {rows}")
    calls = [partial(forced, name, way, call) for way in (True, False)]
    agrees = bool(judge(*(each() for each in calls)).agrees)
    if len(ways) == 2:  # it changed its mind as it learned more, so it has a time of its own
        yes, no, own = best_times(*calls, call, turns=turns)
        return Timing("both", yes, no, own / min(yes, no, own), agrees)
    yes, no = best_times(*calls, turns=turns)
    chosen, own = ("yes", yes) if True in ways else ("no", no)
    return Timing(chosen, yes, no, own / min(yes, no), agrees)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m quality.tuning", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="such as prefers_tree; all by default"
    )
    parser.add_argument("--turns", type=int, default=2)
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.names) - set(CHOICES):
        parser.error(f"no choice is called {unknown.pop()}: take any of {', '.join(CHOICES)}")

    warnings.filterwarnings("ignore", ".*not fully connected")
    print_header("choice", "rows", "chosen", "time if yes", "time if no", "loss")
    timings = []
    for name in arguments.names or CHOICES:
        for rows in CHOICES[name].grid:
            chosen, yes, no, loss, agrees = timing = measure(name, rows, arguments.turns)
            verdict = f"{loss:.2f}" + " **ANSWERS DISAGREE**" * (not agrees)
            print_row(name, rows, chosen, duration(yes), duration(no), verdict)
            timings.append(timing)
    losses = np.array([timing.loss for timing in timings])
    mean, n_close = np.exp(np.log(losses).mean()), (losses <= 1.1).sum()
    print(f"\nOf {len(losses)} inputs, {n_close} lose at most a tenth.")
    print(f"The geometric mean of the losses is {mean:.2f}, and the worst is {losses.max():.2f}.")
    return int(not all(timing.agrees for timing in timings))


if __name__ == "__main__":
    sys.exit(main())
