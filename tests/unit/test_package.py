"""The package's front door."""

import subprocess
import sys

import typemerge


def test_importing_the_package_loads_nothing_else():
    program = "import sys; before = set(sys.modules); import typemerge; print(*set(sys.modules) - before)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "typemerge\n"


def test_every_public_name_is_there():
    assert [name for name in typemerge.__all__ if not hasattr(typemerge, name)] == []
    assert not hasattr(typemerge, "absent")
