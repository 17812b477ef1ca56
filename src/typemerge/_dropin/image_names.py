"""The name of the image, for a command with no /out: from a .def file, a directive or the first input."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from typemerge._base.errors import InputError, Malformed
from typemerge._base.files import open_input
from typemerge._base.text import base_name, decode
from typemerge._request import CommandLine
from typemerge._response import read_text, split_link_exe_arguments
from typemerge.coff._object import ObjectFile
from typemerge.coff.identify import FileKind, identify

_EXTENSIONS = {"LIBRARY": ".dll", "NAME": ".exe"}
_KEYWORDS = (*_EXTENSIONS, "BASE", "EXPORTS", "HEAPSIZE", "STACKSIZE", "VERSION")
_TOKEN = re.compile(r';.*|("[^"]*"?|[=,]|[^\s=,;]+)')  # Or a comment.


def named_by_lld(line: CommandLine, inputs: list[str]) -> str | None:
    """To lld, the line ends of a .def file are spaces."""
    if (definitions := _definitions(line)) is None:
        return None
    tokens = list(filter(None, _TOKEN.findall(definitions)))
    for token, name in zip(tokens, [*tokens[1:], ""], strict=False):
        if token in _EXTENSIONS:
            return _with_extension("" if name in _KEYWORDS else name.strip('"'), token)
    extension = ".dll" if line.is_on("dll") else ".sys" if line.is_on("driver") else ".exe"
    return next((os.path.splitext(base_name(name))[0] + extension for name in inputs), None)


def named_by_link_exe(line: CommandLine, inputs: list[str]) -> tuple[str | None, str | None]:
    """The first input that is no library names the PDB. A .def file or a directive renames only the image and map."""
    first, names = None, set[str]()
    for path in inputs:
        with suppress(InputError, Malformed):  # That is reported later.
            if (kind := identify(data := open_input(path)[1])) is not FileKind.ARCHIVE:
                first = first or path
                names.update(_named_by_directives(data) if kind is FileKind.OBJECT else ())
    if not first:
        return None, None
    is_efi = any(word.startswith("efi_") for word in line.words("subsystem"))
    extension = ".dll" if line.values("dll") else ".sys" if line.values("driver") else ".efi" if is_efi else ".exe"
    usual = os.path.splitext(base_name(first))[0] + extension
    # link.exe takes a statement only at the start of a line, and ignores a folder in the name.
    for text in (_definitions(line) or "").splitlines():
        if (words := split_link_exe_arguments(text.partition(";")[0])) and words[0] in _EXTENSIONS:
            names.update(_with_extension(base_name(name), words[0]) for name in words[1:2])
            break
    return None if len(names) > 1 else next(iter(names), usual), usual


def _definitions(line: CommandLine) -> str | None:
    """The text of the .def file, if there is one. None if it cannot be read."""
    if not (path := line.last("def")):
        return ""
    with suppress(InputError):
        return read_text(path, line.encoding) if os.path.isfile(path) else None
    return None


def _named_by_directives(data: memoryview) -> Iterator[str]:
    """As from `#pragma comment(linker, "/out:x.exe")`, and in an .exp file."""
    for _, _, offset, size in ObjectFile(data).find(b".drectve"):
        text = decode(bytes(data[offset : offset + size])).removeprefix("\ufeff").replace("\0", " ")
        yield from (word[5:] for word in split_link_exe_arguments(text) if word[1:5].lower() == "out:")


def _with_extension(name: str, statement: str) -> str:
    return name if "." in base_name(name) else name + _EXTENSIONS[statement]
