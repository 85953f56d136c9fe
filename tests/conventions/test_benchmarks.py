"""Runs each asv benchmark and each group of races once, on few rows, so that none rots."""

import inspect
import itertools
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from threadpoolctl import threadpool_limits

from kcpca._engine import costs

FOLDER = Path(__file__).parents[2] / "asv_bench"
sys.path.append(str(FOLDER))

from benchmarks import data  # noqa: E402
from peers import __main__ as command  # noqa: E402
from peers import harness, judges, summary  # noqa: E402
from peers.harness import Contest, Effort, Peer, Race  # noqa: E402
from peers.races import GROUPS  # noqa: E402
from quality import tuning  # noqa: E402

CLASSES = [
    suite
    for path in sorted(FOLDER.glob("benchmarks/[a-z]*.py"))
    for _, suite in inspect.getmembers(import_module(f"benchmarks.{path.stem}"), inspect.isclass)
    if suite.__module__ == f"benchmarks.{path.stem}" and suite is not data.Rows
]


def stand_in(name):
    """For a public set, so that nothing is fetched."""
    return scipy.sparse.csr_array(data.sheet(300, 24, is_sparse=True)), None


def exact_neighbours(X, n_neighbors, n_spare=0):
    """For pynndescent, which takes half a minute to compile."""
    return np.argsort(np.square(X[:, None] - X).sum(axis=2), axis=1)[:, : n_neighbors + 1]


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path):
    monkeypatch.setattr(data, "MOST_ROWS", 300)
    monkeypatch.setattr(data, "whole", stand_in)
    monkeypatch.setattr(harness, "REST", 0)
    monkeypatch.setattr(harness, "SHORTEST_TURN", 0)
    monkeypatch.setattr("benchmarks.common.WORKERS_ARE_PROCESSES", False)
    monkeypatch.chdir(tmp_path)
    with threadpool_limits(1):  # on so few rows, threads only wait for each other
        yield


@pytest.mark.parametrize("suite", CLASSES, ids=lambda suite: f"{suite.__module__}.{suite.__name__}")
def test_an_asv_benchmark_runs(suite):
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


@pytest.mark.filterwarnings("ignore")  # the peers give many, and the answers are checked
@pytest.mark.parametrize("group", GROUPS)
def test_the_first_race_of_a_group_agrees_with_its_peer(group, monkeypatch):
    monkeypatch.setattr("peers.expert.neighbours", exact_neighbours)
    monkeypatch.setattr(harness, "find_spec", lambda name: name == "pynndescent" or find_spec(name))
    try:
        result = harness.run(GROUPS[group][0], turns=1)
    except harness.NoPeerError as error:
        pytest.skip(str(error))
    assert result.agrees, result.remark


@pytest.mark.filterwarnings("ignore")
def test_the_summary_draws_a_job(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(sys, "argv", ["summary", str(tmp_path), "kernels"])
    summary.main()
    assert capsys.readouterr().out.count("x; scikit-learn") == len(summary.JOBS["kernels"])
    assert (tmp_path / "speed-kernels.png").exists()


def test_a_wrong_answer_fails_the_command(monkeypatch, capsys):
    contest = Contest(lambda: 1.0, [Peer("other", lambda: 2.0)], judges.close())
    monkeypatch.setitem(GROUPS, "wrong", [Race("one", lambda _: contest, "no rows", {}, None)])
    monkeypatch.setattr(command, "cap_memory", lambda _: None)
    assert command.main(["wrong"]) == 1
    assert "ANSWERS DISAGREE" in capsys.readouterr().out


@pytest.mark.parametrize("guess", [0, 300, 5000])
@pytest.mark.parametrize("needed", [1, 137, 999, 2000])
def test_the_search_finds_the_least_effort_to_within_a_tenth(needed, guess):
    found = harness.least_effort(lambda count: count >= needed, Effort("size", 10, 1000, guess))
    assert np.clip(needed, 10, 1000) <= found <= np.clip(1.1 * needed, 10, 1000)


def test_tuning_covers_every_choice():
    assert set(tuning.CHOICES) == {name for name in vars(costs) if name.startswith("prefers_")}
    assert tuning.measure("prefers_lanczos", tuning.CHOICES["prefers_lanczos"].grid[0], 1).agrees
