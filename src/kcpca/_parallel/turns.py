"""Lets threads share a model: writers take turns, and readers see it as it was between two turns.

A reader never waits for a writer, who may be waiting for it: lazy rows can call the very model
that is being fitted to them. The locks are kept outside the model, so that no copy takes them.
"""

import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

State = dict[str, Any]


class _Turn:
    def __init__(self) -> None:
        self.lock = RLock()
        self.before: State | None = None  # while a writer is at work


_turns: dict[int, _Turn] = {}
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_turns.clear)  # their holders were not copied


@contextmanager
def writing(model: object) -> Iterator[None]:
    """If the work fails, the model is put back as it was."""
    turn = _turn_at(model)
    with turn.lock:
        outer, earlier = turn.before, model.__dict__.copy()
        turn.before = earlier if outer is None else outer
        try:
            yield
        except BaseException:
            model.__dict__ = earlier
            raise
        finally:
            turn.before = outer


@contextmanager
def reading(model: object) -> Iterator[State]:
    """The model's attributes, to which only what follows from them may be added."""
    turn = _turn_at(model)
    while not turn.lock.acquire(timeout=0.001):
        if (before := turn.before) is not None:
            yield before
            return
    try:
        yield model.__dict__
    finally:
        turn.lock.release()


def _turn_at(model: object) -> _Turn:
    if turn := _turns.get(id(model)):
        return turn
    weakref.finalize(model, _turns.pop, id(model), None)
    return _turns.setdefault(id(model), _Turn())
