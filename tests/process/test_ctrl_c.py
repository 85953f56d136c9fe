"""Ctrl-C is answered while most of the work is still to do. The work is counted, not timed."""

import os
import signal
import threading
import time
import traceback

import numpy as np
import pytest
import scipy.sparse
from reference import normal, words
from threadpoolctl import threadpool_info

import kcpca
from kcpca import KCKPCA, KernelKMeans, KernelPCA
from kcpca._eigen.recurrence import LANES, CompiledGraph
from kcpca._engine import Progress
from kcpca.pairwise import kernel_matmul, kneighbors

PATIENCE = 60  # seconds, which only a failing test waits out


@pytest.fixture(scope="module")
def rows():
    return normal(400_000, 16)


@pytest.fixture(autouse=True)
def ctrl_c_raises_and_leaves_the_pools_alone():
    pools, previous = threadpool_info(), signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
    assert threadpool_info() == pools


def press_ctrl_c():
    if os.name == "nt":  # where os.kill would end the process
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)


def interrupt(job, *arguments):
    """Runs a job that Ctrl-C ends. Returns the threads that it left running."""
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        job(*arguments)
    return set(threading.enumerate()) - before


def wait_for(threads):
    for thread in threads:
        for _ in range(200):  # Ctrl-C may have come while it was being started
            if not thread.is_alive() and thread in threading.enumerate():
                time.sleep(0.01)
        if thread.is_alive():
            thread.join(PATIENCE)
        assert not thread.is_alive()


def share_done(monkeypatch, job, stage, total=None):
    """Of a stage's work, if Ctrl-C comes at its first report. Work in the background counts too."""
    reports, first, watched = [], threading.Lock(), []
    start, advance = Progress.start, Progress.advance

    def spy_on_start(progress, name, n_values):
        nonlocal total
        start(progress, name, n_values)
        if name == stage and total is None:
            total = n_values
            watched.append(progress)

    def spy_on_advance(progress, n_values):
        if stage is None or progress in watched:
            reports.append(n_values)
            if first.acquire(blocking=False):
                press_ctrl_c()
        advance(progress, n_values)

    monkeypatch.setattr(Progress, "start", spy_on_start)
    monkeypatch.setattr(Progress, "advance", spy_on_advance)
    wait_for(interrupt(job))
    return sum(reports) / total


def test_a_product_stops_early(rows, monkeypatch):
    def job():
        kernel_matmul(rows, None, np.ones(len(rows)))

    assert share_done(monkeypatch, job, None, total=len(rows) ** 2) < 0.25


# Each thread does a share between two reports, so the jobs have two at the most.
TWO = {"n_jobs": 2}
JOBS = {
    "k-means": ("step 1", lambda X: KernelKMeans(n_landmarks="all", **TWO).fit(X[:100_000])),
    "landmarks": ("power step", lambda X: KCKPCA(n_landmarks=1000, **TWO).fit(X)),
    "exact": ("exact pass 1", lambda X: KernelPCA(5, kernel="rbf", **TWO).fit(X[:50_000])),
    "tiles": ("neighbours", lambda X: kneighbors(X[:100_000], n_neighbors=5, **TWO)),
    "cells": ("neighbours", lambda X: kneighbors(X[:100_000], n_neighbors=5, recall=0.9, **TWO)),
    "sparse": (
        "exact pass 1",
        lambda _: KernelPCA(5, kernel="rbf", **TWO).fit(words(50_000, 9000, 6)),
    ),
    "tree": ("neighbours", lambda X: kneighbors(X[:, :3], n_neighbors=9, **TWO)),
    "affinity": ("degrees", lambda X: kcpca.SpectralClustering(gamma=0.1, **TWO).fit(X[:100_000])),
    "factor": (
        "factoring",
        lambda X: kcpca.LocallyLinearEmbedding(n_neighbors=12, **TWO).fit(X[:5000, :2]),
    ),
    "paths": (
        "shortest paths",
        lambda X: kcpca.Isomap(n_neighbors=18, n_landmarks=2500, **TWO).fit(X[:20_000, :2]),
    ),
    "paths on a thread": (
        "shortest paths",
        lambda X: kcpca.Isomap(n_neighbors=25, n_landmarks=2000, **TWO).fit(X[:22_000, :2]),
    ),
    "ccipca": ("updating", lambda X: kcpca.CCIPCA(64).fit(X.reshape(-1, 64))),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_long_stage_stops_early(name, rows, monkeypatch):
    stage, job = JOBS[name]
    assert share_done(monkeypatch, lambda: job(rows), stage) < 0.25


def test_the_answer_does_not_wait_for_lapack(rows, monkeypatch):
    events, answered, eigh = [], threading.Event(), np.linalg.eigh

    def long_eigh(matrix):
        if len(matrix) < 2000:
            return eigh(matrix)
        events.append(threading.current_thread() is threading.main_thread())
        press_ctrl_c()
        events.append(answered.wait(PATIENCE))

    monkeypatch.setattr(np.linalg, "eigh", long_eigh)
    left = interrupt(KernelPCA(kernel="rbf").fit, rows[:2000])
    answered.set()
    wait_for(left)
    on_the_main_thread, was_answered_first = events
    assert not on_the_main_thread
    assert was_answered_first


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs a timer of processor time.")
def test_a_filter_stops_inside_its_loop():
    """It reports no progress. An answer that came after the loop would not have its frame."""
    graph = CompiledGraph(scipy.sparse.eye_array(20_000, format="csr"))
    block, factors = np.ones((20_000, LANES)), np.tile([1.0, 0, 0], (100_000, 1))
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        with pytest.raises(KeyboardInterrupt) as caught:
            graph.recur(block, factors, 1)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert traceback.extract_tb(caught.tb)[-1].filename.endswith("recurrence.pyx")
