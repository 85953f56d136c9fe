"""Awkward rows whose exact kernel PCA is cheap, because few of them are distinct.

    python tests/support/awkward.py [--cases 2000] [--first 0]

checks KCKPCA's promises on that many, prints a table, and fails if one was broken without a word.
"""

import argparse
import sys
import time
import warnings
from collections import Counter, defaultdict
from functools import lru_cache
from typing import NamedTuple

import dask.array as da
import numpy as np
import scipy.sparse
from reference import dense_gram
from routes import routes_taken
from scipy.linalg import eigh

from kcpca import KCKPCA

KINDS = ("zero-inflated", "rare groups", "outliers", "plateau", "heavy tails", "extreme weights")
FEEDS = ("array", "array", "all landmarks", "dask", "stream", "fit and stream")
MOST_COMPONENTS = 40
CASES_PER_DATA_SET = len(FEEDS)


class Data(NamedTuple):
    distinct: np.ndarray
    index: np.ndarray  # of each row's values among them
    weights: np.ndarray | None  # of each distinct row
    kernel: dict
    totals: np.ndarray  # the weight of all the copies of each
    centred: np.ndarray  # their kernel matrix
    eigenvalues: np.ndarray

    @classmethod
    def of(cls, distinct, index, weights=None, kernel="rbf", gamma_scale=1):
        totals = np.bincount(index, minlength=len(distinct)) * (1 if weights is None else weights)
        shares, values = totals / totals.sum(), distinct.astype(float)
        spread = shares @ np.abs(values - shares @ values) ** (1 if kernel == "laplacian" else 2)
        settings = {"kernel": kernel, "gamma": gamma_scale / spread.sum()}
        K = dense_gram(values, values, **settings)
        K -= shares @ K
        K -= (K @ shares)[:, None]
        roots, order = np.sqrt(totals), len(K)
        eigenvalues = eigh(K * roots * roots[:, None], eigvals_only=True)[::-1]
        eigenvalues = np.pad(eigenvalues, (0, max(0, MOST_COMPONENTS - order)))
        return cls(distinct, index, weights, settings, totals, K, eigenvalues)


class Outcome(NamedTuple):
    route: str
    error: float  # over what was promised, as is the next
    eigenvalue_error: float
    message: str  # of a warning or a refusal

    @property
    def is_kept(self):
        return max(self.error, self.eigenvalue_error) <= 1


def between(rng, low, high):
    """Evenly in the logarithm."""
    return round(float(np.exp(rng.uniform(np.log(low), np.log(high)))))


def common_rows(kind, n_rows, n_columns, rng):
    """Distinct rows and their counts."""
    if kind == "zero-inflated":
        return np.zeros((1, n_columns)), np.array([n_rows])
    if kind == "plateau":  # groups of nearly one size, which a narrow kernel sees as orthogonal
        count = between(rng, 10, 400)
        sizes = n_rows / count * (1 + rng.choice([0, 0.03, 0.2]) * rng.uniform(-1, 1, count))
        sizes[: rng.integers(3)] *= rng.uniform(1.05, 1.6)
        return rng.normal(size=(count, n_columns)), np.ceil(sizes).astype(int)
    count = between(rng, 2, rng.choice([10, 10, 600]))
    if kind == "heavy tails":  # and the farther, the rarer
        rows = rng.standard_t(rng.uniform(1, 3), (2 * count, min(n_columns, 6)))
        odds = (1 + (rows**2).sum(axis=1)) ** -1.5
    else:
        rows = rng.normal(size=(count, rng.integers(1, min(n_columns, 5) + 1)))
        odds = rng.lognormal(0, rng.uniform(0, 2), count)
    padded = np.pad(rows, ((0, 0), (0, n_columns - rows.shape[1])))
    return padded, 1 + rng.multinomial(n_rows, odds / odds.sum())


def rare_rows(kind, n_columns, rng):
    """Groups of 2 to 100, equal or only alike, among scattered rows."""
    n_scattered = between(rng, 400, 1600) if kind in KINDS[:3:2] else between(rng, 5, 800)
    rows, counts = [rng.normal(size=(n_scattered, n_columns))], [np.ones(n_scattered, int)]
    usual = between(rng, 2, 100)
    for _ in range(between(rng, 10, 150) if kind == "rare groups" else rng.integers(5)):
        size = round(np.clip(usual * rng.lognormal(0, 0.3), 2, 100))
        n_distinct = rng.choice([1, 1, 2, min(size, 8)])
        spread = rng.choice([0.003, 0.03, 0.2]) * rng.normal(size=(n_distinct, n_columns))
        rows.append(rng.normal(size=n_columns) + spread)
        counts.append(np.diff(np.linspace(0, size, n_distinct + 1).astype(int)))
    return np.vstack(rows), np.concatenate(counts)


@lru_cache(1)
def data_set(seed):
    rng, kind = np.random.default_rng([0, seed]), KINDS[seed % len(KINDS)]
    n_rows = between(rng, *([(5000, 40_000), (5000, 1_000_000)][rng.random() < 0.5]))
    n_columns = between(rng, 4, 60)
    common, counts = common_rows(kind, n_rows, n_columns, rng)
    rare, rare_counts = rare_rows(kind, n_columns, rng)
    distinct = np.vstack([common, rare * rng.choice([1, 5, 30], p=[0.2, 0.4, 0.4])])
    index = np.repeat(np.arange(len(distinct)), np.append(counts, rare_counts))
    weights = None
    if kind == "extreme weights":
        weights = rng.lognormal(0, rng.uniform(1, 5), len(distinct)) * 10.0 ** rng.integers(-9, 9)
        weights[rng.integers(len(distinct), size=3)] *= 10.0 ** rng.integers(-6, 7, size=3)
    return Data.of(
        distinct.astype(rng.choice(["float64", "float32"], p=[0.7, 0.3])),
        rng.permutation(index) if rng.random() < 0.7 else index[:: rng.choice([1, -1])],
        weights,
        rng.choice(["rbf", "laplacian", "poly"], p=[0.75, 0.1, 0.15]).item(),
        rng.choice([3, 30, 100] if kind == "plateau" else [0.3, 1, 1, 3]).item(),
    )


def fit(model, data, feed, has_copies):
    X = data.distinct[data.index]
    if not has_copies:  # one more column tells the rows apart, though no kernel can see it
        X = np.column_stack([X, np.arange(len(X), dtype=X.dtype) * 1e-15])
    weights = None if data.weights is None else data.weights[data.index]
    if feed == "dask":
        return model.fit(da.from_array(X, (1 + len(X) // 5, -1), name=False), None, weights)
    if "stream" not in feed:
        return model.fit(scipy.sparse.csr_array(X) if feed == "sparse" else X, None, weights)
    for batch in np.array_split(np.arange(len(X)), 4):
        add = model.fit if feed == "fit and stream" and not batch[0] else model.partial_fit
        add(X[batch], None, None if weights is None else weights[batch])
    return model


def outcome(data, feed, has_copies=False, **settings):
    """A stream is promised twice what a fit is."""
    n_landmarks = "all" if feed == "all landmarks" else "auto"
    model = KCKPCA(n_landmarks=n_landmarks, **data.kernel, **settings)
    with warnings.catch_warnings(record=True) as caught, routes_taken() as routes:
        warnings.simplefilter("always")
        try:
            fit(model, data, feed, has_copies)
            Z = model.transform(np.pad(data.distinct, ((0, 0), (0, 1 - has_copies)))).astype(float)
        except ValueError as error:
            if "too many to solve exactly" not in str(error):
                raise
            return Outcome(feed, np.inf, np.inf, str(error))
    Z, totals = Z[:, Z.any(axis=0)], data.totals[:, None]
    squares = (totals * Z**2).sum(axis=0)
    residuals = data.centred @ (totals * Z) / squares - Z
    error = np.sqrt((totals * residuals**2).sum() / squares.sum())
    exact = data.eigenvalues[: len(model.eigenvalues_)]
    is_seen = exact > exact[0] * (1e-6 if data.distinct.dtype == np.float32 else 1e-10)
    off = np.abs(model.eigenvalues_[is_seen] / exact[is_seen] - 1).max()

    tol, route = model.tol * (1 + ("stream" in feed)), feed
    if feed in ("array", "sparse", "all landmarks"):
        route = routes[-1]
        route += ", on fewer rows" * (route == "exact" and model.n_landmarks_ < len(data.index))
    return Outcome(route, error / tol, off / (5 * tol), " ".join(str(w.message) for w in caught))


def case(number):
    data, rng = data_set(number // CASES_PER_DATA_SET), np.random.default_rng([1, number])
    feed = FEEDS[number % len(FEEDS)]
    if feed == "all landmarks" and len(data.index) > 12_000:  # it takes time in N^2
        feed = "sparse" if len(data.index) < 30_000 else "array"
    # The hardest cut comes after the common rows' components, among those of the rare ones.
    count = np.count_nonzero(data.eigenvalues > 110 * np.median(data.totals)) + rng.integers(1, 5)
    if count > MOST_COMPONENTS or rng.random() < 0.3:
        count = rng.choice([1, 2, 3, 5, 10, 20])
    # An exact solve would take minutes for that many rows, if all were distinct.
    n_rows = len(data.index)
    may_be_slow = n_rows > 30_000 and (n_rows < 260_000 or "stream" in feed)
    return outcome(
        data,
        feed,
        has_copies=may_be_slow or rng.random() < 0.2,
        n_components=int(count),
        tol=rng.choice([1e-2, 1e-3, 3e-2], p=[0.8, 0.1, 0.1]).item(),
        random_state=number,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()

    counts, worst = defaultdict(Counter), defaultdict(lambda: np.zeros(2))
    for number in range(arguments.first, arguments.first + arguments.cases):
        start, result = time.perf_counter(), case(number)
        verdict = "warned" if result.message else "kept" if result.is_kept else "missed"
        counts[result.route]["refused" if np.isinf(result.error) else verdict] += 1
        if not result.message:
            worst[result.route] = np.maximum(worst[result.route], result[1:3])
        print(number, verdict, f"{time.perf_counter() - start:.1f} s", *result, file=sys.stderr)

    verdicts = "kept", "warned", "refused", "missed"
    print("| route |", " | ".join(verdicts), "| error / promise | eigenvalue error / promise |")
    print("|---" * 7 + "|")
    for route, count in sorted(counts.items()):
        cells = [route, *(count[verdict] for verdict in verdicts), *worst[route].round(2)]
        print("|", " | ".join(map(str, cells)), "|")
    sys.exit(any(count["missed"] for count in counts.values()))


if __name__ == "__main__":
    main()
