"""The progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kcpca._parallel.threads import stop_if_abandoned


class Progress:
    """One bar, which starts again for each stage and counts its kernel values."""

    def __init__(self, bar: Any = None) -> None:
        self._bar = bar

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """The bar stays in its own process."""
        return Progress, ()

    @classmethod
    @contextmanager
    def shown(cls, verbose: bool) -> Iterator[Progress]:
        if not verbose:
            yield cls()
            return
        from tqdm import tqdm

        with tqdm(total=1, unit=" values", unit_scale=True) as bar:
            yield cls(bar)
            bar.update(bar.total - bar.n)

    def start(self, stage: str, n_values: int) -> None:
        if self._bar is not None:
            self._bar.set_description(stage, refresh=False)
            self._bar.reset(total=n_values)

    def advance(self, n_values: int) -> None:
        stop_if_abandoned()
        if self._bar is not None:
            self._bar.update(min(n_values, self._bar.total - self._bar.n))
