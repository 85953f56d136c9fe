"""scikit-learn's own tests, from the installed package, with our classes swapped in."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn.cluster
import sklearn.kernel_approximation
import sklearn.manifold
import sklearn.neighbors
from reference import normal
from swap import MODULES

import kcpca

SUPPORT = Path(__file__).parents[1] / "support"


@pytest.mark.parametrize("module", MODULES)
def test_scikit_learns_tests_pass(module, tmp_path):
    paths = [str(SUPPORT), *filter(None, [os.environ.get("PYTHONPATH")])]
    run = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "swap",
            "-p",
            "no:cacheprovider",
            "--pyargs",
            module,
        ],
        cwd=tmp_path,  # away from our own settings
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "SKLEARN_RUN_FLOAT32_TESTS": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > (3 if "neighbors" in module else 10)


@pytest.mark.filterwarnings("ignore:.*not fully connected")
@pytest.mark.parametrize(
    "name",
    [
        "cluster.SpectralClustering",
        "cluster.spectral_clustering",
        "kernel_approximation.Nystroem",
        "manifold.SpectralEmbedding",
        "manifold.spectral_embedding",
        "manifold.Isomap",
        "manifold.LocallyLinearEmbedding",
        "manifold.locally_linear_embedding",
        "neighbors.KNeighborsTransformer",
    ],
)
def test_a_drop_in_has_scikit_learns_parameters_and_attributes(name):
    package, name = name.split(".")
    ours, theirs = (getattr(getattr(library, package), name) for library in (kcpca, sklearn))
    mine = [p.replace(annotation=p.empty) for p in inspect.signature(ours).parameters.values()]
    original = list(inspect.signature(theirs).parameters.values())
    assert mine[: len(original)] == original
    if inspect.isclass(ours):
        X = normal(101, 3) * [3, 2, 1]
        model = ours().fit(X)
        assert all(hasattr(model, a) for a in vars(theirs().fit(X)) if a.endswith("_"))
