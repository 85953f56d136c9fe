"""With kcpca installed: pip install --no-build-isolation ."""

from Cython.Build import cythonize
from setuptools import Extension, setup

import kcpca

# OpenMP is for this extension's own loop. Calling kcpca needs no flag and no library.
guest = Extension(
    "guest", ["guest.pyx"], extra_compile_args=["-fopenmp"], extra_link_args=["-fopenmp"]
)
setup(ext_modules=cythonize([guest], build_dir="build", include_path=[kcpca.get_include()]))
