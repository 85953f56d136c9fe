"""Fitted attributes that a model finds only when they are read."""

from typing import Any

from sklearn.exceptions import NotFittedError


class Deferred:
    """While a model lacks this attribute, reading it asks the model's `_snapshot`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None:
            return self
        try:
            attributes = vars(model._snapshot())
        except (TypeError, ValueError, MemoryError) as error:  # hasattr must get an AttributeError
            raise NotFittedError(f"The rows so far give no {self._name}. {error}") from error
        if self._name not in attributes:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return attributes[self._name]
