"""Refuses at once what cannot fit."""

import os


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    if n_bytes > 1e8 and n_bytes > physical_memory():
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, and this machine has "
            f"{physical_memory() / 1e9:,.1f} GB. {way_out}"
        )
