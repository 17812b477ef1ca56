"""Compiles every .pyx under src/ into an extension module. All other settings are in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path("src")
DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
}


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        # Debug info doubles the compile time. CFLAGS, when given, decides alone.
        if self.compiler.compiler_type != "msvc" and "CFLAGS" not in os.environ:
            for extension in self.extensions:
                extension.extra_compile_args += ["-O2", "-g0"]
        super().build_extensions()


def kernels() -> list[Extension]:
    return [
        Extension(
            ".".join(path.relative_to(SOURCE).with_suffix("").parts),
            [path.as_posix()],
            include_dirs=["src/typemerge/_base/native"],
            depends=[header.as_posix() for header in sorted(SOURCE.rglob("*.h"))],
        )
        for path in sorted(SOURCE.rglob("*.pyx"))
    ]


if __name__ == "__main__":
    extensions = cythonize(
        kernels(),
        build_dir="build/cython",
        include_path=["src"],
        compiler_directives=DIRECTIVES,
        nthreads=min(os.cpu_count() or 1, 8),  # Each is a process, and Windows refuses a pool of more than 61.
        cache=os.environ.get("CYTHON_CACHE_DIR"),  # For those who build one source many times, as CI does.
    )
    setup(ext_modules=extensions, cmdclass={"build_ext": BuildKernels})
