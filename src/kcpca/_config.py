"""What this build does on this machine, and where it is."""

from pathlib import Path

from kcpca import __version__
from kcpca._loops import tiles
from kcpca._parallel import openmp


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
    supported = ", ".join(tiles.supported_instruction_sets())
    print(f"kcpca {__version__}")
    print(f"instruction set: {tiles.INSTRUCTION_SET} (KCPCA_SIMD may be: {supported})")
    print(f"OpenMP: {openmp.OPENMP_VERSION or 'none, this build is serial'}")
    print(f"threads: {openmp.allowed_threads()}")


def get_include() -> str:
    """Return the folder in which Cython finds ``kcpca.cython_api``, for its `include_path`.

    Examples
    --------
    >>> import os, kcpca
    >>> os.path.exists(os.path.join(kcpca.get_include(), "kcpca", "cython_api.pxd"))
    True
    """
    return str(Path(__file__).parents[1])
