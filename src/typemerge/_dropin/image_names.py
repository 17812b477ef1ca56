"""The name that a .def file or an object gives to the image, for a command with no /out."""

import re
from collections.abc import Iterable

from typemerge._base.errors import InputError, Malformed
from typemerge._base.text import base_name, decode
from typemerge._dropin.survey import survey
from typemerge._inputs.response import read_text, split_link_exe_arguments
from typemerge.coff._object import ObjectFile
from typemerge.coff.identify import FileKind

_EXTENSIONS = {"LIBRARY": ".dll", "NAME": ".exe"}
_KEYWORDS = (*_EXTENSIONS, "BASE", "EXPORTS", "HEAPSIZE", "STACKSIZE", "VERSION")
_TOKEN = re.compile(r';.*|("[^"]*"?|[=,]|[^\s=,;]+)')  # Or a comment.


def named_for_lld(definitions: str) -> str | None:
    """Empty if the .def file has no such statement, and None if it cannot be read. To lld, line ends are spaces."""
    try:
        tokens = list(filter(None, _TOKEN.findall(read_text(definitions, "utf-8"))))
    except InputError:
        return None
    for token, name in zip(tokens, [*tokens[1:], ""], strict=False):
        if token in _EXTENSIONS:
            return _with_extension("" if name in _KEYWORDS else name.strip('"'), token)
    return ""


def named_for_link_exe(definitions: str, encoding: str) -> set[str]:
    """link.exe takes a statement only at the start of a line, and ignores a folder in the name."""
    try:
        lines = read_text(definitions, encoding).splitlines()
    except InputError:
        return set()
    for words in (split_link_exe_arguments(line.partition(";")[0]) for line in lines):
        if words and words[0] in _EXTENSIONS:
            return {_with_extension(base_name(name), words[0]) for name in words[1:2]}
    return set()


def named_by_directives(paths: Iterable[str]) -> set[str]:
    """As from `#pragma comment(linker, "/out:x.exe")`, and in an .exp file."""
    names = set()
    for found in survey(paths):
        try:
            is_read = found.is_loose and found.kind is FileKind.OBJECT
            sections = ObjectFile(found.data).find(b".drectve") if is_read else []
        except Malformed:
            continue
        for _, _, offset, size in sections:
            text = decode(bytes(found.data[offset : offset + size])).removeprefix("\ufeff").replace("\0", " ")
            names |= {word[5:] for word in split_link_exe_arguments(text) if word[1:5].lower() == "out:"}
    return names


def _with_extension(name: str, statement: str) -> str:
    return name if "." in base_name(name) else name + _EXTENSIONS[statement]
