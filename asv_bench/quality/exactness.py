"""Checks KernelPCA's default answers against a stored matrix, and prints a Markdown table.

    python -m quality.exactness [SET ...]

Each row covers every kernel, with gamma from a hundredth to ten times the "variance" rule's. Of a
set with more than 11,000 rows, that many are taken. A component is well separated if its eigenvalue
is 1 % away from the next on either side.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from benchmarks import data
from peers.tables import print_header, print_row
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from kcpca import KernelPCA
from kcpca.pairwise import estimate_gamma
from quality.accuracy import N_COMPONENTS, centred_gram

MOST_ROWS, LAPACK_ROWS = 11_000, 2000
CASES = [("linear", 1), ("cosine", 1)]
CASES += [(k, scale) for k in ("rbf", "poly", "laplacian", "sigmoid") for scale in (0.01, 1, 10)]


def reference(K: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    if not K.any():  # a sigmoid kernel so saturated that even its tail underflows
        return np.zeros(count), np.zeros((len(K), count))
    if len(K) <= LAPACK_ROWS:
        values, vectors = eigh(K, subset_by_index=(len(K) - count, len(K) - 1))
    else:
        values, vectors = eigsh(K, count, which="LA", ncv=60, tol=0)
    return values[::-1], vectors[:, ::-1]


def errors(X) -> Iterator[tuple[float, float, int]]:
    """For each case: the worst errors of an eigenvalue and a component; how many were compared."""
    for kernel, scale in CASES:
        gamma = scale * estimate_gamma(X, kernel=kernel)
        values, vectors = reference(centred_gram(X, kernel, gamma), N_COMPONENTS + 1)
        model = KernelPCA(N_COMPONENTS, kernel=kernel, gamma=gamma)
        scores = model.fit_transform(X), model.transform(X)

        # Rounding in the reference itself, at 1e-16 of the uncentred matrix, hides smaller ones.
        gaps = np.minimum(-np.diff(values), -np.diff(values, prepend=np.inf)[:-1])
        apart = np.flatnonzero((gaps > 0.01 * values[:-1]) & (values[:-1] > 1e-7 * values[0]))
        units = np.array(scores)[:, :, apart] / np.sqrt(values[apart])
        units *= np.sign((units * vectors[:, apart]).sum(axis=1, keepdims=True))
        yield (
            np.abs(model.eigenvalues_ - values[:-1]).max() / (values[0] or 1),
            np.linalg.norm(units - vectors[:, apart], axis=1).max(initial=0),
            len(apart),
        )


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=["patches"], help="names or files")
    names = data.parse_arguments(parser, argv).sets

    print_header("data", "rows", "eigenvalue error", "component error", "components compared")
    n_missed = 0
    for name in names:
        X = data.Rows(name, MOST_ROWS, 16).load()  # the columns count only for a generated set
        results = np.array(list(errors(X)))
        for case, (value, vector, _) in zip(CASES, results, strict=True):
            if value > 1e-9 or vector > 1e-6:
                n_missed += 1
                print(f"{name}, {case}: {value:.1e}, {vector:.1e}", file=sys.stderr)
        value, vector, _ = results.max(axis=0)
        worst, n_compared = (f"{value:.0e}", f"{vector:.0e}"), int(results[:, 2].sum())
        print_row(Path(name).stem, f"{X.shape[0]:,}", *worst, n_compared)
    return int(n_missed > 0)


if __name__ == "__main__":
    sys.exit(main())
