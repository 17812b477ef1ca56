"""The interface to a source of addresses.

A link asks a `Placer` which objects are in the image, and then for each one's `SectionTable`. It knows nothing of how
the placer found out. To add a source of addresses:

- Write a class with these methods in a package beside `from_map` and `computed`. Tables are filled from Cython, so the
  package also needs a kernel, which derives a class from `PublicSymbols`; see `_table.pyx`.
- Start each table's `saved` with a magic number of the placer's own, since the next link may use another placer.
  If `saved` is None, the module is never used again.
- Give `LinkOptions` a field that asks for it, accept that in `LinkOptions.check`, and have `find_program` in
  `_link/program.py` choose the placer. If it reads a file, treat that file there as the map is treated.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from typemerge._base.files import Buffer
from typemerge._inputs.objects import InputObject, Scan
from typemerge._placement._table import SectionTable
from typemerge.coff._layout import ImageLayout
from typemerge.coff._object import ObjectFile
from typemerge.coff.directories import Directories
from typemerge.coff.image import Image
from typemerge.pdb._gsi import SymbolRecords

COMMON = "<common>"  # The owner of common symbols, such as C's `int count;`, for which the linker makes the room.


class LinkedImage(NamedTuple):
    """The image as the linker wrote it."""

    image: Image
    layout: ImageLayout
    directories: Directories
    stamped_sections: int  # How many sections it will have once it is stamped, which may add one.


class Group(NamedTuple):
    """The sections of one name, such as .text$mn, which the linker keeps together."""

    section: int  # The number of the image's section that holds them.
    offset: int
    size: int
    name: bytes


class LinkerSymbol(NamedTuple):
    """A public symbol of something that the linker made."""

    name: bytes
    rva: int
    owner: str  # "library:DLL" for an import, or `COMMON`. Any other text stands for the linker itself.


class ImageContents(NamedTuple):
    """What an image was made from."""

    objects: list[InputObject]  # In the order of their modules: the loose ones, and then the members of libraries.
    by_link_exe: bool  # Otherwise lld linked it. The PDB describes what the linker made as that linker would.
    groups: Sequence[Group]
    linker_symbols: Sequence[LinkerSymbol]
    import_libraries: Mapping[str, str | None]  # The path of each, by the owner of its `LinkerSymbol`s.
    not_passed: Mapping[str, Sequence[int]]  # For each "library:object" that is no input, its symbols' addresses.


class Placer(Protocol):
    """Call `choose` first. A method raises `InputError` if the inputs are not those of the image."""

    publics: SymbolRecords  # The records of the image's public symbols. They are complete once all objects are placed.

    def choose(self, scan: Scan) -> ImageContents: ...

    def place(self, obj: InputObject, coff: ObjectFile) -> SectionTable:
        """Any thread may call this, once for each chosen object. `coff` is that object, opened."""

    def place_again(self, obj: InputObject, saved: Buffer) -> SectionTable | None:
        """Called in place of `place` for an object whose module exists already, from the last link or `work_ahead`.

        `saved` is from the table with which that module was built, and the object need not be opened. Return None if
        the linker has kept other sections of it, if another placer wrote `saved`, or if `place` is needed to tell.
        `saved` may come from a file, so raise `Malformed` if it makes no sense.
        """

    def check_gaps(self, is_in_gap: Callable[[int], bool]) -> None:
        """The last call. `is_in_gap` tells whether an address belongs to no section and no linker symbol."""
