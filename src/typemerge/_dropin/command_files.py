"""The files that a linker's command names. Each is looked for once, and only when it is asked for."""

import os
from collections.abc import Iterator
from functools import cached_property

from typemerge._base.errors import InputError
from typemerge._base.text import base_name
from typemerge._request import CommandLine, LinkExeCommand, Request


class CommandFiles:
    def __init__(self, line: CommandLine) -> None:
        self.line = line
        self._is_link_exe = isinstance(line, LinkExeCommand)
        self._found: dict[str, bool] = {}

    @cached_property
    def images(self) -> tuple[str | None, str | None]:
        """The image, which is None where only the linker can tell, and the name that the PDB takes after."""
        if out := self.line.last("out"):
            return out, out
        from typemerge._dropin.image_names import named_by_link_exe, named_by_lld

        if self._is_link_exe:
            return named_by_link_exe(self.line, self.inputs())
        return (image := named_by_lld(self.line, self.names())), image

    @property
    def pdb(self) -> str:
        stem = os.path.splitext(self.images[1] or "")[0]
        pdb = self.line.last("pdb") or f"{stem}.pdb"
        return pdb if base_name(pdb) else os.path.join(pdb, f"{base_name(stem)}.pdb")

    @cached_property
    def expanded_names(self) -> list[str]:
        """Ask before the linker starts, or a wildcard may match one of its outputs."""
        return [path for name in self.names() for path in _expand(name)]

    def inputs(self) -> list[str]:
        return list(filter(None, map(self.find, self.expanded_names)))

    def files_read(self) -> list[str]:
        return [*self.inputs(), *self.line.values("natvis"), *self.line.values("def")]

    def names(self) -> list[str]:
        """To link.exe, /WHOLEARCHIVE:util means util.lib."""
        files = (a for a in self.line.arguments if a.option in ("", "wholearchive") and a.value)
        return [_library(a.value) if a.option and self._is_link_exe else a.value for a in files]

    def lazy_names(self) -> list[str]:
        """Those between /start-lib and /end-lib, which lld treats as members of a library."""
        names, inside = [], False
        for argument in self.line.arguments:
            inside = argument.option == "start-lib" or (inside and argument.option != "end-lib")
            if inside and not argument.option:
                names.append(argument.value)
        return names

    def lazy_objects(self) -> list[str]:
        return list(filter(None, map(self.find, self.lazy_names())))

    def default_libraries(self) -> list[str]:
        return list(filter(None, (self.find(_library(name)) for name in self.line.values("defaultlib"))))

    def find(self, name: str, in_lib: bool = True) -> str | None:
        """Look in the working folder, under /libpath, and in the folders of LIB."""
        if self._is_file(name):
            return name
        folders = [*self.line.values("libpath"), *(self.line.variable("LIB").split(";") if in_lib else ())]
        names = [name] if "." in base_name(name) else [name, f"{name}.obj"]
        paths = (os.path.join(folder, spelling) for folder in ("", *folders) for spelling in names)
        return next(filter(self._is_file, paths), None)

    def matches(self, name: str) -> list[str]:
        """The files that link.exe takes for this name, which may have wildcards."""
        return list(filter(None, map(self.find, _expand(name))))

    def _is_file(self, path: str) -> bool:
        if path not in self._found:
            # On Windows `isfile` opens the file, which takes long. No folder is named like an object.
            is_quick = os.name == "nt" and path.lower().endswith(".obj")
            self._found[path] = os.access(path, os.F_OK) if is_quick else os.path.isfile(path)
        return self._found[path]


def is_small(request: Request) -> bool:
    """Whether its inputs are below TYPEMERGE_MIN_INPUT."""
    line, total = request.line, 0
    if not request.linker.is_microsofts and (line.values("pdbstripped") or line.values("sourcelink")):
        return False  # lld writes neither.
    for path in dict.fromkeys(_gnu_inputs(request.gnu_arguments) if request.mingw else CommandFiles(line).inputs()):
        if (total := total + _size_of(path)) >= request.least_input:
            return False
    return True


def gnu_values(arguments: list[str], flag: str) -> list[str]:
    """Those of a flag such as -L, whose value is joined to it or follows."""
    texts = iter(arguments)
    return [text.removeprefix(flag) or next(texts, "") for text in texts if text.startswith(flag)]


def _gnu_inputs(arguments: list[str]) -> Iterator[str]:
    outputs, folders = gnu_values(arguments, "-o"), gnu_values(arguments, "-L")
    yield from (text for text in arguments if text not in outputs and os.path.isfile(text))
    for name in gnu_values(arguments, "-l"):
        paths = (os.path.join(folder, f"lib{name}.a") for folder in folders)
        yield from list(filter(os.path.isfile, paths))[:1]


def _expand(name: str) -> list[str]:
    if "*" not in name and "?" not in name:
        return [name]
    from typemerge._inputs.paths import match_wildcards

    return match_wildcards(name)


def _library(name: str) -> str:
    return name if "." in base_name(name) else f"{name}.lib"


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
