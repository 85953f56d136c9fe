"""Python's threads, for work that frees the GIL: to share it out, or to stay open to Ctrl-C."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from threading import Event

from kcpca._parallel import openmp
from kcpca._parallel.blas import one_blas_thread
from kcpca._parallel.cores import use_all_cores

_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def one_engine_thread() -> Iterator[None]:
    """Denies the calling thread any more threads."""
    earlier = openmp.work_alone(True)
    try:
        yield
    finally:
        openmp.work_alone(earlier)


def interruptibly[T](function: Callable[..., T], *arguments: object) -> T:
    """Calls a function that frees the GIL. After Ctrl-C, it runs to its end in the background."""
    worker = ThreadPoolExecutor(1)
    try:
        return _result(worker.submit(_with_our_limits(function, openmp.is_alone()), *arguments))
    finally:
        worker.shutdown(wait=False)


def over_blocks[T](
    function: Callable[[slice], T], length: int, n_blocks: int, n_jobs: int | None
) -> Iterator[T]:
    """The function's results on nearly equal blocks of range(length), in order."""
    n_blocks = max(1, min(n_blocks, length))
    blocks = [slice(length * i // n_blocks, length * (i + 1) // n_blocks) for i in range(n_blocks)]
    return _side_by_side(function, blocks, 1 if n_blocks == 1 else openmp.allowed_threads(n_jobs))


def over_chunks[S, T](
    function: Callable[[S], T], chunks: Sequence[S], n_jobs: int | None
) -> Iterator[T]:
    """In order, for a function that has threads of its own, but also serial work between them.

    Each chunk gets one thread, which leaves none idle. Those that would be left over go first.
    """
    n_threads = openmp.allowed_threads(n_jobs)
    n_left_over = len(chunks) % n_threads
    yield from map(function, chunks[:n_left_over])
    yield from _side_by_side(function, chunks[n_left_over:], n_threads)


def stop_if_abandoned() -> None:
    """Ctrl-C reaches only the main thread. Long work on the others asks here."""
    if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
        raise CancelledError


def _result[T](future: Future[T]) -> T:
    """Waits in short spells, since on Windows Ctrl-C does not end a wait."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(0.05)
    return future.result()


def _with_our_limits[T](function: Callable[..., T], works_alone: bool) -> Callable[..., T]:
    """For a new thread, which has none of its maker's limits, but may be bound to its one core."""
    n_openmp, n_blas = openmp.max_threads(), 1 if works_alone else one_blas_thread.own_limit()

    def limited(*arguments: object) -> T:
        use_all_cores()
        openmp.work_alone(works_alone)
        openmp.hold_max_threads(n_openmp)
        with one_blas_thread.own_limit_of(n_blas):
            return function(*arguments)

    return limited


def _side_by_side[S, T](
    function: Callable[[S], T], items: Sequence[S], n_threads: int
) -> Iterator[T]:
    if n_threads == 1 or not items:
        yield from map(function, items)
        return
    threads, function = ThreadPoolExecutor(n_threads), _with_our_limits(function, True)
    pending: deque[Future[T]] = deque()  # few, so that neither results nor work pile up
    context, abandoned = copy_context(), Event()
    context.run(_abandoned.set, abandoned)
    try:
        for item in items:
            pending.append(threads.submit(context.copy().run, function, item))
            if len(pending) > 2 * n_threads:
                yield _result(pending.popleft())
        yield from map(_result, pending)
    finally:
        abandoned.set()
        threads.shutdown(cancel_futures=True)
