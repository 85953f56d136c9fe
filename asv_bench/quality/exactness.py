"""Checks KernelPCA's default answers against a stored matrix, and prints a Markdown table.

    python asv_bench/exactness.py [FILE ...]

Each row covers every kernel, with gamma from a hundredth to ten times the "variance" rule's. Of a
set with more than 11,000 rows, that many are taken. A component is well separated if its eigenvalue
is 1 % away from the next on either side.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.sparse
from accuracy import N_COMPONENTS, centred_gram
from benchmarks.common import load_rows, patches
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from kcpca import KernelPCA
from kcpca.pairwise import estimate_gamma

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
    if scipy.sparse.issparse(X):  # scikit-learn's L1 distances take no other indices
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", help="rows; photograph patches by default")
    files = parser.parse_args().files

    print("| data | rows | eigenvalue error | component error | components compared |")
    print("|---" * 5 + "|")
    n_missed = 0
    for path in files or ["patches"]:
        X = load_rows(path) if files else patches(MOST_ROWS, 16)
        if X.shape[0] > MOST_ROWS:
            X = X[np.random.default_rng(0).choice(X.shape[0], MOST_ROWS, replace=False)]
        results = np.array(list(errors(X)))
        for case, (value, vector, _) in zip(CASES, results, strict=True):
            if value > 1e-9 or vector > 1e-6:
                n_missed += 1
                print(f"{path}, {case}: {value:.1e}, {vector:.1e}", file=sys.stderr)
        value, vector, _ = results.max(axis=0)
        cells = f"{X.shape[0]:,} | {value:.0e} | {vector:.0e} | {results[:, 2].sum():.0f}"
        print(f"| {Path(path).stem} | {cells} |", flush=True)
    sys.exit(n_missed > 0)


if __name__ == "__main__":
    main()
