"""Rewrites objects to refer to the pack's server, and decides which ones must stay as they are.

An object names the server by its GUID, which is known only when all types are merged. So the index maps wait in a file
meanwhile: in memory they would grow with the inputs and not with the unique types.
"""

import threading
from collections.abc import Iterable
from functools import cache
from typing import IO, NamedTuple

from xxhash import xxh3_64_hexdigest

from typemerge._base.errors import Malformed, faults_in
from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._inputs.dependencies import Dependencies
from typemerge._inputs.objects import InputObject
from typemerge._inputs.servers import Server
from typemerge._tools.pack._renumber import Renumberer, Unsafe, count_dropped
from typemerge._tools.pack.server import reference_section, unique_name
from typemerge._tools.pieces import Piece
from typemerge.codeview.index_map import IndexMap, Space
from typemerge.codeview.references import C13_SIGNATURE, TYPESERVER2
from typemerge.coff._object import ObjectFile
from typemerge.coff.rewrite import rewrite_object


class Outcome(NamedTuple):
    data: Buffer
    packed: bool = False
    why_not: str = ""  # Empty if it is packed, or has no types.
    warn: bool = False
    server: tuple[Server, str] | None = None  # Its own server, which must come along under this name.


class _Saved(NamedTuple):
    borrowed: Buffer
    offset: int
    size: int


class Packer:
    def __init__(self, dependencies: Dependencies, spill: IO[bytes]) -> None:
        self._dependencies = dependencies
        self._spill = spill
        self._lock = threading.Lock()
        self._maps: dict[InputObject, IndexMap | _Saved] = {}
        self._obstacles: dict[InputObject, str] = {}
        self._shared_gaps: dict[Server | InputObject | None, bool] = {}
        self._name_of = cache(lambda server: unique_name(xxh3_64_hexdigest(server.file.view())))
        self._used_creators = set(dependencies.pch_object_of.values())
        self._needed_by: dict[InputObject, InputObject] = {}
        self._reference = b""

    def keep_map(self, obj: InputObject, index_map: IndexMap | None) -> Task:
        """The continuation of the merge."""
        yield from ()
        if index_map is None or obj.types is None:
            return
        if self._has_gaps(obj, index_map):
            self._obstacles[obj] = "its types include records of an unknown kind"
        elif obj in self._dependencies.pch_object_of:
            # Its /Yc object may be written first, and must know by then whether this one still needs it.
            self._renumber(obj, obj.view(), index_map)
        if obj in self._dependencies.server_of:
            self._maps[obj] = index_map
            return
        with self._lock:
            self._maps[obj] = _Saved(index_map.types.borrowed, self._spill.tell(), len(index_map.types.own))
            self._spill.write(index_map.types.own)

    def refer_to(self, guid: bytes, path: str) -> None:
        """Call this between the merge and `rewrite`."""
        self._reference = reference_section(guid, path)
        for user, pch_object in self._dependencies.pch_object_of.items():
            if user in self._obstacles:
                self._needed_by.setdefault(pch_object, user)

    def rewrite(self, piece: Piece) -> Outcome:
        obj, data = piece.obj, piece.obj.view()
        if piece.unusable:
            return Outcome(data, why_not=str(piece.unusable).removeprefix(f"{obj.name}: "), warn=True)
        if obj.types is None:
            return Outcome(data)
        if obj not in self._maps:  # The search for it has given the warning.
            return Outcome(data, why_not="the file that holds its types is missing")
        if obj in self._needed_by:
            return Outcome(data, why_not=f"{self._needed_by[obj].name} still needs its precompiled types", warn=True)
        if obj.precompiled and obj not in self._used_creators:
            return Outcome(data, why_not="the users of its precompiled types are not in this pack")
        with faults_in(obj.name):
            contents = None if obj in self._obstacles else self._renumber(obj, data, self._load(obj))
            if contents is None:
                return self._unpacked(obj, data)
            contents[obj.types.number] = self._reference
            names = {obj.types.number: b".debug$T"} if obj.types.name != ".debug$T" else {}
            hashes = [number for _, number, _, _ in ObjectFile(data).find(b".debug$H")]
            return Outcome(rewrite_object(data, contents=contents, names=names, remove=hashes), packed=True)

    def _renumber(self, obj: InputObject, data: memoryview, index_map: IndexMap) -> dict[int, Buffer] | None:
        """The new symbol sections, or None if there is an obstacle."""
        try:
            coff = ObjectFile(data)
            if len(coff.find(b".debug$T") + coff.find(b".debug$P")) > 1:
                self._obstacles[obj] = "it has more than one type section"
                return None
            return Renumberer(index_map).sections(data, coff.find(b".debug$S"))
        except Unsafe as obstacle:
            self._obstacles[obj] = f"offset {obstacle.offset:#x}: {obstacle.cause}"
            return None
        except Malformed as fault:
            raise fault.within(obj.name) from None

    def _unpacked(self, obj: InputObject, data: memoryview) -> Outcome:
        """A /Zi object would not find its server from the new folder, and many servers are called vc140.pdb."""
        outcome = Outcome(data, why_not=self._obstacles[obj], warn=True)
        if (server := self._dependencies.server_of.get(obj)) is None:
            return outcome
        assert obj.types is not None
        name = self._name_of(server)
        _, _, guid, age = TYPESERVER2.unpack_from(data, obj.types.offset + len(C13_SIGNATURE))
        moved = rewrite_object(data, contents={obj.types.number: reference_section(guid, name, age)})
        return outcome._replace(data=moved, server=(server, name))

    def _has_gaps(self, obj: InputObject, index_map: IndexMap) -> bool:
        """Whether the merge left out records that a linker might understand."""
        if server := self._dependencies.server_of.get(obj):
            return self._has_shared_gaps(server, (space.own for space in index_map))
        end_marks = 1 if obj.precompiled else 0
        pch_object = self._dependencies.pch_object_of.get(obj)
        return count_dropped(index_map.types.own) > end_marks or self._has_shared_gaps(
            pch_object, [index_map.types.borrowed]
        )

    def _has_shared_gaps(self, owner: Server | InputObject | None, runs: Iterable[Buffer]) -> bool:
        if owner not in self._shared_gaps:
            self._shared_gaps[owner] = any(map(count_dropped, runs))
        return self._shared_gaps[owner]

    def _load(self, obj: InputObject) -> IndexMap:
        saved = self._maps[obj]
        if isinstance(saved, IndexMap):
            return saved
        with self._lock:
            self._spill.seek(saved.offset)
            space = Space(saved.borrowed, self._spill.read(saved.size))
        return IndexMap(space, space)
