"""Checks KCKPCA's promises against errors computed in full, and prints a Markdown table.

    python -m quality.accuracy [SET ...] [--seeds 10] [--tols 1e-2 1e-3 1e-4]

Each row covers the rbf and polynomial kernels, gamma from a tenth to ten times the default, and
all the seeds. Of a set with more than 20,000 rows, that many are taken.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from benchmarks import data
from peers.tables import print_header, print_row
from scipy.sparse.linalg import eigsh
from scipy.special import expit
from sklearn.metrics.pairwise import pairwise_kernels

from kcpca import KCKPCA
from kcpca.pairwise import estimate_gamma

MOST_ROWS, N_COMPONENTS = 20_000, 10


def centred_gram(X, kernel: str, gamma: float) -> np.ndarray:
    """By scikit-learn, so that the reference owes nothing to kcpca."""
    K = np.empty((X.shape[0], X.shape[0]))
    for first in range(0, len(K), 1000):
        if kernel == "sigmoid":  # less 1, which centring removes: tanh loses its digits near 1
            products = pairwise_kernels(X[first : first + 1000], X, metric="linear")
            K[first : first + 1000] = -2 * expit(-2 * (gamma * products + 1))
            continue
        K[first : first + 1000] = pairwise_kernels(
            X[first : first + 1000], X, metric=kernel, filter_params=True, gamma=gamma
        )
    K -= K.mean(axis=0)
    K -= K.mean(axis=1, keepdims=True)
    return K


def sweep(X, tols: list[float], seeds: int) -> dict[float, list[tuple[float, float, float]]]:
    """For each fit: the true error, its estimate, and the worst relative error of an eigenvalue."""
    results: dict[float, list] = {tol: [] for tol in tols}
    for kernel, scale in itertools.product(("rbf", "poly"), (0.1, 1, 10)):
        K = centred_gram(X, kernel, scale * estimate_gamma(X))
        exact = np.sort(eigsh(K, N_COMPONENTS, which="LA", tol=1e-7)[0])[::-1]
        for tol in tols:
            settings = {"kernel": kernel, "gamma_scale": scale, "tol": tol}
            models = [KCKPCA(N_COMPONENTS, random_state=s, **settings) for s in range(seeds)]
            scores = [model.fit_transform(X) for model in models]
            images = np.hsplit(K @ np.hstack(scores), seeds)
            for model, Z, image in zip(models, scores, images, strict=True):
                Z, image = Z[:, Z.any(axis=0)], image[:, Z.any(axis=0)]
                error = np.linalg.norm(image / (Z**2).sum(axis=0) - Z) / np.linalg.norm(Z)
                off = np.abs(model.eigenvalues_ / exact - 1).max()
                results[tol].append((error, model.approximation_error_, off))
                if not is_kept(tol, *results[tol][-1]):
                    print(f"{model}: {results[tol][-1]}", file=sys.stderr)
    return results


def is_kept(tol: float, error: float, estimate: float, off: float) -> bool:
    return error <= tol and off <= 5 * tol and (error <= tol / 5 or 0.5 <= estimate / error <= 2)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=["patches"], help="names or files")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tols", type=float, nargs="+", default=[1e-2, 1e-3, 1e-4])
    arguments = data.parse_arguments(parser, argv)

    measures = "error / tol", "eigenvalue error / tol", "estimate / error"
    print_header("data", "tol", "fits", *measures, "missed")
    n_missed = 0
    for name in arguments.sets:
        X = data.Rows(name, MOST_ROWS, 16).load()  # the columns count only for a generated set
        for tol, fits in sweep(X, arguments.tols, arguments.seeds).items():
            errors, estimates, offs = np.transpose(fits)
            ratios = (estimates / errors)[errors > tol / 5]
            spread = f"{ratios.min():.2f} to {ratios.max():.2f}" if len(ratios) else "-"
            missed = sum(not is_kept(tol, *fit) for fit in fits)
            n_missed += missed
            worst = f"{errors.max() / tol:.2f}", f"{offs.max() / tol:.2f}"
            print_row(Path(name).stem, f"{tol:g}", len(fits), *worst, spread, missed)
    return int(n_missed > 0)


if __name__ == "__main__":
    sys.exit(main())
