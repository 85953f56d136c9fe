"""Draws and prints the performance page: each job against scikit-learn and the strongest peer."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from benchmarks import data
from benchmarks.data import Rows

from kcpca import KernelPCA
from kcpca.plot import COLOURS
from peers.harness import Contest, best_times, rivals_in
from peers.races import cluster, decomposition, graphs, pairwise, structure
from peers.tables import duration, print_header, print_row

SIDES = {"kcpca": COLOURS[0], "scikit-learn": "0.35", "strongest peer": COLOURS[1]}
SCIKIT_LEARNS = ("scikit-learn", "brute force", "k-d tree")

# Gives a contest with scikit-learn, and perhaps one with an expert, in which we make the same call.
Entry = Callable[[], list[Contest]]


def on(rows: Rows, *setups: Callable[..., Contest], **options: object) -> Entry:
    return lambda: [setup(rows, **options) for setup in setups]


def divided(setup: Callable[[Rows], Contest], rows: Rows) -> list[Contest]:
    """A contest that has both kinds of peer."""
    contest = setup(rows)
    usual = [peer for peer in contest.peers if peer.name in SCIKIT_LEARNS]
    others = [peer for peer in contest.peers if peer not in usual]
    return [contest._replace(peers=peers) for peers in (usual, others)]


patches = partial(Rows, "patches", seed=19)
approximate = decomposition.kckpca, partial(decomposition.kckpca, peer="expert")
k_means = partial(cluster.default, within=0.005)
exact = partial(decomposition.exact, kernel="rbf")

JOBS: dict[str, dict[str, Entry]] = {
    "kckpca": {
        "10 components of 400,000 x 25 patches": on(patches(400_000, 25, "float32"), *approximate),
        "10 components of 20,000 x 400 patches": on(patches(20_000, 400, "float32"), *approximate),
        "10 components of 30,000 x 44 flights": on(
            Rows("flights", 30_000, 44, "float32"), *approximate
        ),
    },
    "exact": {
        "rbf, 8,000 x 3 on a swiss roll": on(Rows("roll", 8000, 3), exact, structure.few_columns),
        "rbf, 8,000 x 25 patches": on(patches(8000, 25, "float32"), exact, structure.in_float32),
        "rbf, 8,000 x 400 patches": on(patches(8000, 400, "float32"), exact, structure.in_float32),
        "rbf, 8,000 sparse glosses": on(Rows("glosses", 8000), exact),
        "linear, 50 components of 40,000 sparse glosses": on(
            Rows("glosses", 40_000),
            decomposition.linear,
            kernel="linear",
            k=50,
            estimator=KernelPCA,
        ),
    },
    "graphs": {
        "KernelKMeans, 400,000 x 25 patches": on(
            patches(400_000, 25, "float32"), k_means, partial(k_means, peer="expert")
        ),
        "kneighbors, exact, 40,000 x 25 patches": partial(
            divided, pairwise.neighbours, patches(40_000, 25, "float32")
        ),
        "SpectralClustering, rbf, 6,000 x 25 patches": on(
            patches(6000, 25), partial(graphs.spectral, "SpectralClustering"), affinity="rbf"
        ),
        "Isomap, 4,000 x 3 on a swiss roll": partial(divided, graphs.isomap, Rows("roll", 4000, 3)),
        "LLE, 15,000 x 3 on a swiss roll": on(
            Rows("roll", 15_000, 3), graphs.lle, method="standard"
        ),
    },
    "kernels": {
        "gram, rbf, 6,000 x 25 patches": on(patches(6000, 25), pairwise.matrix, kernel="rbf"),
        "gram, Matérn 3/2, the same": on(
            patches(6000, 25), structure.further_kernel, kernel="matern32"
        ),
        "kernel_matmul, rbf, the same": on(patches(6000, 25), pairwise.product, kernel="rbf"),
        "Nystroem, 300 features of 200,000 x 16": on(
            patches(200_000, 16), structure.features, k=300
        ),
        "Nystroem, 300 features of 50,000 x 784": on(
            patches(50_000, 784), structure.features, k=300
        ),
    },
}


def race(entry: Entry) -> tuple[list[float], list[str]]:
    """Our time and each kind of peer's, from turns taken alternately; and the peers' names."""
    contests = entry()
    rivals = [rivals_in(contest)[0][0] for contest in contests]
    for rival in rivals:
        assert rival.verdict.agrees, rival.verdict.remark
    names = [rival.name + ", less accurate" * (not rival.verdict.is_as_good) for rival in rivals]
    return best_times(contests[0].ours, *(rival.call for rival in rivals), turns=2), names


def draw(times: dict[str, list[float]], path: Path) -> None:
    figure, ax = plt.subplots(figsize=(7.5, 1 + 0.35 * len(times)), layout="constrained")
    table = np.array([[*each, np.nan][:3] for each in times.values()])
    for (side, colour), seconds, marker in zip(SIDES.items(), table.T, "os^", strict=True):
        if not np.isnan(seconds).all():
            ax.semilogx(seconds, list(times), marker, color=colour, label=side)
    ax.set(xlabel="seconds", ylim=(len(times) - 0.5, -0.5))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.grid(color="0.9")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser("python -m peers.summary", description=__doc__)
    parser.add_argument("folder", type=Path, help="for the charts")
    parser.add_argument("jobs", nargs="*", choices=JOBS, help="without one, all of them")
    arguments = data.parse_arguments(parser, None)
    warnings.simplefilter("ignore")  # the peers give many, and the answers are checked
    for job in arguments.jobs or JOBS:
        print(f"\n## {job}\n")
        print_header("job", *SIDES)
        times = {}
        for work, entry in JOBS[job].items():
            times[work], names = race(entry)
            ours, *theirs = times[work]
            cells = [
                f"{duration(seconds)} ({seconds / ours:.2g}x; {name})"
                for seconds, name in zip(theirs, names, strict=True)
            ]
            print_row(work, duration(ours), *[*cells, ""][:2])
        draw(times, arguments.folder / f"speed-{job}.png")


if __name__ == "__main__":
    main()
