"""What one run of the drop-in is asked for, and whether typemerge has any part in it.

A link that is only passed on loads no more than this module and those that it imports, so they import next to nothing.
"""

import os
from collections.abc import Iterator, Sequence

from typemerge._base.errors import InputError, UsageError
from typemerge._dropin.command_line import CommandLine
from typemerge._dropin.link_exe_command import LinkExeCommand
from typemerge._dropin.real_linker import RealLinker
from typemerge._inputs.response import expand_response_files, split_arguments, split_gnu_arguments

_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


class Request:
    """The arguments of `typemerge-link`, or with `mingw` of `ld.typemerge`, and the settings in the environment."""

    def __init__(self, arguments: Sequence[str], mingw: bool = False) -> None:
        self.log = os.environ.get("TYPEMERGE_LOG")
        self.must_not_fall_back = _fallback_setting() == "error"
        least_input = _least_input()
        full_link = incremental_setting() is False  # Later a bad value would pass for a reason to fall back.

        # lld takes -flavor only as its very first argument, which is where rustc puts it.
        flavor = list(arguments[:2]) if len(arguments) > 1 and arguments[0] == "-flavor" else []
        # cl.exe starts with /link, which link.exe too takes only there.
        rest = arguments[1:] if arguments and arguments[0].lower() == "/link" else arguments[len(flavor) :]
        self.mingw = mingw or flavor[1:] == ["gnu"]
        self.linker = RealLinker(self.mingw)
        self.flavor = [] if self.linker.is_microsofts else flavor or self.linker.flavor("gnu" if self.mingw else "link")
        self.as_given = [*self.flavor, *rest]

        self.line = CommandLine([])  # For MinGW it stays empty until lld has translated `gnu_arguments`.
        self.gnu_arguments: list[str] = []
        self.wants_pdb = False
        self.unreadable: InputError | None = None
        try:
            if self.mingw:
                self.gnu_arguments = expand_response_files(
                    rest, split_arguments if os.name == "nt" else split_gnu_arguments, "utf-8"
                )
                self.wants_pdb = any(text.partition("=")[0] in ("--pdb", "-pdb") for text in self.gnu_arguments)
            elif flavor[1:] in ([], ["link"]):
                self.line = (LinkExeCommand if self.linker.is_microsofts else CommandLine)(rest)
                self.wants_pdb = self.line.wants_pdb
        except InputError as error:
            self.unreadable = error  # The linker has its own words for a bad response file.
        self.why_the_linkers: str | None = None  # For a PDB that is left to the linker, which is no fallback.
        if self.wants_pdb and self.line.is_incremental and not full_link:
            self.why_the_linkers = "link.exe links incrementally; TYPEMERGE_INCREMENTAL=0 gives a full link"
        elif self.wants_pdb and least_input and self._is_below(least_input):
            self.why_the_linkers = "its inputs are below TYPEMERGE_MIN_INPUT"

    @property
    def is_passed_on(self) -> bool:
        return not self.unreadable and bool(self.why_the_linkers or not self.wants_pdb)

    @property
    def image(self) -> str | None:
        return self.line.image or next(reversed(list(self._gnu_values("-o"))), None)

    def _is_below(self, limit: int) -> bool:
        if not self.linker.is_microsofts and (self.line.values("pdbstripped") or self.line.values("sourcelink")):
            return False  # lld writes neither.
        total = 0
        for path in dict.fromkeys(self._gnu_inputs() if self.mingw else self.line.inputs()):
            if (total := total + _size_of(path)) >= limit:
                return False
        return True

    def _gnu_inputs(self) -> Iterator[str]:
        outputs, folders = set(self._gnu_values("-o")), list(self._gnu_values("-L"))
        yield from (text for text in self.gnu_arguments if text not in outputs and os.path.isfile(text))
        for name in self._gnu_values("-l"):
            paths = (os.path.join(folder, f"lib{name}.a") for folder in folders)
            yield from list(filter(os.path.isfile, paths))[:1]

    def _gnu_values(self, flag: str) -> Iterator[str]:
        """Those of a flag such as -L, whose value is joined to it or follows."""
        texts = iter(self.gnu_arguments)
        return (text.removeprefix(flag) or next(texts, "") for text in texts if text.startswith(flag))


def _size_of(path: str) -> int:
    """A thin archive counts with the files that it names."""
    try:
        if path.lower().endswith((".lib", ".a")):
            with open(path, "rb") as file:
                if file.read(8) == b"!<thin>\n":
                    from typemerge._dropin.survey import size_of_members

                    return size_of_members(path)
        return os.path.getsize(path)
    except (OSError, InputError):
        return 0  # The linker will say what is wrong with it.


def incremental_setting() -> bool | None:
    value = os.environ.get("TYPEMERGE_INCREMENTAL", "").strip()
    if value not in ("", "0", "1"):
        raise UsageError(f"TYPEMERGE_INCREMENTAL is '{value}', and must be 0 or 1")
    return value == "1" if value else None


def _fallback_setting() -> str:
    value = os.environ.get("TYPEMERGE_FALLBACK") or "linker"
    if value not in ("linker", "error"):
        raise UsageError(f"TYPEMERGE_FALLBACK is '{value}', and must be 'linker' or 'error'")
    return value


def _least_input() -> int:
    text = os.environ.get("TYPEMERGE_MIN_INPUT", "").strip() or "0"
    size = text.upper().removesuffix("B").removesuffix("I")
    number = size[:-1] if size[-1:] in _UNITS else size
    if not number.replace(".", "", 1).isdecimal() or len(number) > 20:
        raise UsageError(f"TYPEMERGE_MIN_INPUT is '{text}', and must be a size such as 500K, 100M or 2G")
    return int(float(number) * _UNITS.get(size[-1], 1))
