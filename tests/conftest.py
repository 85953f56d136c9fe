from importlib import import_module

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import settings
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


plt.switch_backend("agg")


@pytest.fixture(scope="session", autouse=True)
def no_spinning_blas(request):
    """Beside another worker, its idle threads would take more time than they save."""
    with threadpool_limits(1 if hasattr(request.config, "workerinput") else None, "blas"):
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def digits():
    rows = load_digits().data / 16
    rows.flags.writeable = False
    return rows


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def landmarks_for_few_rows(monkeypatch):
    """Lets a few thousand rows take KCKPCA's way for many."""
    costs = import_module("kcpca._engine.costs")
    monkeypatch.setattr(costs, "small_steps_cost", lambda *_: 0)
    monkeypatch.setattr(costs, "prefers_exact_solver", lambda exact, other: 1.5 * exact < other)


@pytest.fixture(params=["stored", "krylov"])
def solver(request, monkeypatch):
    """Lets a few hundred rows take the exact solver's way for many."""
    if request.param == "krylov":
        monkeypatch.setattr(import_module("kcpca._engine.costs"), "DENSE_ROWS", 0)
