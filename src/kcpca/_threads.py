"""NumPy's work on several threads: it frees the GIL, and a fit holds BLAS to one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from kcpca._openmp import allowed_threads

T = TypeVar("T")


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
