"""A TPI and an IPI in memory: whole tables for numpy, and single records for what is reported.

A *tag* is a class, structure, union or enum. Most records name one through a forward reference, which has only its
name and unique name; the definitions that go with it are those with the same *key*.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from typemerge._base.errors import InputError, faults_in
from typemerge._base.files import Buffer
from typemerge._base.text import decode
from typemerge._tools.explain import _decode, _survey
from typemerge._tools.explain.records import Member, Tag, Type, built_in, read_name, read_type
from typemerge.codeview._kinds import FIRST_INDEX, FORWARD_REFERENCE, SCOPED, Leaf
from typemerge.codeview._types import TypeRecords
from typemerge.pdb import tpi

Array: TypeAlias = NDArray[Any]

# The rows of _survey.pyx.
_TAG_ROW = np.dtype(
    [("name", "u8"), ("identity", "u8"), ("family", "u8"), ("index", "u4"), ("properties", "u2"), ("unnamed", "u2")]
)
_LINE_ROW = np.dtype(
    [("index", "u4"), ("type", "u4"), ("file", "u4"), ("line", "u4"), ("module", "u2"), ("in_names", "u2")]
)


class Source(NamedTuple):
    file: str
    line: int


class SourceLine(NamedTuple):
    item: int  # The index of the record that says so.
    source: Source
    module: int  # Counted from 1; 0 if it is not known.


def entry_of(index: Any, item: bool = False) -> Any:
    """What an index map holds for a merged index, or for each of an array of them."""
    return index * 2 + item


def kind_name(kind: int) -> str:
    try:
        return Leaf(kind).name
    except ValueError:
        return f"kind {kind:#06x}"


class Lookup:
    """Finds the values that go with a key."""

    def __init__(self, keys: Array, values: Array) -> None:
        order = np.argsort(keys, kind="stable")
        self._keys, self._values = keys[order], values[order]

    def all(self, key: int) -> list[int]:
        wanted = self._keys.dtype.type(key)  # A Python integer would make numpy convert all the keys.
        start, end = self._keys.searchsorted(wanted), self._keys.searchsorted(wanted, "right")
        return list(self._values[start:end].tolist())

    def first(self, keys: Array, otherwise: Array | int) -> Array:
        if not len(self._keys):
            return np.broadcast_to(otherwise, keys.shape)
        at = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return np.where(self._keys[at] == keys, self._values[at], otherwise)


class Catalog:
    def __init__(self, name: str, types: Buffer, items: Buffer, strings: bytes) -> None:
        self.name = name
        with faults_in(name, "TPI", tpi.HEADER.size):
            self.types = TypeRecords(types)
        with faults_in(name, "IPI", tpi.HEADER.size):
            self.items = TypeRecords(items)
        self.tags: Array = np.frombuffer(_survey.tags(self.types), _TAG_ROW)
        self.tag_indices: Array = self.tags["index"].copy()  # numpy would copy them for each search.
        self.defined: Array = self.tags["properties"] & FORWARD_REFERENCE == 0  # Which of `tags` are definitions.
        self.entry_limit: int = entry_of(FIRST_INDEX + max(self.types.count, self.items.count))
        self._streams = (self.types, "TPI"), (self.items, "IPI")
        self._strings = strings
        self._decoded: dict[int, Type] = {}

    @cached_property
    def keys(self) -> Array:
        """The unique name's hash for each tag. One without, as in C, takes that of a namesake, or else its name's."""
        tags = self.tags
        keys: Array = tags["identity"].copy()
        bare = keys == 0
        names = tags["name"][bare]
        lenders = tags[np.isin(tags["name"], names) & ~bare & self.defined & (tags["properties"] & SCOPED == 0)]
        keys[bare] = Lookup(lenders["name"], lenders["identity"]).first(names, names)
        return keys

    @cached_property
    def fingerprints(self) -> Array:
        """One for each row of `tags`."""
        return np.frombuffer(_survey.fingerprints(self.types), np.uint64).take(self.tag_indices - FIRST_INDEX)

    @cached_property
    def lines(self) -> Array:
        with faults_in(self.name, "IPI", tpi.HEADER.size):
            return np.frombuffer(_survey.source_lines(self.items), _LINE_ROW)

    @cached_property
    def lines_of(self) -> Lookup:
        """From a type's index to rows of `lines`."""
        return Lookup(self.lines["type"], np.arange(len(self.lines)))

    @cached_property
    def _definitions(self) -> tuple[Lookup, Lookup]:
        indices = self.tag_indices[self.defined]
        return Lookup(self.keys[self.defined], indices), Lookup(self.tags["name"][self.defined], indices)

    def row_of(self, index: int) -> int:
        return int(self.tag_indices.searchsorted(np.uint32(index)))

    def definitions(self, index: int) -> list[int]:
        """Those that the tag at `index` may stand for."""
        if not self.tag(index).properties & FORWARD_REFERENCE:
            return [index]
        namesakes = self._definitions[1].all(self.tags["name"][self.row_of(index)])
        return self.versions(index) or [other for other in namesakes if not self.tag(other).unique_name]

    def versions(self, index: int) -> list[int]:
        """All definitions with the key of the tag at `index`."""
        return self._definitions[0].all(self.keys[self.row_of(index)])

    def record(self, index: int, item: bool = False) -> bytes:
        records, part = self._streams[item]
        if not 0 <= index - FIRST_INDEX < records.count:
            extent = f"ends at {FIRST_INDEX + records.count - 1:#x}" if records.count else "is empty"
            raise InputError(f"{self.name}: no record has the index {index:#x}; the {part} {extent}")
        return records.record(index - FIRST_INDEX)

    @contextmanager
    def reading(self, index: int, item: bool = False) -> Iterator[bytes]:
        """Yield a record, and give its place to any fault that is found in it."""
        record, (records, part) = self.record(index, item), self._streams[item]
        with faults_in(self.name, part, tpi.HEADER.size + records.offset(index - FIRST_INDEX)):
            yield record

    def type(self, index: int) -> Type:
        if index < FIRST_INDEX:
            return built_in(index)
        if index not in self._decoded:
            if len(self._decoded) > 100_000:  # A dump of everything would keep it all.
                self._decoded.clear()
            with self.reading(index) as record:
                self._decoded[index] = read_type(record)
        return self._decoded[index]

    def tag(self, index: int) -> Tag:
        found = self.type(index)
        if not isinstance(found, Tag):
            raise InputError(f"{self.name}: type {index:#x} is no class, union or enum")
        return found

    def members(self, field_list: int) -> list[Member]:
        """Those of a field list and its continuations."""
        found: list[Member] = []
        pending, seen = [field_list], set()
        while pending:
            if (index := pending.pop()) >= FIRST_INDEX and index not in seen:
                seen.add(index)
                with self.reading(index) as record:
                    for kind, of, value, name, pointer, slot in _decode.members(record):
                        if kind == Leaf.LF_INDEX:
                            pending.append(of)
                        else:
                            found.append(Member(kind, of, value, decode(name), pointer, slot))
        return found

    def source_lines(self, index: int) -> list[SourceLine]:
        return [self.source_line(row) for row in self.lines_of.all(index)]

    def source_line(self, row: int) -> SourceLine:
        index, _, file, line, module, in_names = self.lines[row].tolist()
        name = decode(self._strings[file : self._strings.find(b"\0", file)]) if in_names else self.string(file)
        return SourceLine(index, Source(name, line), module)

    def string(self, item: int) -> str:
        """An LF_STRING_ID's text. A long one starts in a list of others."""
        lists = self._ids_in(item)
        return "".join(map(self.item_name, [*(part for found in lists for part in self._ids_in(found)), item]))

    def item_name(self, item: int) -> str:
        if item < FIRST_INDEX:
            return ""
        with self.reading(item, True) as record:
            return read_name(record)

    def _ids_in(self, item: int) -> list[int]:
        if item < FIRST_INDEX:
            return []
        with self.reading(item, True) as record:
            return [index for index, is_item in _decode.references(record) if is_item and index >= FIRST_INDEX]
