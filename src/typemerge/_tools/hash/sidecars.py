"""Writes, checks or deletes the sidecar of one object, archive or PDB."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeAlias

from typemerge._base.errors import InputError, OutputError, describe, faults_in
from typemerge._base.files import Buffer, open_input
from typemerge._base.outputs import write_file
from typemerge._inputs.dependencies import resolve_dependencies
from typemerge._inputs.objects import InputObject
from typemerge._inputs.servers import ServerFinder
from typemerge._merge.digest_sources import open_sidecar
from typemerge._tools.hash.work import IRREGULAR, NO_HASHES, FileWork, Mode, Verdict, compare, records_of
from typemerge._tools.pieces import Piece, Source
from typemerge.codeview._ids import move_source_lines
from typemerge.codeview._kinds import FIRST_INDEX
from typemerge.codeview.index_map import ENTRY_SIZE
from typemerge.codeview.references import PrecompReference
from typemerge.coff.identify import FileKind
from typemerge.ghash.debug_h import UnusableHashes
from typemerge.ghash.hashed import Base, HashedTypes, hash_streams
from typemerge.ghash.hashers import Hasher
from typemerge.ghash.sidecar import SUFFIX, could_be_sidecar, entry_key, pack_sidecar
from typemerge.pdb import tpi
from typemerge.pdb.names import StringTable
from typemerge.pdb.reader import PdbReader

_Runs: TypeAlias = list[tuple[HashedTypes, Base | None]]


class Bases:
    """The precompiled types that the /Yu objects among the inputs continue."""

    def __init__(self, sources: Iterable[Source], warn: Callable[[str], None]) -> None:
        objs = [piece.obj for source in sources for piece in source.pieces]
        users = [obj for obj in objs if isinstance(obj.reference, PrecompReference)]
        self.pch_object_of = resolve_dependencies(users, (), objs, ServerFinder(None, ()), warn).pch_object_of
        self.hashed = cache(self._hash)

    @staticmethod
    def _hash(pch_object: InputObject, hasher: Hasher) -> Base:
        with records_of(pch_object) as records:
            return HashedTypes.compute(records, hasher).as_base(records.end_precomp)


class SidecarWork(FileWork):
    def __init__(self, source: Source, mode: Mode, hasher: Hasher, bases: Bases) -> None:
        super().__init__(source, mode)
        self._sidecar = self.path + SUFFIX
        self._exists = os.path.exists(self._sidecar)
        self._hasher = hasher
        self._bases = bases
        self._entries: dict[bytes, Buffer] = {}
        self.unfinished.callback(self._entries.clear)

    def examine(self, piece: Piece) -> tuple[Verdict, None]:
        if reason := self.why_no_records(piece):
            return ("skipped", reason), None
        if self.mode != "add" and not self._exists:
            return NO_HASHES, None
        if self.mode == "strip":
            return ("stripped", ""), None
        if piece.obj.reference and piece.obj not in self._bases.pch_object_of:
            return ("skipped", "a /Yc object that is not among the inputs"), None
        try:
            hasher = open_sidecar(self._sidecar).hasher() if self.mode == "check" else self._hasher
        except UnusableHashes as refusal:
            return ("stale", refusal.reason), None
        runs = self._hash_pdb(hasher) if self.source.kind is FileKind.PDB else self._hash_object(piece.obj, hasher)
        keyed = {entry_key(types.source, base, hasher): types for types, base in runs if types.is_regular}
        if not keyed:
            return IRREGULAR, None
        verdict = self._check(keyed) if self._exists else ("stale", "")
        if self.mode == "check":
            return verdict, None
        self._entries.update({key: types.digests.values for key, types in keyed.items()})
        return verdict if verdict[0] == "current" else ("hashed", ""), None

    def finish(self) -> str | None:
        if self.mode == "strip" and self._exists:
            if not could_be_sidecar(open_input(self._sidecar)[1]):
                raise InputError(f"{self._sidecar}: not a file of hashes, so it is not deleted")
            try:
                os.unlink(self._sidecar)
            except OSError as error:
                raise OutputError(f"{self._sidecar}: cannot delete: {describe(error)}") from None
            return self._sidecar
        if not self._entries:
            return None
        content = pack_sidecar(self._hasher, self._entries)
        if self._exists and bytes(open_input(self._sidecar)[1]) == content:
            return None
        write_file(self._sidecar, content)
        return self._sidecar

    def _hash_object(self, obj: InputObject, hasher: Hasher) -> _Runs:
        base = self._bases.hashed(self._bases.pch_object_of[obj], hasher) if obj.reference else None
        with records_of(obj, base) as records:
            return [(HashedTypes.compute(records, hasher, base), base)]

    def _hash_pdb(self, hasher: Hasher) -> _Runs:
        pdb = PdbReader(self.path, self.source.file.view())
        types, items = pdb.tpi()[1], ipi[1] if (ipi := pdb.ipi()) else None
        # A link hashes them after this step. They match if it has named no other source file before.
        with faults_in(self.path, "IPI" if ipi else "TPI", tpi.HEADER.size):
            move_source_lines(types if items is None else items, pdb.strings(), StringTable().add)
        return hash_streams(self.path, tpi.HEADER.size, types, items, hasher)

    def _check(self, keyed: dict[bytes, HashedTypes]) -> Verdict:
        verdicts = []
        try:
            sidecar = open_sidecar(self._sidecar)
            for key, types in keyed.items():
                records = types.source
                stored = sidecar.digests(key, types.digests.hasher, records.count)
                first = FIRST_INDEX + (0 if records.separate_items else len(records.borrowed) // ENTRY_SIZE)
                verdicts.append(compare(self._sidecar, stored, types.digests, first))
        except UnusableHashes as refusal:
            return "stale", refusal.reason
        return next((verdict for verdict in verdicts if verdict[0] == "stale"), verdicts[0])
