"""The cores that the process may use, and loading OpenMP so that it finds them all.

With OMP_PROC_BIND, an OpenMP runtime binds the thread that loads it to one core. Whatever starts
from that thread later, be it another runtime or a Python thread, would know of that core alone.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

OURS, SCIKIT_LEARNS = "kcpca._parallel.openmp", "sklearn.utils._openmp_helpers"


def load_openmp() -> None:
    """If scikit-learn came first, its runtime has seen limits and settings that ours missed."""
    with _on_all_cores():
        openmp = import_module(OURS)
    if runtime := _runtime(SCIKIT_LEARNS):
        openmp.follow(runtime.omp_get_max_threads)


@cache
def cpu_quota() -> int:
    from joblib import cpu_count  # slow to import, and small jobs never ask

    with _on_all_cores():
        return int(cpu_count())


def use_all_cores() -> None:
    """Frees the calling thread from the core to which OpenMP has bound it, if it has."""
    if hasattr(os, "sched_setaffinity") and (cores := _places(OURS) | _places(SCIKIT_LEARNS)):
        os.sched_setaffinity(0, cores)


@contextmanager
def _on_all_cores() -> Iterator[None]:
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    earlier = os.sched_getaffinity(0)
    use_all_cores()
    try:
        yield
    finally:
        if os.sched_getaffinity(0) != earlier:
            os.sched_setaffinity(0, earlier)


def _places(module: str) -> set[int]:
    """The cores among which a module's runtime binds threads."""
    if not ((runtime := _runtime(module)) and runtime.omp_get_proc_bind()):
        return set()
    from ctypes import c_int

    cores: set[int] = set()
    for place in range(runtime.omp_get_num_places()):
        ids = (c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, ids)
        cores.update(ids)
    return cores


def _runtime(module: str) -> Any:
    """OpenMP's functions as a compiled module sees them, if it is loaded and has them."""
    return _library(sys.modules[module].__file__) if module in sys.modules else None


@cache
def _library(path: str) -> Any:
    from ctypes import CDLL  # a plain `import kcpca` does without

    library = CDLL(path)
    return library if hasattr(library, "omp_get_max_threads") else None
