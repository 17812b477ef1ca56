"""The command line of lld-link and link.exe, and what it asks for."""

from __future__ import annotations

import os
from collections.abc import Sequence

from typemerge._base.text import base_name, decode
from typemerge._inputs.response import expand_response_files, split_arguments, split_gnu_arguments

WITH_PDB = ("", "full", "ghash", "noghash", "fastlink")  # Values of /debug.
# These concern only the PDB, so the linker is not told of them.
PDB_OPTIONS = ("natvis", "pdb", "pdbaltpath", "pdbpagesize", "pdbsourcepath", "pdbstream", "pdbstripped", "sourcelink")
ENVIRONMENT_ARGUMENTS = ("LINK", "_LINK_")
_OTHER_TOOLS = ("lib", "dump", "edit", "cvtcil")  # As the first argument, these make the linker another program.
_MODULE_NAME = r'^\s*(LIBRARY|NAME)[ \t]+(?!BASE\b)(?:"([^"]+)"|([^\s;=,]+))'
_UNKNOWN = "-"


class Argument:
    """An option, with its name in lower case, or a file, whose `option` is empty."""

    __slots__ = ("option", "text", "value")

    def __init__(self, text: str) -> None:
        self.text = str(text)
        name, colon, self.value = text[1:].partition(":")
        self.option = name.lower() or _UNKNOWN
        # Outside Windows a full path starts as an option does.
        if not text.startswith("-") and (not text.startswith("/") or "/" in name or os.path.isfile(text)):
            self.option, self.value = "", self.text
        elif (not colon and self.option in (*PDB_OPTIONS, "out", "implib")) or text[1:].lower() == "debug:":
            self.option = _UNKNOWN  # It goes to the linker as it is, to be complained of.


class CommandLine:
    """The arguments as the linker would see them: those of LINK, then its own, then those of _LINK_."""

    def __init__(self, arguments: Sequence[str]) -> None:
        # lld takes these only from the command line itself.
        direct = [Argument(text) for text in arguments if text.startswith(("-", "/"))]
        self._ignores_environment = any(argument.option == "lldignoreenv" for argument in direct)
        quoting = [argument.text for argument in direct if argument.text.startswith("--rsp-quoting=")]
        split = split_gnu_arguments if quoting[-1:] == ["--rsp-quoting=posix"] else split_arguments

        given = expand_response_files(arguments, split)
        self._is_link = not given or Argument(given[0]).option not in _OTHER_TOOLS
        before, after = (
            expand_response_files(split_arguments(self._variable(n)), split) for n in ENVIRONMENT_ARGUMENTS
        )
        used_up = ("--rsp-quoting=posix", "--rsp-quoting=windows")
        self.arguments = [Argument(text) for text in (*before, *given, *after) if text not in used_up]
        self._values: dict[str, list[str]] = {}
        for argument in self.arguments:
            self._values.setdefault(argument.option, []).append(argument.value)

    def values(self, option: str) -> list[str]:
        return self._values.get(option, [])

    def last(self, option: str) -> str | None:
        return next(reversed(self.values(option)), None)

    def words(self, option: str) -> list[str]:
        """The values of an option that takes lists, as /opt:ref,icf does."""
        return [word for value in self.values(option) for word in value.lower().split(",")]

    def is_on(self, option: str) -> bool:
        return (value := self.last(option)) is not None and value.lower() != "no"

    @property
    def wants_pdb(self) -> bool:
        """With no input, /def makes only an import library. Distributed ThinLTO and /lldemit make no image either."""
        choices = [word for word in self.words("debug") if word in ("none", *WITH_PDB)]
        no_image = self.values("thinlto-index-only") or self.last("lldemit") not in (None, "obj")
        no_link = any(map(self.values, ("?", "help", "-version")))
        return (
            self._is_link
            and choices[-1:] not in ([], ["none"])
            and bool(self.file_names())
            and not (no_image or no_link)
        )

    @property
    def image(self) -> str | None:
        """None where only the linker can tell."""
        if out := self.last("out"):
            return out
        if definitions := self.last("def"):
            import re

            try:
                with open(definitions, "rb") as file:
                    statement = re.search(_MODULE_NAME, decode(file.read()), re.MULTILINE)
            except OSError:
                return None
            if statement:
                name = statement[2] or statement[3]
                return name if "." in base_name(name) else name + (".exe" if statement[1] == "NAME" else ".dll")
        extension = ".dll" if self.is_on("dll") else ".sys" if self.is_on("driver") else ".exe"
        return next((os.path.splitext(base_name(name))[0] + extension for name in self.file_names()), None)

    def file_names(self) -> list[str]:
        return [a.value for a in self.arguments if a.option in ("", "wholearchive") and a.value]

    def lazy_names(self) -> list[str]:
        """Those between /start-lib and /end-lib, which lld treats as members of a library."""
        names, inside = [], False
        for argument in self.arguments:
            inside = argument.option == "start-lib" or (inside and argument.option != "end-lib")
            if inside and not argument.option:
                names.append(argument.value)
        return names

    def find(self, name: str, in_lib: bool = True) -> str | None:
        """Look in the working folder, under /libpath, and in the folders of LIB."""
        if os.path.isfile(name):
            return name
        folders = [*self.values("libpath"), *(self._variable("LIB").split(";") if in_lib else ())]
        names = [name] if "." in base_name(name) else [name, f"{name}.obj"]
        paths = (os.path.join(folder, spelling) for folder in ("", *folders) for spelling in names)
        return next(filter(os.path.isfile, paths), None)

    def find_library(self, name: str) -> str | None:
        """The file that /defaultlib means by this name."""
        return self.find(name if "." in base_name(name) else f"{name}.lib")

    def matches(self, name: str) -> list[str]:
        """The files that link.exe takes for this name, which may have wildcards."""
        if "*" in name or "?" in name:
            from typemerge._inputs.paths import match_wildcards

            return match_wildcards(name)
        return [path] if (path := self.find(name)) else []

    def _variable(self, name: str) -> str:
        return "" if self._ignores_environment else os.environ.get(name, "")
