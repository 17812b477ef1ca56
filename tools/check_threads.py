"""Runs the many-thread tests with the kernels built under ThreadSanitizer. Needs gcc on Linux, and LLVM for the inputs.

    python tools/check_threads.py

Python itself is not instrumented, but the sanitizer sees the locks behind the GIL. A race ends the run with its report.
"""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz import sanitizers

# The compilers that the tests start must not inherit the sanitizer's runtime.
PYTEST = "import os, sys, pytest; del os.environ['LD_PRELOAD']; sys.exit(pytest.main(sys.argv[1:]))"
TESTS = "tests/integration/link/test_many_threads.py"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="typemerge-threads-") as folder:
        settings = [f"{name}={value}" for name, value in sanitizers.build(Path(folder), "thread").items()]
        # The runtime needs a fixed layout of memory, which randomized addresses break on recent kernels.
        fixed = ["setarch", platform.machine(), "-R", "env", *settings]
        command = [*fixed, os.path.abspath(sys.executable), "-c", PYTEST, "-q", "-s", TESTS]
        sys.exit(subprocess.run(command, cwd=sanitizers.ROOT).returncode)
