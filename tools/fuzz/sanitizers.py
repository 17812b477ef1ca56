"""Builds a copy of the package whose kernels run under a sanitizer. Needs gcc."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Python takes nearly all of a case's time, so optimizing would only lengthen the build.
FLAGS = "-O0 -g1 -fno-sanitize-recover=all"
RUNTIMES = {"address,undefined": "libasan.so", "thread": "libtsan.so"}
ASAN_OPTIONS = (
    "detect_leaks=0",  # Python frees little at exit.
    "quarantine_size_mb=32",
    "max_allocation_size_mb=256",  # Catches a huge request even if its pages are never touched.
    "malloc_context_size=2",
)


def build(folder: Path, sanitizer: str = "address,undefined") -> dict[str, str]:
    """Build in `folder`, where an earlier build is reused, and return the environment in which to run it."""
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("*.so"), dirs_exist_ok=True)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy2(ROOT / name, folder)
    compiler = {**os.environ, "CC": "gcc", "CFLAGS": f"{FLAGS} -fsanitize={sanitizer}", "PYTHONPATH": ""}
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "-i"],
        cwd=folder,
        env=compiler,
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return {
        "PYTHONPATH": str(folder / "src"),
        # Python itself is not instrumented, so the runtime has to be loaded ahead of it.
        "LD_PRELOAD": subprocess.check_output(["gcc", f"-print-file-name={RUNTIMES[sanitizer]}"], text=True).strip(),
        "PYTHONMALLOC": "malloc",  # Python's own allocator would hide the ends of small buffers.
        "ASAN_OPTIONS": ":".join(ASAN_OPTIONS),
        "TSAN_OPTIONS": "halt_on_error=1",
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
