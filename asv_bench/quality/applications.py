"""Fault detection on the Tennessee Eastman plant, and denoising of the USPS digits.

    python -m quality.applications

The sets are tennessee_eastman, whose faults each start at row 160 of their run, and usps, whose
first 7,291 rows are for training.
"""

import argparse
from functools import partial

import numpy as np
from benchmarks import data
from peers.harness import best_times
from peers.tables import print_header, print_row
from sklearn import decomposition

from kcpca import KCKPCA, KernelPCA, KernelPCAMonitor


def missed(values: np.ndarray) -> np.ndarray:
    """For each fault, with the limit at the tenth highest value of the normal run."""
    return (values[1:, 160:] <= np.sort(values[0])[-10]).mean(axis=1)


def monitoring() -> None:
    train, rest = np.split(data.Rows("tennessee_eastman").load(), [500])
    runs = rest.reshape(22, 960, 52)
    monitor = KernelPCAMonitor(random_state=0).fit(train)
    t2, spe = np.swapaxes([monitor.statistics(run) for run in runs], 0, 1)
    scores = -np.array([monitor.score_samples(run) for run in runs])
    standard = [(rows - monitor.mean_) / monitor.scale_ for rows in (train, *runs)]
    pca = decomposition.PCA(11).fit(standard[0])
    residuals = [((X - pca.inverse_transform(pca.transform(X))) ** 2).sum(1) for X in standard[1:]]

    table = np.column_stack([missed(np.array(each)) for each in (t2, spe, scores, residuals)])
    table = np.column_stack([table, (scores[1:, 160:] <= 1).mean(axis=1)])
    print_header("fault", "T²", "SPE", "both", "linear PCA's residual", "both, at its own limits")
    for fault, cells in [*enumerate(table, 1), ("mean", table.mean(axis=0))]:
        print_row(fault, *(f"{cell:.3f}" for cell in cells))
    print(f"\nalarms on the normal run: {100 * (scores[0] > 1).mean():.1f} %")

    rng, spread, rates = np.random.default_rng(0), np.cov(train.T), []
    for seed in range(40):
        rows = rng.multivariate_normal(train.mean(axis=0), spread, 20_500)
        fitted = KernelPCAMonitor(random_state=seed).fit(rows[:500])
        rates.append(100 * (fitted.predict(rows[500:]) == -1).mean())
    print("on fresh Gaussian rows, in 40 fits (%):", *np.sort(rates).round(2))

    for size in 3, 5, 10:
        biased = runs[0] + size * np.diag(monitor.scale_)[:, None]
        shares = np.array([monitor.contributions(rows) for rows in biased])
        by_row = (np.arange(52) == shares.argmax(axis=2).T).mean()
        by_run = (shares.mean(axis=1).argmax(axis=1) == np.arange(52)).sum()
        print(f"a bias of {size} deviations: {by_run} sensors found; by row, {100 * by_row:.1f} %")

    settings = {"kernel": "rbf", "gamma": monitor.estimator_.gamma_}
    peer = decomposition.KernelPCA(monitor.estimator_.n_components_, **settings).fit(standard[0])
    calls = partial(monitor.predict, runs[0, :1]), partial(peer.transform, standard[1][:1])
    print("one row: {:.0f} µs against {:.0f}".format(*1e6 * np.array(best_times(*calls))))
    million = rng.multivariate_normal(train.mean(axis=0), spread, 1_000_000)
    times = best_times(partial(monitor.fit, million), partial(monitor.predict, million), turns=2)
    print("a million rows: {:.1f} s to fit, {:.2f} s to predict".format(*times))


def narrow_monitoring() -> None:
    """Four factors mixed into 30 sensors, with noise of 0.2: the mean of 20 fits to 500 rows."""
    for rate in 0.01, 0.001:
        shares = []
        for seed in range(20):
            rng = np.random.default_rng(seed)
            rows = rng.normal(size=(10_500, 4)) @ rng.normal(size=(4, 30))
            rows += 0.2 * rng.normal(size=rows.shape)
            model = KCKPCA(0.99, gamma_scale=1, random_state=seed)
            monitor = KernelPCAMonitor(model, false_alarm_rate=rate).fit(rows[:500])
            bias = monitor.scale_ * (np.arange(30) == seed)
            trials = rows[500:], *(rows[500:1500] + size * bias for size in (3, 5, 10))
            shares.append([100 * (monitor.predict(trial) == -1).mean() for trial in trials])
        print(
            f"narrow, at {rate}: alarms on fresh rows, and with a bias of 3, 5, 10 deviations (%):",
            *np.mean(shares, axis=0).round(2),
        )


def fixed_points(model: KernelPCA, noisy: np.ndarray) -> np.ndarray:
    """Mika's iteration, a row at a time, with the quickest distances and our stopping rule."""
    X, results = model.X_fit_, []
    squares, least = (X**2).sum(axis=1), 1e-10 * X.var(axis=0).sum()
    directions = model.eigenvectors_ / np.sqrt(model.eigenvalues_)
    for row, weights in zip(noisy, model.transform(noisy) @ directions.T + 1 / len(X), strict=True):
        for _ in range(300):
            pulls = weights * np.exp(model.gamma_ * (2 * (X @ row) - squares - row @ row))
            row, earlier = pulls @ X / pulls.sum(), row
            if ((row - earlier) ** 2).sum() <= least:
                break
        results.append(row)
    return np.array(results)


def denoising() -> None:
    X, rng = data.Rows("usps").load(), np.random.default_rng(0)
    X = 2 * (X - X.min()) / np.ptp(X) - 1  # copies of the set differ in scale
    train, test = X[rng.choice(7291, 3000, replace=False)], X[7291:][:500]
    noisy = test + 0.5 * rng.standard_normal(test.shape)
    model = KernelPCA(256, kernel="rbf", gamma="variance", gamma_scale=0.5).fit(train)
    poly = KernelPCA(128, kernel="poly", gamma="variance").fit(train)
    versions = {"noisy": noisy, "linear, 64": KernelPCA(64).fit(train).denoise(noisy)}
    versions |= {"poly, 128": poly.denoise(noisy), "rbf, 256": model.denoise(noisy)}
    for name, rows in (versions | {"the same in NumPy": fixed_points(model, noisy)}).items():
        print(f"{name}: mean squared error {((rows - test) ** 2).mean():.4f}")
    times = best_times(partial(model.denoise, noisy), partial(fixed_points, model, noisy))
    print("denoise: {:.3f} s against {:.2f}".format(*times))


if __name__ == "__main__":
    data.parse_arguments(argparse.ArgumentParser(description=__doc__.splitlines()[0]), None)
    monitoring()
    narrow_monitoring()
    denoising()
