"""Warnings that name the user's line, however deep they arise."""

import inspect
import warnings

BETWEEN = ("kcpca", "sklearn", "contextlib")  # packages whose frames lie between the user and us


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in BETWEEN:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
