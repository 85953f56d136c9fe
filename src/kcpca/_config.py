"""What this build does on this machine."""

from kcpca import __version__, _openmp, _tiles


def show_config() -> None:
    """Print the version, the instruction set in use, and the threads that a call may take.

    Examples
    --------
    >>> import kcpca
    >>> kcpca.show_config()  # doctest: +ELLIPSIS
    kcpca ...
    instruction set: ...
    OpenMP: ...
    threads: ...
    """
    supported = ", ".join(_tiles.supported_instruction_sets())
    print(f"kcpca {__version__}")
    print(f"instruction set: {_tiles.INSTRUCTION_SET} (KCPCA_SIMD may be: {supported})")
    print(f"OpenMP: {_openmp.OPENMP_VERSION or 'none, this build is serial'}")
    print(f"threads: {_openmp.allowed_threads()}")
