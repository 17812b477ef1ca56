"""Checks the info stream and /names, and the serialized map that the info stream shares with the hash adjusters."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from typemerge._base.errors import Malformed
from typemerge._base.text import decode
from typemerge._tools.verify.findings import Log, Place
from typemerge.pdb import info, names
from typemerge.pdb._hashes import name_hash
from typemerge.pdb.container.msf import words
from typemerge.pdb.container.reader import ContainerReader
from typemerge.pdb.cursor import Cursor
from typemerge.pdb.info import Info, SerializedMap

_LATEST_VERSION = 20140508
_LONGEST_NAME = 4096


def check_info(msf: ContainerReader, place: Place) -> Info | None:
    """None if the stream cannot be read."""
    with place.reading("info-stream"):
        data = msf.stream(info.STREAM)
        parsed = info.read_info(data)
        if not info.VERSION_VC70 <= parsed.version <= _LATEST_VERSION:
            place.error("info-stream", 0, f"version {parsed.version} is none of Visual C++ 7 or later")
        _check_named_streams(Cursor(data, info.HEADER.size), len(msf.sizes), place)
        return parsed
    return None


def _check_named_streams(cursor: Cursor, stream_count: int, place: Place) -> None:
    strings = bytes(cursor.take(cursor.u32("the stream names"), "the stream names"))
    at = cursor.offset
    table = info.read_map(cursor, "the map of named streams")
    hashes = []
    for offset, stream in table.pairs:
        name = name_at(strings, offset)
        hashes.append(info.stream_name_hash(name or b""))
        if name is None:
            place.error("info-stream", at, f"no terminated stream name is at offset {offset:#x} of the names")
        elif stream >= stream_count:
            place.error("named-streams", at, f"{decode(name)} is stream {stream}, which does not exist")
    for position in check_map(table, hashes, place, at):
        if (name := name_at(strings, table.pairs[position][0])) is not None:
            place.error("named-streams", at, f"a search does not reach the slot of {decode(name)}")


def name_at(strings: bytes, offset: int) -> bytes | None:
    """Many entries can name one string, so the search for its end needs a bound."""
    end = strings.find(b"\0", offset, offset + _LONGEST_NAME)
    return strings[offset:end] if end >= 0 else None


def check_map(table: SerializedMap, hashes: Sequence[int], place: Place, at: int) -> list[int]:
    """Return the positions of the pairs that a search, which starts at the hash and ends at a free slot, would miss."""
    if table.present & table.deleted:
        place.error("map-counts", at, "a slot of the map is both present and deleted")
    # Microsoft's library grows a map before it adds a pair, so the last one added may pass two thirds.
    if table.size > table.capacity * 2 // 3 + 1 or not table.capacity:
        place.error("map-counts", at, f"the map has {table.size:,} pairs in {table.capacity:,} slots")
    elif table.present.bit_count() != table.size:
        place.error("map-counts", at, f"the map has {table.size:,} pairs, and marks {table.present.bit_count():,}")
    elif table.present.bit_length() > table.capacity:
        place.error("map-counts", at, f"the map marks a slot past its {table.capacity:,}")
    else:
        return list(_unreachable(table, hashes))
    return []


def _unreachable(table: SerializedMap, hashes: Sequence[int]) -> Iterator[int]:
    taken = _bits(table.present | table.deleted)[: table.capacity]
    wrapped = len(taken) - len(taken.rstrip("1")) if len(taken) == table.capacity else 0
    previous, run_start = 0, -wrapped
    for position, present in enumerate(re.finditer("1", _bits(table.present))):
        slot = present.start()
        if (free := taken.rfind("0", previous, slot)) >= 0:
            run_start = free + 1
        previous = slot
        if (slot - hashes[position]) % table.capacity > slot - run_start:
            yield position


def _bits(bit_set: int) -> str:
    return f"{bit_set:b}"[::-1]


def check_names(msf: ContainerReader, parsed: Info, log: Log) -> bytes:
    """Return the strings, which are none if there is no such stream or it cannot be read."""
    if names.STREAM_NAME not in parsed.named_streams:
        return b""
    place, strings = log.at("/names"), b""
    with place.reading("names-lookup"):
        data = msf.stream(parsed.named_streams[names.STREAM_NAME])
        strings = names.read_strings(data)
        _, version, _ = names.HEADER.unpack_from(data)
        if version not in (1, 2):
            raise Malformed(0, f"the version is {version}, not 1 or 2")
        cursor = Cursor(data, names.HEADER.size + len(strings))
        capacity = cursor.u32("the hash table")
        at = cursor.offset
        slots = cursor.take(4 * capacity, "the hash table")
        used = _check_slots(strings, words(slots), version, place, at)
        if used == capacity:
            place.error("names-free-slot", at, "no slot is free, so the search for a new name would never end")
        if (count := cursor.u32("the number of names")) != used:
            place.error("names-lookup", at + len(slots), f"{count:,} names are counted, and {used:,} have slots")
    return strings


def _check_slots(strings: bytes, slots: Sequence[int], version: int, place: Place, at: int) -> int:
    """Return the number of those in use. The first is at offset `at`."""
    unlisted = names.strings_by_offset(strings)
    hash_of = name_hash if version == 1 else _hash_v2
    run = len(list(takewhile(bool, reversed(slots))))  # The used slots right before this one, from which a probe comes.
    for slot, offset in enumerate(slots):
        if offset and offset not in unlisted:
            place.error("names-lookup", at + 4 * slot, f"no string of its own starts at offset {offset:#x}")
        elif offset and (slot - (home := hash_of(unlisted.pop(offset)) % len(slots))) % len(slots) > run:
            cause = f"a search from slot {home} does not reach the string at offset {offset:#x}"
            place.error("names-lookup", at + 4 * slot, cause)
        run = run + 1 if offset else 0
    for offset, name in unlisted.items():
        if offset and name:
            place.error("names-lookup", names.HEADER.size + offset, "no slot holds this string")
    return len(slots) - slots.count(0)


def _hash_v2(name: bytes) -> int:
    """Microsoft's LHashPbCbV2: whole words, and then the bytes that are left."""
    value, split = 0xB170A1BF, len(name) & ~3
    for part in (*words(name[:split]), *name[split:]):
        value = (value + part) * 1025 & 0xFFFFFFFF
        value ^= value >> 6
    return value * 1664525 + 1013904223 & 0xFFFFFFFF
