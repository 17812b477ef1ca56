"""The command line of lld-link and link.exe: what it asks for, and what to tell the linker instead."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from typemerge._base.text import base_name, decode
from typemerge._inputs.response import expand_response_files, split_arguments
from typemerge._link.options import source_link_names

_WITH_PDB = ("full", "ghash", "noghash", "fastlink")
# These concern only the PDB, so the linker is not told of them.
_PDB_OPTIONS = ("natvis", "pdb", "pdbaltpath", "pdbpagesize", "pdbsourcepath", "pdbstream", "pdbstripped", "sourcelink")
_MODULE_NAME = re.compile(r'^\s*(LIBRARY|NAME)[ \t]+(?!BASE\b)(?:"([^"]+)"|([^\s;=,]+))', re.MULTILINE)
ENVIRONMENT_ARGUMENTS = ("LINK", "_LINK_")


class Argument(NamedTuple):
    text: str
    option: str  # In lower case; empty for a file.
    value: str


class CommandLine:
    def __init__(self, arguments: Sequence[str]) -> None:
        """Both linkers read LINK before their arguments, and _LINK_ after."""
        given = expand_response_files(arguments)
        self.ignores_environment = any(_parse(text).option == "lldignoreenv" for text in given)
        before, after = (expand_response_files(split_arguments(self._variable(name))) for name in ENVIRONMENT_ARGUMENTS)
        self.arguments = [_parse(text) for text in (*before, *given, *after)]

    def values(self, option: str) -> list[str]:
        return [argument.value for argument in self.arguments if argument.option == option]

    def last(self, option: str) -> str | None:
        return next(reversed(self.values(option)), None)

    def words(self, option: str) -> list[str]:
        """The values of an option that takes lists, as /opt:ref,icf does."""
        return [word for value in self.values(option) for word in value.lower().split(",")]

    def is_on(self, option: str) -> bool:
        return (value := self.last(option)) is not None and value.lower() != "no"

    @property
    def wants_pdb(self) -> bool:
        if self.arguments and self.arguments[0].option == "lib":
            return False
        choices = [word for word in self.words("debug") if word in ("", "none", *_WITH_PDB)]
        return bool(choices) and choices[-1] != "none"

    @property
    def image(self) -> str | None:
        """None where only the linker can tell."""
        if out := self.last("out"):
            return out
        if definitions := self.last("def"):
            try:
                with open(definitions, "rb") as file:
                    statement = _MODULE_NAME.search(decode(file.read()))
            except OSError:
                return None
            if statement:
                name = statement[2] or statement[3]
                return name if "." in base_name(name) else name + (".exe" if statement[1] == "NAME" else ".dll")
        extension = ".dll" if self.is_on("dll") else ".sys" if self.is_on("driver") else ".exe"
        return next((_stem(name) + extension for name in self._file_names()), None)

    def inputs(self) -> list[str]:
        """The files that are named and can be found, apart from lazy ones. The linker will complain of the others."""
        lazy = set(self.lazy_inputs())
        return [path for name in self._file_names() if (path := self.find(name)) and path not in lazy]

    def lazy_inputs(self) -> list[str]:
        """Those between /start-lib and /end-lib, which lld treats as members of a library."""
        paths, inside = [], False
        for argument in self.arguments:
            inside = argument.option == "start-lib" or (inside and argument.option != "end-lib")
            if inside and not argument.option and (path := self.find(argument.value)):
                paths.append(path)
        return paths

    def find(self, name: str) -> str | None:
        if os.path.isfile(name):
            return name
        folders = [] if base_name(name) != name else [*self.values("libpath"), *self._variable("LIB").split(";")]
        names = [name] if "." in base_name(name) else [name, f"{name}.obj"]
        paths = (os.path.join(folder, spelling) for folder in ("", *folders) for spelling in names)
        return next(filter(os.path.isfile, paths), None)

    def for_lld(self) -> list[str]:
        """/debug:dwarf lays the image out exactly as /debug does, and writes no PDB; it only adds a symbol table."""
        arguments = []
        symbol_table = False
        for argument in self._without(_PDB_OPTIONS):
            words = []
            for word in argument.value.lower().split(",") if argument.option == "debug" else ():
                symbol_table = word in ("dwarf", "symtab") or (symbol_table and word not in ("none", "nosymtab"))
                words += ["dwarf", "symtab" if symbol_table else "nosymtab"] if word in ("", *_WITH_PDB) else [word]
            arguments.append(f"/debug:{','.join(words)}" if words else argument.text)
        return arguments

    def for_link_exe(self) -> list[str]:
        """link.exe has no such mode, so what /debug implies is spelled out, apart from /incremental."""
        chosen = {word.partition("=")[0].removeprefix("no") for word in self.words("opt")}
        implied = [f"/opt:no{word}" for word in ("ref", "icf") if word not in chosen]
        kept = self._without((*_PDB_OPTIONS, "debug", "incremental", "ilk"))
        return [*implied, *(argument.text for argument in kept), "/incremental:no"]

    def with_source_links_as_streams(self) -> list[str]:
        """lld has no /sourcelink, but can embed the same streams."""
        names = iter(source_link_names(len(self.values("sourcelink"))))
        return [f"/pdbstream:{next(names)}={a.value}" if a.option == "sourcelink" else a.text for a in self.arguments]

    def _without(self, options: Collection[str]) -> Iterator[Argument]:
        return (argument for argument in self.arguments if argument.option not in options)

    def _file_names(self) -> Iterable[str]:
        return filter(None, (a.value for a in self.arguments if a.option in ("", "wholearchive")))

    def _variable(self, name: str) -> str:
        return "" if self.ignores_environment else os.environ.get(name, "")


def _parse(text: str) -> Argument:
    option, _, value = text[1:].partition(":")
    # Outside Windows a full path starts as an option does.
    if text.startswith("-") or (text.startswith("/") and "/" not in option and not os.path.isfile(text)):
        return Argument(str(text), option.lower() or "-", value)
    return Argument(str(text), "", str(text))


def _stem(path: str) -> str:
    return os.path.splitext(base_name(path))[0]
