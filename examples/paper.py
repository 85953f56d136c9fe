"""Reproduces Figures 1 and 2 and Tables 1 and 2 of the KCKPCA paper (Deng et al., 2010).

    python examples/paper.py [--out FOLDER] [--digits optdigits.npz]

The tables are printed, and the figures saved.
"""

import argparse
import timeit
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import eigh
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from kcpca import KCKPCA, plot
from kcpca.pairwise import gram, kernel_diagonal

SPLITS = {"GDKPCA": "random", "EDKPCA": "equal", "KCKPCA": "kernel-kmeans"}
DRAWS = range(5)
PaperKPCA = partial(
    KCKPCA, n_landmarks="all", n_subsets=10, subset_variance=0.95, center=False, tol=None
)


def toy_problems() -> dict[str, tuple[np.ndarray, dict]]:
    rng = np.random.default_rng(0)
    mixture = np.repeat([(-0.5, -0.2), (0, 0.6), (0.5, 0)], 500, axis=0)
    angles = np.linspace(0, 2 * np.pi, 251, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return {
        "mixture": (rng.normal(mixture, np.sqrt(0.01)), {"gamma": 2.5}),
        "ring": (rng.normal(np.vstack([circle / 2, circle]), np.sqrt(0.001)), {"gamma": 7.5}),
    }


def polynomial(degree: int) -> dict:
    return {"kernel": "poly", "gamma": 1, "coef0": 0.5, "degree": degree}


def draw_digits(path: str | None, seed: int) -> list[np.ndarray]:
    """Training and test rows, then their labels."""
    if path is None:
        X, y = load_digits(return_X_y=True)
        return train_test_split(X / 16, y, test_size=0.25, random_state=seed)
    stored = np.load(path)
    X, y = stored["X"] / 16, stored["y"]
    return train_test_split(X, y, train_size=1500, test_size=500, random_state=seed)


def order(X: np.ndarray, **settings) -> float:
    """The block matrix's, on average."""
    models = [PaperKPCA(random_state=seed, **settings).fit(X) for seed in DRAWS]
    return np.mean([model.subset_ranks_.sum() for model in models])


def row(*cells: object) -> None:
    print(*cells, sep=" | ")


def slashed(values: np.ndarray, form: str) -> str:
    return " / ".join(format(value, form) for value in values)


def figure_1(problems: dict, folder: Path) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    counts = range(2, 11)
    row("\nFigure 1", "order at M = 10")
    for ax, (name, (X, kernel)) in zip(axes, problems.items(), strict=True):
        last = []
        for (method, split), style in zip(SPLITS.items(), ("s--", "^:", "o-"), strict=True):
            orders = [order(X, n_subsets=M, partition=split, **kernel) for M in counts]
            ax.plot(counts, orders, style, label=method)
            last.append(orders[-1])
        ax.set(title=name, xlabel="subsets, M", ylabel="order of the block matrix", ylim=0)
        ax.legend()
        row(name, slashed(last, ".0f"))
    figure.savefig(folder / "figure-1.png", dpi=90)


def figure_2(X: np.ndarray, kernel: dict, folder: Path) -> None:
    values, vectors = (part[..., ::-1][..., :4] for part in eigh(gram(X, **kernel)))
    maps = {"exact KPCA": lambda rows: gram(rows, X, **kernel) @ vectors / np.sqrt(values)}
    for method, split in SPLITS.items():
        model = PaperKPCA(4, partition=split, random_state=0, **kernel)
        signs = np.sign((model.fit_transform(X) * vectors).sum(axis=0))
        maps[method] = lambda rows, model=model, signs=signs: model.transform(rows) * signs

    figure, axes = plt.subplots(
        4, 4, figsize=(9, 8.2), sharex=True, sharey=True, layout="constrained"
    )
    levels = np.linspace(-1.1, 1.1, 16) * max(np.abs(each(X)).max() for each in maps.values())
    for line, (method, scores) in zip(axes, maps.items(), strict=True):
        for component, ax in enumerate(line):
            drawn = plot.contours(scores, X, component, levels=levels, colorbar=False, ax=ax)
            drawn.artists_["points"].set(sizes=[2], linewidth=0)
            ax.set(
                aspect="equal", ylabel=f"{method}\ncolumn 2", xticks=[-1, 0, 1], yticks=[-1, 0, 1]
            )
            ax.label_outer()
    for ax in axes[1:].flat:
        ax.set_title("")
    figure.colorbar(drawn.artists_["contours"], ax=axes, label="score", format="%.2f", shrink=0.5)
    figure.savefig(folder / "figure-2.png", dpi=80)


def table_1(problems: dict) -> None:
    def seconds(call) -> float:
        return min(timeit.repeat(call, number=1, repeat=5))

    row("\nTable 1", "decomposing a matrix of that order", "whole fit", "projecting")
    for name, (X, kernel) in problems.items():
        times = np.zeros((3, len(SPLITS)))
        for seed in DRAWS:
            for column, split in enumerate(SPLITS.values()):
                model = PaperKPCA(4, partition=split, random_state=seed, **kernel).fit(X)
                matrix = gram(X[: model.subset_ranks_.sum()], **kernel)
                calls = partial(eigh, matrix), partial(model.fit, X), partial(model.transform, X)
                times[:, column] += [seconds(call) for call in calls]
        row(name, *(slashed(line / line[-1], ".2f") for line in times))


def table_2(digits_path: str | None) -> None:
    row("\nTable 2", "order", "features", "linear SVM error (%)")
    for degree in 2, 3:
        results = np.zeros((3, len(SPLITS)))
        for seed in DRAWS:
            train, test, y_train, y_test = draw_digits(digits_path, seed)
            for column, split in enumerate(SPLITS.values()):
                model = PaperKPCA(600, partition=split, random_state=seed, **polynomial(degree))
                # Features are chosen by the same rule: 95 % of the block matrix's eigenvalues.
                shares = np.cumsum(model.fit(train).eigenvalues_) / model.eigenvalues_.sum()
                count = np.searchsorted(shares, 0.95) + 1
                scale = np.sqrt(kernel_diagonal(train, **polynomial(degree)).mean()) / 10
                Z_train, Z_test = (model.transform(X)[:, :count] / scale for X in (train, test))
                accuracy = SVC(kernel="linear").fit(Z_train, y_train).score(Z_test, y_test)
                results[:, column] += model.subset_ranks_.sum(), count, 100 * (1 - accuracy)
        orders, counts, errors = results / len(DRAWS)
        row(
            f"degree {degree}",
            slashed(orders, ".0f"),
            slashed(counts, ".0f"),
            slashed(errors, ".1f"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("paper-figures"))
    parser.add_argument("--digits", help='all of optdigits, as "X" and "y"; else load_digits')
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    print("Each cell:", " / ".join(SPLITS))
    problems = toy_problems()
    figure_1(problems, arguments.out)
    figure_2(*problems["ring"], arguments.out)
    table_1(problems | {"digits": (draw_digits(arguments.digits, 0)[0], polynomial(3))})
    table_2(arguments.digits)


if __name__ == "__main__":
    main()
