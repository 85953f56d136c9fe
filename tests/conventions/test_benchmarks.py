"""Runs each asv benchmark once, on few rows, so that none rots."""

import inspect
import itertools
import os
import sys
from importlib import import_module
from pathlib import Path
from unittest import mock

import pytest

FOLDER = Path(__file__).parents[1] / "asv_bench"
sys.path.append(str(FOLDER))
CLASSES = [
    suite
    for path in sorted(FOLDER.glob("benchmarks/[a-z]*.py"))
    for _, suite in inspect.getmembers(import_module(f"benchmarks.{path.stem}"), inspect.isclass)
    if suite.__module__ == f"benchmarks.{path.stem}"
]


@pytest.mark.parametrize("suite", CLASSES, ids=lambda suite: f"{suite.__module__}.{suite.__name__}")
@mock.patch.dict(os.environ)  # a cluster leaves OMP_NUM_THREADS=1 there
def test_it_runs(suite, monkeypatch, tmp_path):
    monkeypatch.setattr("benchmarks.common.MOST_ROWS", 400)
    monkeypatch.chdir(tmp_path)
    names = [name for name in dir(suite) if name.startswith(("time_", "peakmem_", "track_"))]
    assert names
    getattr(suite(), "setup_cache", list)()
    for values in itertools.product(*getattr(suite, "params", ())):
        benchmark = suite()
        benchmark.setup(*values)
        try:
            for name in names:
                result = getattr(benchmark, name)(*values)
                assert result >= 0 if name.startswith("track_") else result is None
        finally:
            getattr(benchmark, "teardown", list)()
