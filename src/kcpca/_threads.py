"""Python's threads, for work that frees the GIL: to share it out, or to stay open to Ctrl-C."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from kcpca._openmp import allowed_threads, swap_thread_limit

T = TypeVar("T")


@contextmanager
def one_engine_thread() -> Iterator[None]:
    """Makes `n_jobs=None` mean one, in the calling thread alone."""
    earlier = swap_thread_limit(1)
    try:
        yield
    finally:
        swap_thread_limit(earlier)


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
    if n_spans == 1 or allowed_threads(n_jobs) == 1:
        yield from map(function, spans)
        return
    with ThreadPoolExecutor(allowed_threads(n_jobs)) as threads:
        yield from threads.map(function, spans)
