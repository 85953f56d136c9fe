"""Builds the compiled modules. Everything else is in pyproject.toml."""

import tempfile
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

SIMD = "src/kcpca/_loops/simd"
# -O3 is ours to pass, because a user's CFLAGS replaces Python's.
# The vector exponential and the tests for NaN need exact arithmetic, whatever CFLAGS says.
FLAGS = ["-O3", "-g0", "-fno-fast-math", "-ffp-contract=fast", "-fno-math-errno"]
# Given one of these, the linker adds code that flushes subnormals to zero in the whole process.
FLUSHING_FLAGS = {"-Ofast", "-ffast-math", "-funsafe-math-optimizations", "-mdaz-ftz"}


class BuildWithOpenMP(build_ext):
    """Adds OpenMP where the compiler has it. Without it the build is serial."""

    def build_extensions(self) -> None:
        for name in "compiler_so", "linker_so":
            command = [word for word in getattr(self.compiler, name) if word not in FLUSHING_FLAGS]
            self.compiler.set_executable(name, command)
        if self.compiler_has_openmp():
            for module in self.extensions:
                module.extra_compile_args.append("-fopenmp")
                module.extra_link_args.append("-fopenmp")
        self.parallel = self.parallel or True
        super().build_extensions()

    def compiler_has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except CompileError, LinkError:
                return False
        return True


def extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts[1:]),
        [str(source), *[f"{SIMD}/tile.c"] * (source.stem == "tiles")],
        include_dirs=[SIMD],
        depends=glob(f"{SIMD}/*.h"),
        extra_compile_args=list(FLAGS),
        extra_link_args=["-fno-fast-math"],
    )


setup(
    cmdclass={"build_ext": BuildWithOpenMP},
    ext_modules=cythonize(
        [extension(source) for source in sorted(Path("src").rglob("*.pyx"))],
        build_dir="build",
        include_path=["src"],
        compiler_directives={
            "language_level": 3,
            "auto_pickle": False,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
        },
    ),
)
