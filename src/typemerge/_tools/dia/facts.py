"""Finds DIA, and runs `windows_reader.py` on PDBs."""

import json
import os
import subprocess
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from typemerge._base.errors import InputError, describe
from typemerge._base.files import open_input
from typemerge._base.text import decode
from typemerge.coff.image import SECTION_HEADER, ImageSection
from typemerge.pdb import dbi
from typemerge.pdb.reader import PdbReader

DLL_VARIABLE = "TYPEMERGE_DIA"
PYTHON_VARIABLE = "TYPEMERGE_DIA_PYTHON"
_DLL_FOLDERS = {"win-amd64": "amd64", "win-arm64": "arm64"}  # Below "DIA SDK/bin", which itself has x86's.
_CAUSES = {"0x806d000b": "not a format that it knows", "0x806d000e": "it calls the PDB corrupt"}


class Fact(NamedTuple):
    """One answer of DIA's."""

    topic: str  # A kind of symbol as DIA calls it, such as "Function"; or "line", "Thunk by address", "error" and more.
    module: str  # Its base name, or empty.
    scope: str  # The function or type that it is in.
    name: str  # For an error, what DIA was asked to do.
    address: int  # From the image's base, or 0.
    detail: str

    @property
    def error_text(self) -> str:
        cause = _CAUSES.get(self.detail, "error")
        return f"DIA cannot {self.name}: {cause} ({self.detail})" if self.name else self.detail


def read_facts(pdbs: Sequence[str], one_in: int = 1) -> Iterator[set[Fact]]:
    """The facts of each PDB in turn. With `one_in`, only a share of the names is looked at, the same in every PDB."""
    dll, command = _find_dll(), [*_find_python(), os.path.abspath(Path(__file__).with_name("windows_reader.py"))]
    left = deque(map(os.path.abspath, pdbs))
    while left:  # Again after a crash.
        with _start(command) as process:
            assert process.stdin and process.stdout
            try:
                with suppress(OSError), process.stdin:  # If it has ended already, its output says why.
                    process.stdin.write(json.dumps({"dll": dll, "pdbs": list(left), "one_in": one_in}).encode())
                if failure := _read_answer(process.stdout)[1]:
                    raise InputError(f"{dll}: cannot be loaded by {command[-2]}: {failure}")
                while left and not failure:
                    facts, failure = _read_answer(process.stdout)
                    facts.update(_sections(left.popleft()))
                    yield facts | {Fact("error", "", "", "", 0, f"DIA crashed: {failure}")} if failure else facts
            finally:
                process.kill()


def _sections(path: str) -> Iterator[Fact]:
    """DIA gives these only as raw bytes, so they are read here."""
    with suppress(InputError):  # What is wrong with the file is for DIA to say.
        for section in read_sections(PdbReader(path, open_input(path)[1])):
            yield Fact("section", "", "", decode(section.name.rstrip(b"\0")), section.rva, str(section.virtual_size))


def read_sections(pdb: PdbReader) -> list[ImageSection]:
    """Those of the image that the PDB describes, if any."""
    data = pdb.read(pdb.debug_stream(dbi.SLOT_SECTION_HEADERS))
    whole = data[: len(data) - len(data) % SECTION_HEADER.size]
    return list(map(ImageSection._make, SECTION_HEADER.iter_unpack(whole)))


def _read_answer(output: Iterable[bytes]) -> tuple[set[Fact], str]:
    """The facts up to an empty array. If the output ends before that, also the last message in it."""
    facts: set[Fact] = set()
    message = "the process ended without a word"
    for line in output:
        if line.rstrip() == b"[]":
            return facts, ""
        try:
            topic, module, scope, *rest = json.loads(line)
            facts.add(Fact(sys.intern(topic), sys.intern(module), sys.intern(scope), *rest))
        except (ValueError, TypeError):
            message = line.decode(errors="replace").strip() or message
    if "No module named 'comtypes'" in message:
        message = "it lacks comtypes; install typemerge[dia]" if os.name == "nt" else "it lacks comtypes"
    return facts, message


def _start(command: list[str]) -> subprocess.Popen[bytes]:
    # Python under Wine needs pipes for its streams. A debugger that waits after a crash would hang us.
    quiet = {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe="}
    environment = {name: value for name, value in os.environ.items() if os.name == "nt" or name[:6] != "PYTHON"}
    environment |= {} if os.name == "nt" else quiet | {"LC_ALL": "C.UTF-8"}
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)
    except OSError as error:
        raise InputError(f"{command[0]}: cannot be run for DIA: {describe(error)}") from None


def _find_python() -> list[str]:
    if os.name == "nt":
        return [_named_file(PYTHON_VARIABLE) or sys.executable]
    if not (python := _named_file(PYTHON_VARIABLE)):
        raise InputError(
            f"DIA needs Wine here; set {PYTHON_VARIABLE} to the python.exe of a Windows Python with comtypes"
        )
    return ["wine", python]


def _find_dll() -> str:
    if named := _named_file(DLL_VARIABLE):
        return named
    for studio in _visual_studios():
        dll = Path(studio, "DIA SDK", "bin", _DLL_FOLDERS.get(sysconfig.get_platform(), ""), "msdia140.dll")
        if dll.is_file():
            return str(dll)
    raise InputError(f"DIA was not found; set {DLL_VARIABLE} to msdia140.dll, which is in Visual Studio's 'DIA SDK'")


def _named_file(variable: str) -> str:
    path = os.environ.get(variable, "")
    if path and not os.path.isfile(path):
        raise InputError(f"{path}: no such file, although {variable} names it")
    return path and os.path.abspath(path)


def _visual_studios() -> Iterator[str]:
    """That of a developer prompt, and then all that are installed, the newest first."""
    if os.name != "nt":
        return
    yield from filter(None, [os.environ.get("VSINSTALLDIR")])
    vswhere = Path(os.environ.get("PROGRAMFILES(X86)", "C:\\"), "Microsoft Visual Studio", "Installer", "vswhere.exe")
    options = ("-products", "*", "-prerelease", "-sort", "-utf8", "-property", "installationPath")
    with suppress(OSError):
        yield from subprocess.run([vswhere, *options], capture_output=True, encoding="utf-8").stdout.splitlines()
