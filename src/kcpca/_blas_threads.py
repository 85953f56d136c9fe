"""Keeps BLAS on one thread: after a threaded call its workers spin, and starve the engine."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  (loads its own BLAS, for the controller to find)
from threadpoolctl import ThreadpoolController

from kcpca._openmp import allowed_threads

LONG_WORK = 1e8  # multiply-adds, below which more threads gain less than their spinning costs


class _Guard:
    """The limit is process-wide, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []  # their threads
        self._controller: Any = None
        self._limit: Any = None
        os.register_at_fork(after_in_child=self._forget_other_threads)

    def __enter__(self) -> None:
        with self._lock:
            if self._controller is None:
                self._controller = ThreadpoolController().select(user_api="blas")
            if self._limit is None:
                self._limit = self._controller.limit(limits=1)
                # threadpoolctl heeds no other thread until this one has left a `with` block.
                with self._controller.limit():
                    pass
            self._holders.append(threading.get_ident())

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            self._lift_if_free()

    @contextmanager
    def lifted_for(self, work: float, n_jobs: int | None) -> Iterator[None]:
        """Lets go during long work, if `n_jobs` allows every thread."""
        is_long = work >= LONG_WORK and threading.get_ident() in self._holders
        if not is_long or allowed_threads(n_jobs) < allowed_threads():
            yield
            return
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def _lift_if_free(self) -> None:
        if self._limit is not None and not self._holders:
            with self._limit:  # leaving it restores the limits
                pass
            self._limit = None

    def _forget_other_threads(self) -> None:
        self._lock = threading.Lock()
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._lift_if_free()


one_blas_thread = _Guard()
