"""Fitted attributes that a model finds only when they are read."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from sklearn.exceptions import NotFittedError

T = TypeVar("T", bound=type)


def from_snapshot(names: Iterable[str]) -> Callable[[T], T]:
    """While a model lacks one of these attributes, reading it asks the model's `_snapshot`."""

    def decorate(cls: T) -> T:
        for name in names:
            setattr(cls, name, _Deferred(name))
        return cls

    return decorate


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type) -> Any:
        try:
            attributes = {} if model is None else vars(model._snapshot())
        except (TypeError, ValueError, MemoryError) as error:  # hasattr must get an AttributeError
            raise NotFittedError(f"The rows so far give no {self._name}. {error}") from error
        if self._name not in attributes:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return attributes[self._name]
