"""Compiles small sources for the tests of the reports."""

from support.running import put
from support.tools import llvm, run

MSVC, MINGW = "x86_64-pc-windows-msvc", "x86_64-w64-mingw32"


def compiled(name, source, *flags, target=MSVC):
    """Write `source` to `name`, and return the name of an object that has every type in it."""
    output = name.replace(".", "_") + ".obj"
    debug = ["-g", "-gcodeview", "-fstandalone-debug", "-fno-eliminate-unused-debug-types"]
    run(llvm("clang"), f"--target={target}", *debug, "-w", *flags, "-c", put(name, source), "-o", output)
    return output
