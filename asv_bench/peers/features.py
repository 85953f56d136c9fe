"""Draws a linear classifier's accuracy against the seconds that its features take to make."""

import argparse
import warnings
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from benchmarks import data
from sklearn import kernel_approximation
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split

from kcpca import KCKPCA, Nystroem
from kcpca.pairwise import estimate_gamma
from peers.harness import turn
from peers.tables import duration, print_header, print_row

COUNTS = (25, 50, 100, 200, 400, 800)
N_SEEDS = 3
MAKERS = {
    "scikit-learn's Nystroem": (kernel_approximation.Nystroem, COUNTS),
    "Nystroem": (Nystroem, COUNTS),
    'Nystroem, "k-means"': (partial(Nystroem, landmarks="k-means"), COUNTS),
    "KCKPCA": (KCKPCA, (6, 12, 25, 50)),
}


def trial(model: Any, *split: np.ndarray) -> tuple[float, float]:
    train, test, y_train, y_test = split
    seconds, (known, new) = turn(lambda: (model.fit_transform(train), model.transform(test)))
    return seconds, RidgeClassifier(alpha=0.01).fit(known, y_train).score(new, y_test)


def main() -> None:
    parser = argparse.ArgumentParser("python -m peers.features", description=__doc__)
    parser.add_argument("path", help="of the picture")
    parser.add_argument("--rows", default="usps", metavar="SET", help="a labelled set (usps)")
    arguments = data.parse_arguments(parser, None)
    warnings.simplefilter("ignore")
    split = train_test_split(*data.Rows(arguments.rows).labelled(), random_state=0)
    gamma, (_, ax) = estimate_gamma(split[0]), plt.subplots(figsize=(6.4, 4), layout="constrained")

    print_header("features", "count", "time", "accuracy")
    for (name, (make, counts)), marker in zip(MAKERS.items(), "xos^", strict=True):
        points = []
        for count in counts:
            models = (make(n_components=count, gamma=gamma, random_state=s) for s in range(N_SEEDS))
            times, scores = zip(*(trial(model, *split) for model in models), strict=True)
            points.append((min(times), np.mean(scores)))
            print_row(name, count, duration(min(times)), f"{np.mean(scores):.3f}")
        ax.semilogx(*np.transpose(points), marker=marker, label=name)
    ax.set(xlabel="seconds to make the features", ylabel="accuracy on other rows")
    ax.set_title(f"{arguments.rows}: each mark has twice the features of the one before")
    ax.legend(loc="lower right")
    plt.savefig(arguments.path, dpi=110)


if __name__ == "__main__":
    main()
