"""What all kinds of linker have in common. `lld.py` and `link_exe.py` have the kinds."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from typing import ClassVar

from typemerge._base.errors import InputError, UsageError
from typemerge._base.outputs import Outputs
from typemerge._base.text import base_name, encode
from typemerge._dropin.command_files import CommandFiles
from typemerge._dropin.running import Run
from typemerge._dropin.survey import Found
from typemerge._link.options import LinkOptions
from typemerge._placement.report import LayoutRules, LoadedObject
from typemerge.coff.identify import MACHINES, FileKind, machine_of
from typemerge.coff.image import PROCESSORS, Image
from typemerge.coff.stamp import Stamp

_OUR_MACHINES = ("x64", "amd64", "x86", "i386", "ix86", "arm64")
_LAYOUT_OPTIONS = ("merge", "alternatename", "aligncomm")
RESERVING_OBJECT = "typemerge-reserve.obj"  # Added to the link. It reserves space in the image for the debug record.


class LinkerKind(ABC):
    """How one kind of linker is made to link with no PDB, and to say what it did.

    A method raises `TypemergeError` with the reason if the PDB must be left to the linker.
    """

    refused: ClassVar[dict[str, tuple[str, ...]]]  # The options that need the linker's own PDB, by the reason.
    recording_variable: str
    believes_debug_h: bool  # The hashes of types that a compiler has stored.
    variables_in_arguments: tuple[str, ...]  # Unset for the linker, as `arguments` includes their words.
    lld_version: int | None = None  # None for link.exe, which lacks /pdbstream, /pdbsourcepath and /threads.

    def __init__(self, files: CommandFiles, image: str) -> None:
        self.files = files
        self.line = files.line
        self.image = image
        self.why_a_map: str | None = None  # With no such reason, the addresses are computed.
        # `prepare` sets these.
        self.scratch: str  # A folder for temporary files.
        self.linked_image = image  # Where the linker writes it.
        self.map: str | None  # The user's, or else one that we need.

    @property
    def writes_pdb(self) -> bool:
        """Whether the linker by itself would write a PDB for this command."""
        return True

    @property
    def removes_code(self) -> bool:
        return self.line.choice("opt", "ref", "noref") == "ref"

    @property
    def whole_libraries(self) -> list[str]:
        """The names of the files of which it takes every member."""
        return self.files.names() if "" in (named := self.line.values("wholearchive")) else named

    def link_options(self, incremental: bool) -> LinkOptions:
        """What the command asks of the PDB."""
        line, image, pdb = self.line, self.image, self.files.pdb
        own = {"_pdb": base_name(pdb), "_ext": os.path.splitext(image)[1][1:]}

        def expand(variable: re.Match[str]) -> str:
            return own[variable[1].lower()] if variable[1].lower() in own else self.expand_variable(variable[1])

        streams, source_paths = (
            line.values(name) if self.lld_version else [] for name in ("pdbstream", "pdbsourcepath")
        )
        layout = encode(" ".join(argument.text for argument in line.arguments if argument.option in _LAYOUT_OPTIONS))
        rules = LayoutRules(self.lld_version, bool(line.values("lldmingw")), self.removes_code, layout)
        options = LinkOptions(
            output=pdb,
            image=self.linked_image,
            map=self.map if self.why_a_map else None,
            layout=None if self.why_a_map else rules,
            stamp=True,
            pdb_alt_path=re.sub("%([^%]*)%", expand, line.last("pdbaltpath") or "") or os.path.abspath(pdb),
            stripped=self.stripped_pdb(pdb),
            as_link_exe=not self.lld_version,
            natvis=line.values("natvis"),
            source_links=line.values("sourcelink"),
            streams={name: path for name, _, path in (value.partition("=") for value in streams)},
            source_path=next(reversed(source_paths), "") or os.getcwd(),
            search_paths=[os.path.dirname(image) or "."],
            page_size=line.number("pdbpagesize"),
            incremental=incremental,
        )
        options.check()
        return options

    @abstractmethod
    def prepare(self, cleanup: ExitStack) -> None:
        """Decide all that can be known before the link."""

    @abstractmethod
    def arguments(self, reserving: str) -> list[str]:
        """For a link with no PDB, to which the object at `reserving` is added."""

    @abstractmethod
    def named_inputs(self) -> list[str]:
        """The objects and libraries that it is sure to read."""

    @abstractmethod
    def other_inputs(self) -> list[str]:
        """The rest, after the link."""

    @abstractmethod
    def expand_variable(self, name: str) -> str:
        """What `%name%` stands for in /pdbaltpath."""

    @abstractmethod
    def is_fatal(self, warning: str) -> bool:
        """Whether /WX makes the warning with this number an error."""

    @abstractmethod
    def load_order(self) -> list[LoadedObject]:
        """The objects that it loaded, in the order of the layout."""

    @abstractmethod
    def removed(self) -> list[bytes]:
        """The names of the COMDATs that /opt:ref has removed."""

    @abstractmethod
    def finish(self, run: Run, failed: bool) -> None:
        """Called once when the linker has ended."""

    def look_at(self, path: str, data: memoryview) -> None:  # noqa: B027
        """Called with each input that the passes open, so that it need not be opened again."""

    def check(self) -> None:  # noqa: B027
        """Look for reasons to fall back while it is at work."""

    @abstractmethod
    def plan_stamp(self, image: Image, pdb_path: str) -> Stamp: ...

    @abstractmethod
    def messages(self, run: Run) -> tuple[bytes, bytes]:
        """What the user's own command would have printed."""

    def would_write_pdb_despite(self, failed: Run) -> bool:
        return False

    def stripped_pdb(self, pdb: str) -> str | None:
        return self.line.last("pdbstripped")

    def stage_side_outputs(self, outputs: Outputs) -> None:  # noqa: B027
        """Those that it has not written in place."""

    def with_real_names(self, message: bytes) -> bytes:
        return message

    def conclude(self) -> None:  # noqa: B027
        """Called once our PDB and the stamped image are in place."""

    def refuse_options(self) -> None:
        for why, options in self.refused.items():
            if option := next(filter(self.line.values, options), None):
                raise UsageError(f"/{option} {why}")
        if self.recording_variable in os.environ:
            raise UsageError(f"{self.recording_variable} records the command line")
        if (name := self.line.last("machine")) is not None and name.lower() not in _OUR_MACHINES:
            raise InputError(f"/machine:{name}: only x64, x86 and ARM64 are supported")

    def need_map_for(self, options: Iterable[str], optimizations: Iterable[str | None]) -> None:
        """These options, and these choices of /opt, change the layout in ways that are not computed."""
        given = [f"/{option}" for option in options if self.line.is_on(option)]
        given += (f"/opt:{word}" for word in optimizations if word and not word.startswith("no"))
        self.why_a_map = self.why_a_map or next((f"{option} changes the layout" for option in given), None)

    def refuse_other_machines(self, found: Found) -> None:
        """By a loose object, unless /machine is given. Libraries for ARM64 may also hold objects for ARM64EC."""
        is_telling = found.kind is FileKind.OBJECT and found.is_loose and not self.line.values("machine")
        if is_telling and (machine := machine_of(found.data)) not in (0, *PROCESSORS):
            name = MACHINES.get(machine, hex(machine))
            raise InputError(f"{found.name}: compiled for {name}; only x64, x86 and ARM64 are supported")
