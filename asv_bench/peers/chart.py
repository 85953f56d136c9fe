"""Draws the README's chart of time against rows, and prints its figures.

python -m peers.chart ../docs/images/time.png
"""

import sys
from functools import partial

import matplotlib.pyplot as plt
from benchmarks.data import patches
from sklearn import decomposition

import kcpca
from kcpca.pairwise import estimate_gamma
from kcpca.plot import COLOURS
from peers.harness import best_times
from peers.tables import duration, print_header, print_row

ROWS = (1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000, 10_000_000)


def main(path: str) -> None:
    kernel = {"kernel": "rbf", "gamma": estimate_gamma(patches(100_000, 16))}
    theirs = decomposition.KernelPCA(10, eigen_solver="arpack", **kernel)
    runners = {  # each with the most rows that it gets
        "scikit-learn KernelPCA": (theirs, 30_000),
        "kcpca KernelPCA, exact": (kcpca.KernelPCA(10, **kernel), 100_000),
        "kcpca KCKPCA, error below 1 %": (kcpca.KCKPCA(10, random_state=0, **kernel), ROWS[-1]),
    }
    figure, ax = plt.subplots(figsize=(6.4, 3.2), layout="constrained")
    print_header("rows", *(f"{count:,}" for count in ROWS))
    for (name, (model, most)), colour, marker in zip(
        runners.items(), ("0.35", COLOURS[1], COLOURS[0]), "s^o", strict=True
    ):
        counts = [count for count in ROWS if count <= most]
        fits = (partial(model.fit_transform, patches(count, 16, seed=6)) for count in counts)
        times = [best_times(fit, turns=2)[0] for fit in fits]
        ax.loglog(counts, times, marker=marker, color=colour, label=name)
        cells = [*map(duration, times), *[""] * (len(ROWS) - len(times))]
        print_row(name, *cells)
    ax.set(xlabel="rows, of 16 columns", ylabel="seconds to find 10 components")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.grid(color="0.9")
    ax.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
