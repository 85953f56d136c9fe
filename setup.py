"""Builds the compiled modules. Everything else is in pyproject.toml."""

import shutil
import subprocess
import sys
import tempfile
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

SIMD = "src/kcpca/_loops/simd"
# -O3 is ours to pass, because a user's CFLAGS replaces Python's.
# The vector exponential and the tests for NaN need exact arithmetic, whatever CFLAGS says.
FLAGS = ["-O3", "-g0", "-fno-fast-math", "-ffp-contract=fast", "-fno-math-errno"]
# Given one of these, the linker adds code that flushes subnormals to zero in the whole process.
FLUSHING_FLAGS = {"-Ofast", "-ffast-math", "-funsafe-math-optimizations", "-mdaz-ftz"}
# To compile and to link. The second pair is for Apple's Clang, which brings no runtime of its own.
OPENMP_FLAGS = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]

# Windows aligns the stack to 16 bytes, and GCC would spill wider vectors as if it were more.
WINDOWS_FLAGS = ["-Wa,-muse-unaligned-vector-move"]
WINDOWS_RUNTIME = ["libgomp-1.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll"]
NEEDS_MINGW = """\
kcpca cannot be built with MSVC, which lacks the vector extensions of GCC and Clang.
Install a wheel of kcpca. Or put MinGW-w64's gcc for UCRT on the PATH, and build again:
in MSYS2, that is `pacman -S mingw-w64-ucrt-x86_64-gcc`, and the folder ucrt64\\bin."""


class BuildWithOpenMP(build_ext):
    """Adds OpenMP where the compiler has it. Without it the build is serial."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or True
        if sys.platform == "win32" and shutil.which("gcc"):
            self.compiler = self.compiler or "mingw32"

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            raise PlatformError(NEEDS_MINGW)
        for name in "compiler_so", "linker_so":
            command = [word for word in getattr(self.compiler, name) if word not in FLUSHING_FLAGS]
            self.compiler.set_executable(name, command)
        compiling, linking = next(filter(self.has_openmp, OPENMP_FLAGS), ([], []))
        if self.plat_name.startswith("win"):
            compiling = compiling + WINDOWS_FLAGS
            linking = [*linking, f"-lpython{sys.version_info.major}{sys.version_info.minor}"]
            self.copy_windows_runtime()
        for module in self.extensions:
            module.extra_compile_args += compiling
            module.extra_link_args += linking
        super().build_extensions()

    def has_openmp(self, flags: tuple[list[str], list[str]]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }")
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=flags[0])
                # An executable would not be given LDFLAGS, which may say where the runtime is.
                linking = [word for word in self.compiler.linker_so if word.startswith("-L")]
                self.compiler.link_executable(
                    objects, "probe", folder, extra_postargs=linking + flags[1]
                )
            except CompileError, LinkError:
                return False
        return True

    def copy_windows_runtime(self) -> None:
        """Windows finds it beside the first module to load, and then serves it to the others."""
        gcc, package = self.compiler.compiler_so[0], Path("kcpca", "_parallel")
        folder = ("src" if self.editable_mode else self.build_lib) / package
        folder.mkdir(parents=True, exist_ok=True)
        for name in WINDOWS_RUNTIME:
            found = subprocess.check_output([gcc, f"-print-file-name={name}"], text=True).strip()
            # A cross compiler keeps it with its libraries, and a native one beside itself.
            shutil.copy(Path(shutil.which(gcc)).parent / found, folder)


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
