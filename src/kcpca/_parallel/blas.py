"""Keeps BLAS on one thread: after a threaded call its workers spin, and starve the engine."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kcpca._parallel.crowding import uncrowded
from kcpca._parallel.openmp import OPENMP_VERSION, allowed_threads, hold_max_threads, max_threads

LONG_WORK = 1e8  # multiply-adds, below which more threads gain less than their spinning costs
VERY_LONG_WORK = 1e9  # from which it pays to try first whether the cores are free
UNLIMITED = sys.maxsize


class _Settings:
    """The numbers of threads that some libraries had before we limited them."""

    def __init__(self, libraries: list[Any]) -> None:
        self._earlier = [(library, library.num_threads) for library in libraries]

    def cap(self, limit: int) -> None:
        for library, earlier in self._earlier:
            if earlier > 1:  # or else it may be another thread's limit, which that one will lift
                library.set_num_threads(min(earlier, limit))


class _Holder:
    """A thread inside the guard."""

    def __init__(self, per_thread: list[Any]) -> None:
        self.limits: list[int] = []  # the last is in force
        self.settings = _Settings(per_thread)
        # To limit a BLAS that runs on OpenMP is to limit OpenMP, which the engine must not follow.
        self.earlier_hold = hold_max_threads(max_threads())


class _Guard:
    """Some libraries have a limit for each thread, which that thread sets and lifts.

    The others have one for the process: the first thread in sets it, and the last one out lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: dict[int, _Holder] = {}
        self._controller: Any = None
        self._per_thread: list[Any] = []
        self._per_process: list[Any] = []
        self._process_settings = _Settings([])
        self._process_limit = UNLIMITED
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._forget_other_threads)

    def __enter__(self) -> None:
        self._push(1)

    def __exit__(self, *exception: object) -> None:
        self._pop()

    @contextmanager
    def lifted_for(self, work: float, n_jobs: int | None) -> Iterator[None]:
        """During long work, lets BLAS have the threads that the engine would take."""
        if work < LONG_WORK:
            yield
            return
        n_threads = uncrowded(allowed_threads(n_jobs), work >= VERY_LONG_WORK)
        self._push(n_threads if OPENMP_VERSION else UNLIMITED)
        try:
            yield
        finally:
            self._pop()

    def own_limit(self) -> int:
        """The limit that holds for the calling thread alone."""
        return min((library.num_threads for library in self._per_thread), default=UNLIMITED)

    @contextmanager
    def own_limit_of(self, limit: int) -> Iterator[None]:
        """For a thread that works on behalf of another."""
        settings = _Settings(self._per_thread)
        settings.cap(limit)
        try:
            yield
        finally:
            settings.cap(UNLIMITED)

    def _push(self, limit: int) -> None:
        with self._lock:
            if self._controller is None:
                self._find_libraries()
            if (holder := self._holders.get(threading.get_ident())) is None:
                holder = self._holders[threading.get_ident()] = _Holder(self._per_thread)
            holder.limits.append(limit)
            holder.settings.cap(limit)
            self._limit_process()

    def _pop(self) -> None:
        with self._lock:
            holder = self._holders[threading.get_ident()]
            holder.limits.pop()
            holder.settings.cap(holder.limits[-1] if holder.limits else UNLIMITED)
            if not holder.limits:
                hold_max_threads(holder.earlier_hold)
                del self._holders[threading.get_ident()]
            self._limit_process()

    def _limit_process(self) -> None:
        limit = min((holder.limits[-1] for holder in self._holders.values()), default=UNLIMITED)
        if limit == self._process_limit:
            return
        if self._process_limit == UNLIMITED:
            self._process_settings = _Settings(self._per_process)
        self._process_limit = limit
        # threadpoolctl heeds no other thread until this one has left a `with` block.
        with self._controller.select(user_api=[]).limit():
            self._process_settings.cap(limit)

    def _find_libraries(self) -> None:
        # These are slow to import, and the pairwise functions need neither.
        import scipy.linalg  # noqa: F401  (loads its own BLAS, for the controller to find)
        from threadpoolctl import ThreadpoolController

        self._controller = ThreadpoolController().select(user_api="blas")
        for library in self._controller.lib_controllers:
            is_on_openmp = library.info().get("threading_layer") == "openmp"
            is_per_thread = is_on_openmp or library.internal_api == "mkl"
            (self._per_thread if is_per_thread else self._per_process).append(library)

    def _forget_other_threads(self) -> None:
        self._lock = threading.Lock()
        ours = threading.get_ident()
        self._holders = {ours: self._holders[ours]} if ours in self._holders else {}
        self._limit_process()


one_blas_thread = _Guard()
