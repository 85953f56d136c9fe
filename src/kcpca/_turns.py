"""A lock for each object. It is kept outside the object, so that no copy or pickle takes it."""

import os
import weakref
from contextlib import AbstractContextManager
from threading import RLock

_locks: dict[int, AbstractContextManager[bool]] = {}
os.register_at_fork(after_in_child=_locks.clear)  # their holders were not copied


def turn_at(owner: object) -> AbstractContextManager[bool]:
    if id(owner) not in _locks:
        weakref.finalize(owner, _locks.pop, id(owner), None)
    return _locks.setdefault(id(owner), RLock())
