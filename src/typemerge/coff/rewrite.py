"""Changes, renames, removes and adds the sections of an object, and leaves every other byte as it was.

MSVC ends an object with .chks64, which holds a 64-bit checksum for each section, in order. Its function is not
published. Incremental links compare the values to find what changed, so ours need only follow the contents.
"""

from collections.abc import Collection, Mapping

from xxhash import xxh3_64_digest

from typemerge._base.files import Buffer
from typemerge.coff._object import ObjectFile
from typemerge.coff._rewrite import splice_object

_CHECKSUM_SIZE = 8


def rewrite_object(
    data: Buffer,
    *,
    contents: Mapping[int, Buffer] | None = None,
    names: Mapping[int, bytes] | None = None,
    remove: Collection[int] = (),
    add: tuple[bytes, Buffer] | None = None,
) -> bytearray:
    """The object with these changes. Sections are given by their numbers in `data`, which count from 1.

    `add` is the name and the data of a new debug section. Names have at most 8 bytes.
    A section with new contents keeps its relocations. Symbols keep their indices. Raises `Malformed`, also if a
    section to remove is needed by a relocation, an external symbol or a COMDAT.
    """
    coff = ObjectFile(data)
    changed, added_at = dict(contents or {}), coff.section_count
    for _, number, offset, size in coff.find(b".chks64\0"):
        if size == _CHECKSUM_SIZE * coff.section_count and number not in remove:
            if number == coff.section_count:
                added_at -= 1  # It stays last, in case a linker looks for it only there.
            table = bytearray(data[offset : offset + size])
            for which, content in changed.items():
                # The old value may cover the relocations too, so it is part of the new one.
                table[_entry(which)] = xxh3_64_digest(content, seed=int.from_bytes(table[_entry(which)], "little"))
            if add:
                table[added_at * _CHECKSUM_SIZE : added_at * _CHECKSUM_SIZE] = xxh3_64_digest(add[1])
            for which in sorted(set(remove), reverse=True):
                del table[_entry(which + 1 if add and which > added_at else which)]
            changed[number] = table
            break
    return splice_object(coff, changed, names or {}, remove, add, added_at)


def _entry(number: int) -> slice:
    return slice((number - 1) * _CHECKSUM_SIZE, number * _CHECKSUM_SIZE)
