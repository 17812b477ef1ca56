"""What all kinds of linker have in common. `lld.py` and `link_exe.py` have the kinds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from typemerge._base.errors import InputError, UsageError
from typemerge._base.outputs import Outputs
from typemerge._base.text import encode
from typemerge._dropin.command_files import CommandFiles
from typemerge._dropin.running import Run
from typemerge._dropin.survey import Found
from typemerge._placement.report import LayoutRules, LoadedObject
from typemerge.coff.identify import MACHINES, FileKind, machine_of
from typemerge.coff.image import PROCESSORS, Image
from typemerge.coff.stamp import Stamp

if TYPE_CHECKING:
    from typemerge._inputs.objects import InputObject

_OUR_MACHINES = ("x64", "amd64", "x86", "i386", "ix86", "arm64")
_LAYOUT_OPTIONS = ("merge", "alternatename", "aligncomm")
RESERVING_OBJECT = "typemerge-reserve.obj"  # Added to the link. It reserves space in the image for the debug record.


class LinkerKind(ABC):
    """How one kind of linker is made to link with no PDB, and to say what it did.

    A method raises `TypemergeError` with the reason if the PDB must be left to the linker.
    """

    unknown_options: tuple[str, ...] = ()  # Of those that bear on our PDB.
    believes_debug_h: bool  # The hashes of types that a compiler has stored.
    stripped_names_statics = False
    variables_in_arguments: tuple[str, ...]  # Unset for the linker, as `arguments` includes their words.
    lld_version: int | None = None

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
    def layout_rules(self) -> LayoutRules | None:
        given = (argument for argument in self.line.arguments if argument.option in _LAYOUT_OPTIONS)
        options = encode(" ".join(argument.text for argument in given))
        rules = LayoutRules(self.lld_version, bool(self.line.values("lldmingw")), self.removes_code, options)
        return None if self.why_a_map else rules

    @property
    def removes_code(self) -> bool:
        return self.line.choice("opt", "ref", "noref") == "ref"

    @property
    def whole_libraries(self) -> list[str]:
        """The names of the files of which it takes every member."""
        return self.files.names() if "" in (named := self.line.values("wholearchive")) else named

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

    def check(self, objects: Iterable[InputObject]) -> None:  # noqa: B027
        """Look for reasons to fall back while it is at work. `objects` are the loose ones that are new."""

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

    def refuse_options(self, why: str, *options: str) -> None:
        for option in options:
            if self.line.values(option):
                raise UsageError(f"/{option} {why}")

    def need_map_for(self, options: Iterable[str], optimizations: Iterable[str | None]) -> None:
        """These options, and these choices of /opt, change the layout in ways that are not computed."""
        given = [f"/{option}" for option in options if self.line.is_on(option)]
        given += (f"/opt:{word}" for word in optimizations if word and not word.startswith("no"))
        self.why_a_map = self.why_a_map or next((f"{option} changes the layout" for option in given), None)

    def refuse_other_machines(self, found: Found | None = None) -> None:
        """By /machine, or else by an object. Libraries for ARM64 may also hold objects for ARM64EC."""
        if (name := self.line.last("machine")) is not None:
            if name.lower() not in _OUR_MACHINES:
                raise InputError(f"/machine:{name}: only x64, x86 and ARM64 are supported")
        elif found and found.kind is FileKind.OBJECT and found.is_loose:
            machine = machine_of(found.data)
            if machine not in (0, *PROCESSORS):
                name = MACHINES.get(machine, hex(machine))
                raise InputError(f"{found.name}: compiled for {name}; only x64, x86 and ARM64 are supported")
