"""scikit-learn's own tests, from the installed package, with our classes swapped in."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from swap import MODULES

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
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 10
