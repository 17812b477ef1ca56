"""The command line of lld-link and link.exe, and what it asks for."""

import os
from collections.abc import Sequence

from typemerge._base.text import base_name
from typemerge._inputs.response import expand_response_files, split_arguments, split_gnu_arguments

WITH_PDB = ("", "full", "ghash", "noghash", "fastlink")  # Values of /debug.
# These concern only the PDB, so lld is not told of them.
PDB_OPTIONS = ("natvis", "pdb", "pdbaltpath", "pdbpagesize", "pdbsourcepath", "pdbstream", "pdbstripped", "sourcelink")
ENVIRONMENT_ARGUMENTS = ("LINK", "_LINK_")
_OTHER_TOOLS = ("lib", "dump", "edit", "cvtcil")  # As the first argument, these make the linker another program.
_UNKNOWN = "-"


class LinkerArgument:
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
            self.option = _UNKNOWN  # It lacks its value, which is for the linker to report.


class CommandLine:
    """The arguments as lld-link would see them: those of LINK, then its own, then those of _LINK_."""

    encoding = "utf-8"  # Of a file with no byte-order mark.

    def __init__(self, arguments: Sequence[str]) -> None:
        self.given = list(arguments)
        self._ignores_environment = False
        before, own, after = self._read(self.given)
        self._is_link = not own or LinkerArgument(own[0]).option not in _OTHER_TOOLS
        self.arguments = list(map(LinkerArgument, (*before, *own, *after)))
        self._values: dict[str, list[str]] = {}
        for argument in self.arguments:
            self._values.setdefault(argument.option, []).append(argument.value)

    def _read(self, arguments: list[str]) -> tuple[list[str], list[str], list[str]]:
        # lld takes these only from the command line itself.
        direct = [LinkerArgument(text) for text in arguments if text.startswith(("-", "/"))]
        self._ignores_environment = any(argument.option == "lldignoreenv" for argument in direct)
        quoting = [argument.text for argument in direct if argument.text.startswith("--rsp-quoting=")]
        split = split_gnu_arguments if quoting[-1:] == ["--rsp-quoting=posix"] else split_arguments

        def expand(words: list[str]) -> list[str]:
            used_up = ("--rsp-quoting=posix", "--rsp-quoting=windows")
            return [text for text in expand_response_files(words, split, self.encoding) if text not in used_up]

        before, after = (split_arguments(self._variable(name)) for name in ENVIRONMENT_ARGUMENTS)
        return expand(before), expand(arguments), expand(after)

    def values(self, option: str) -> list[str]:
        return self._values.get(option, [])

    def last(self, option: str) -> str | None:
        return next(reversed(self.values(option)), None)

    def words(self, option: str) -> list[str]:
        """The values of an option that takes lists, as /opt:ref,icf does."""
        return [word for value in self.values(option) for word in value.lower().split(",")]

    def choice(self, option: str, *rivals: str) -> str | None:
        """The last of an option's words that is one of these, less any `=value`."""
        words = (word.partition("=")[0] for word in reversed(self.words(option)))
        return next((word for word in words if word in rivals), None)

    def has_bare(self, option: str) -> bool:
        return any(argument.text[1:].lower() == option for argument in self.arguments if argument.option)

    def is_on(self, option: str) -> bool:
        return (value := self.last(option)) is not None and value.lower() != "no"

    @property
    def asks_for_debug_info(self) -> bool:
        return self.choice("debug", "none", *WITH_PDB) in WITH_PDB

    @property
    def is_incremental(self) -> bool:
        """Whether the linker would patch its last image and PDB."""
        return False

    @property
    def wants_pdb(self) -> bool:
        """With no input, /def makes only an import library. Distributed ThinLTO and /lldemit make no image either."""
        no_image = self.values("thinlto-index-only") or self.last("lldemit") not in (None, "obj")
        no_link = any(map(self.values, ("?", "help", "-version")))
        return self._is_link and self.asks_for_debug_info and bool(self.file_names()) and not (no_image or no_link)

    @property
    def image(self) -> str | None:
        """None where only the linker can tell."""
        if out := self.last("out"):
            return out
        if definitions := self.last("def"):
            from typemerge._dropin.image_names import named_for_lld

            if (name := named_for_lld(definitions)) != "":
                return name
        extension = ".dll" if self.is_on("dll") else ".sys" if self.is_on("driver") else ".exe"
        return next((os.path.splitext(base_name(name))[0] + extension for name in self.file_names()), None)

    @property
    def usual_image(self) -> str | None:
        """The name that the PDB takes after."""
        return self.image

    def inputs(self) -> list[str]:
        return [path for name in self.file_names() for path in self.matches(name)]

    def files_read(self) -> list[str]:
        return [*self.inputs(), *self.values("natvis"), *self.values("def")]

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
