"""Python's threads, for work that frees the GIL: to share it out, or to stay open to Ctrl-C."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar

from kcpca._openmp import allowed_threads, work_alone

S = TypeVar("S")
T = TypeVar("T")

BRIEF_SECONDS = 0.15  # of all the threads together. Ctrl-C waits for a call that one has begun


@contextmanager
def one_engine_thread() -> Iterator[None]:
    """Denies the calling thread any more threads."""
    earlier = work_alone(True)
    try:
        yield
    finally:
        work_alone(earlier)


def interruptibly(function: Callable[..., T], *arguments: object) -> T:
    """Calls a function that frees the GIL. After Ctrl-C, it runs to its end in the background."""
    worker = ThreadPoolExecutor(1)
    try:
        return worker.submit(function, *arguments).result()
    finally:
        worker.shutdown(wait=False)


def over_spans(
    function: Callable[[slice], T], length: int, n_spans: int, n_jobs: int | None
) -> Iterator[T]:
    """The function's results on nearly equal parts of range(length), in order."""
    n_spans = max(1, min(n_spans, length))
    spans = [slice(length * i // n_spans, length * (i + 1) // n_spans) for i in range(n_spans)]
    return _side_by_side(function, spans, 1 if n_spans == 1 else allowed_threads(n_jobs))


def over_parts(function: Callable[[S], T], parts: Sequence[S], n_jobs: int | None) -> Iterator[T]:
    """In order, for a function that has threads of its own, but also serial work between them.

    If the first calls are brief, the rest get a thread each, which leaves no thread idle.
    """
    n_threads, longest = allowed_threads(n_jobs), 0.0
    n_first = len(parts) % n_threads or n_threads
    for part in parts[:n_first]:
        start = time.perf_counter()
        result = function(part)
        longest = max(longest, (time.perf_counter() - start) * n_threads)
        yield result
    yield from _side_by_side(function, parts[n_first:], n_threads if longest < BRIEF_SECONDS else 1)


def _side_by_side(function: Callable[[S], T], items: Sequence[S], n_threads: int) -> Iterator[T]:
    if n_threads == 1:
        yield from map(function, items)
        return
    threads = ThreadPoolExecutor(n_threads, initializer=work_alone, initargs=(True,))
    pending: deque[Future[T]] = deque()  # few, so that neither results nor work pile up
    try:
        for item in items:
            pending.append(threads.submit(copy_context().run, function, item))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        threads.shutdown(cancel_futures=True)
