"""Compares the recall that is asked for, the one that is reported, and the true one.

    python -m quality.recall [--rows 40000] [--seeds 3]

The exit status is 1 if a true recall is below the one that was asked for.
"""

import argparse
import sys

import numpy as np
from benchmarks.data import patches
from peers.tables import print_header, print_row

from kcpca.neighbors import KNeighborsTransformer

N_NEIGHBOURS, RECALLS = 15, (0.8, 0.9, 0.95)


def kinds(n_rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    noise, groups = rng.normal(size=(n_rows, 32)), rng.integers(50, size=n_rows)
    smooth, centres = noise * 0.93 ** np.arange(32), 5 * rng.normal(size=(50, 32))[groups]
    return {
        "patches": patches(n_rows, 64, seed=int(rng.integers(99))),
        "clusters whose widths differ 1,000 times": centres
        + smooth * 10 ** -(groups[:, None] / 16),
        "one sparse cluster, of 2 % of the rows": np.where(groups[:, None], smooth / 9, 20 + noise),
        "heavy ties": np.round(smooth / 1.5),
        "heavy tails": smooth * np.abs(rng.standard_cauchy((n_rows, 1))),
        "2 % outliers": np.where(groups[:, None], smooth, 100 * noise),
        "noise in 16 columns": noise[:, :16],
    }


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args(argv)

    results: dict[str, list] = {}
    for seed in range(arguments.seeds):
        for name, X in kinds(arguments.rows, np.random.default_rng(seed)).items():
            model = KNeighborsTransformer(n_neighbors=N_NEIGHBOURS)
            farthest = model.fit_transform(X).data.reshape(len(X), -1)[:, -1:]
            for recall in RECALLS:
                graph = model.set_params(recall=recall).fit_transform(X)
                true = np.mean(graph.data.reshape(len(X), -1)[:, 1:] <= farthest)
                results.setdefault(name, []).append((true, abs(model.recall_ - true)))

    print_header("rows", *(f"least at {recall}" for recall in RECALLS), "worst error of recall_")
    tables = {name: np.reshape(runs, (-1, len(RECALLS), 2)) for name, runs in results.items()}
    for name, table in tables.items():
        least = (f"{recall:.3f}" for recall in table[..., 0].min(axis=0))
        print_row(name, *least, f"{table[..., 1].max():.3f}")
    return int(any((table[..., 0] < RECALLS).any() for table in tables.values()))


if __name__ == "__main__":
    sys.exit(main())
