"""The commands `typemerge-link` and `ld.typemerge`. They take a linker's command line, and so do not use click."""

from typemerge._base.version import VERSION
from typemerge._cli.process import exit_status, report, run_process
from typemerge._dropin.job import DropIn
from typemerge._request import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typemerge._base.spans import Total

_HELP = """\
Usage: typemerge-link [ARGUMENTS OF lld-link OR link.exe]
       ld.typemerge [ARGUMENTS OF ld.lld FOR MinGW]

Stands in for the linker. With /debug (for MinGW, --pdb), the real linker writes
the image and typemerge writes the PDB. Where typemerge cannot do that exactly,
it falls back: the linker writes the PDB, and a note says why. Any other command
is passed on. The messages and the exit status are the linker's.

Settings, in the environment:
  TYPEMERGE_LINKER     The real linker: lld 14 or later under any of its names,
                       or link.exe. By default lld-link, rust-lld, lld or
                       link.exe on the PATH, and for MinGW ld.lld.
  TYPEMERGE_LOG        A file to which each link adds a line of JSON that says
                       who wrote the PDB, and why.
  TYPEMERGE_FALLBACK   'error' makes a fallback fail the link.
  TYPEMERGE_MIN_INPUT  A size such as 100M. A link with less input goes straight
                       to the linker.
  TYPEMERGE_INCREMENTAL
                       1 or 0: whether to reuse the last link's PDB. By default
                       it is reused under /incremental, unless /Brepro is given.
                       link.exe keeps its own incremental links, unless this is 0.

Options:
  --version  Show the versions of the linker and of typemerge.
  --help     Show this message. /? shows the linker's own options.
"""


def main(arguments: list[str], mingw: bool, request: Request | None) -> None:
    """`request` is None if making it has failed."""
    run_process(lambda: exit_status(lambda: _main(arguments, mingw, request)))


def _main(arguments: list[str], mingw: bool, request: Request | None) -> int:
    if arguments in (["--help"], ["-h"]):
        print(_HELP, end="")
        return 0
    try:
        request = request or Request(arguments, mingw)
        if "--version" in arguments:
            request.log = None
        status = DropIn(request, report, _print_time).run()
    finally:
        if "--version" in arguments:  # After the linker's: Meson and CMake know a linker by its first line.
            print(f"typemerge {VERSION}")
    # link.exe takes --version for a mistake, but has printed its banner.
    return 0 if arguments == ["--version"] and request.linker.is_microsofts else status


def _print_time(phases: "list[Total]") -> None:
    from typemerge._cli.console import print_phases

    print_phases(phases)
