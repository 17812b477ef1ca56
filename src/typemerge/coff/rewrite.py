"""Changes, renames, removes and adds the sections of an object, and leaves every other byte as it was.

MSVC ends an object with .chks64, which holds a 64-bit checksum for each section, in order. Its function is not
published. Incremental links compare the values to find what changed, so ours need only follow the contents.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from xxhash import xxh3_64_digest

from typemerge._base.files import Buffer
from typemerge.coff._object import ObjectFile
from typemerge.coff._rewrite import splice_object

DEBUG_CHARACTERISTICS = 0x42300040  # Initialized data, aligned to 4, discardable, readable.
_CHECKSUM_SIZE = 8


class NewSection(NamedTuple):
    name: bytes  # At most 8 bytes.
    data: Buffer
    characteristics: int = DEBUG_CHARACTERISTICS


def rewrite_object(
    data: Buffer,
    *,
    contents: Mapping[int, Buffer] | None = None,
    names: Mapping[int, bytes] | None = None,
    remove: Collection[int] = (),
    add: Sequence[NewSection] = (),
) -> bytearray:
    """The object with these changes. Sections are given by their numbers in `data`, which count from 1.

    A section with new contents keeps its relocations. Symbols keep their indices. Raises `Malformed`, also if a
    section to remove is needed by a relocation, an external symbol or a COMDAT.
    """
    coff = ObjectFile(data)
    changed, added_at = dict(contents or {}), coff.section_count
    for _, number, offset, size in coff.find(b".chks64\0"):
        if size == _CHECKSUM_SIZE * coff.section_count and number not in remove:
            if number == coff.section_count:
                added_at -= 1  # It stays last, in case a linker looks for it only there.
            changed[number] = _checksums(data[offset : offset + size], changed, remove, add, added_at)
            break
    return splice_object(coff, changed, dict(names or {}), remove, list(add), added_at)


def _checksums(
    old: Buffer, changed: Mapping[int, Buffer], remove: Collection[int], add: Sequence[NewSection], added_at: int
) -> bytearray:
    def entry(number: int) -> slice:
        return slice((number - 1) * _CHECKSUM_SIZE, number * _CHECKSUM_SIZE)

    table = bytearray(old)
    for number, content in changed.items():
        # The old value may cover the relocations too, so it is part of the new one.
        table[entry(number)] = xxh3_64_digest(content, seed=int.from_bytes(old[entry(number)], "little"))
    end = added_at * _CHECKSUM_SIZE
    table[end:end] = b"".join(xxh3_64_digest(section.data) for section in add)
    for number in sorted(set(remove), reverse=True):
        del table[entry(number + len(add) if number > added_at else number)]
    return table
