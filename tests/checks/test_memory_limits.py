"""Limits on memory that are lower than the machine's. The cgroups here are mock files."""

import sys
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import centred, dense_gram, eigenvalues, normal

from kcpca import KernelPCA
from kcpca._checks import memory
from kcpca.pairwise import gram

NO_LIMIT = 2**63 - 4096  # as version 1 puts it


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def make(membership, limits):
        for name, text in {"cgroup": membership, **limits}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        memory._resident_limit.cache_clear()

    monkeypatch.setattr(memory, "PROCESS", tmp_path)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    yield make
    memory._resident_limit.cache_clear()


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": 2 * 10**8}),
        ("0::/job/step:1", {"job/memory.max": 2 * 10**8, "job/step:1/memory.max": "max"}),
        ("4:memory:/docker/unseen\n0::/", {"memory/memory.limit_in_bytes": 2 * 10**8}),
        (
            "5:cpu:/other\n4:memory:/job",
            {
                "memory/memory.limit_in_bytes": NO_LIMIT,
                "memory/job/memory.limit_in_bytes": 2 * 10**8,
                "memory/other/memory.limit_in_bytes": 1,
            },
        ),
    ],
)
def test_a_request_above_a_cgroups_limit(cgroups, membership, limits):
    cgroups(membership, limits)
    with pytest.raises(MemoryError, match=r"needs 0.3 GB, and this process may use 0.2 GB"):
        gram(np.ones((6000, 1)))


def test_the_solver_is_chosen_by_the_limit(cgroups, monkeypatch):
    eigen = import_module("kcpca._eigen")
    X, calls, stored = normal(200, 6), [], eigen.leading_eigenpairs
    monkeypatch.setattr("kcpca._engine.costs.DENSE_ROWS", 0)
    monkeypatch.setattr(eigen, "leading_eigenpairs", lambda *a: calls.append(1) or stored(*a))
    for limit, is_stored in ("max", True), (10**5, False):
        cgroups("0::/", {"memory.max": limit})
        calls.clear()
        values = KernelPCA(15, kernel="rbf").fit(X).eigenvalues_
        assert_allclose(values, eigenvalues(centred(dense_gram(X, X)), 15), rtol=1e-6)
        assert bool(calls) == is_stored


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize(("name", "field"), [("RLIMIT_AS", "VmSize:"), ("RLIMIT_DATA", "VmData:")])
def test_a_request_above_what_a_ulimit_leaves(name, field):
    import resource

    with open("/proc/self/status") as status:
        in_use = 1024 * int(status.read().partition(field)[2].split()[0])
    kind = getattr(resource, name)
    earlier = resource.getrlimit(kind)
    resource.setrlimit(kind, (in_use + 10**9, earlier[1]))
    try:
        with pytest.raises(MemoryError, match=r"needs 1.2 GB, and this process may use 1.0 GB"):
            gram(np.ones((12_000, 1)))
    finally:
        resource.setrlimit(kind, earlier)
