"""Fits large, ordinary rows with every default, and prints the times and the true errors.

    python -m quality.ordinary [-k REGEX]

The exit status is 1 if a fit gives a message, or if its error is above `tol`.
"""

import argparse
import re
import sys
import time
import warnings

from benchmarks import data
from benchmarks.common import true_error
from benchmarks.data import Rows
from peers.tables import duration, print_header, print_row

from kcpca import KCKPCA

FEW, MANY = [2, 10, 50], [200, 0.8]  # as n_components
CASES = {
    Rows("patches", 1_000_000, 16): FEW + MANY,
    Rows("patches", 1_000_000, 64): FEW + MANY,
    Rows("flights", 327_346, 44): FEW + MANY,
    Rows("sentences", 117_659, 384, "float32"): FEW,
    Rows("classification", 500_000, 50): FEW,
    Rows("blobs", 500_000, 50): FEW,
    Rows("normal", 500_000, 40): FEW,
}


def check(rows: Rows, n_components: float) -> bool:
    X, model = data.dense(rows.load()), KCKPCA(n_components, random_state=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.perf_counter()
        Z = model.fit_transform(X)
        seconds = time.perf_counter() - start
    error = true_error(X, Z, 15_000, gamma=model.gamma_)
    asked = n_components if n_components >= 1 else f"{n_components} ({model.n_components_:,})"
    errors = f"{error:.1e}", f"{model.approximation_error_:.1e}"
    messages = ", ".join(warning.category.__name__ for warning in caught)
    print_row(rows, asked, duration(seconds), f"{model.n_landmarks_:,}", *errors, messages)
    return error <= model.tol and not caught


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-k", default="", metavar="REGEX", help='such as "flights.*k = 10$"')
    arguments = data.parse_arguments(parser, argv)

    print_header("rows", "n_components", "time", "landmarks", "error", "estimate", "messages")
    kept = [
        check(rows, count)
        for rows, counts in CASES.items()
        for count in counts
        if re.search(arguments.k, f"{rows}, k = {count}")
    ]
    return int(not all(kept))


if __name__ == "__main__":
    sys.exit(main())
