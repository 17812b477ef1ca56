"""Adds, checks or removes the .debug$H sections of one object or archive."""

import os
from typing import BinaryIO

from typemerge._base.errors import InputError, faults_in
from typemerge._base.files import Buffer
from typemerge._base.outputs import Outputs, writing_to
from typemerge._inputs.objects import InputObject
from typemerge._tools.hash.work import IRREGULAR, NO_HASHES, FileWork, Mode, Verdict, compare, records_of
from typemerge._tools.pieces import Copy, Piece, Source
from typemerge.coff._object import ObjectFile
from typemerge.coff.identify import FileKind
from typemerge.coff.rewrite import rewrite_object
from typemerge.ghash.debug_h import SECTION_NAME, UnusableHashes, pack_debug_h, read_debug_h
from typemerge.ghash.hashed import HashedTypes
from typemerge.ghash.hashers import Hasher


class SectionWork(FileWork):
    """Without `output` the file is replaced, if anything in it changes. With it, a thin archive becomes a full one."""

    def __init__(self, source: Source, mode: Mode, hasher: Hasher, output: str | None) -> None:
        super().__init__(source, mode)
        if source.kind is FileKind.PDB:
            raise InputError(f"{self.path}: a PDB has no sections; its hashes need --sidecar")
        self._hasher = hasher
        self._output = output
        self._staged = self.unfinished.enter_context(Outputs())
        self._copy = Copy(source, self._open, embed=bool(output))
        self.unfinished.callback(self._copy.release)

    def examine(self, piece: Piece) -> tuple[Verdict, Buffer | None]:
        with faults_in(piece.obj.name):
            verdict, content = self._examine(piece, piece.obj)
        if content is None and self._output and self.source.thin:
            return verdict, piece.obj.view()
        return verdict, content

    def _examine(self, piece: Piece, obj: InputObject) -> tuple[Verdict, Buffer | None]:
        if self.mode == "strip":
            return (("stripped", ""), _stripped(obj)) if obj.hashes else (NO_HASHES, None)
        if reason := self.why_no_records(piece) or _why_ignored(obj):
            return ("skipped", reason), None
        return (_check(obj), None) if self.mode == "check" else _add(obj, self._hasher)

    def collect(self, piece: Piece, content: Buffer) -> None:
        with writing_to(self._output or self.path):
            self._copy.replace(piece, content)

    def finish(self) -> str | None:
        if not (self._copy.is_changed or self._output):
            return None
        with writing_to(self._output or self.path):
            self._copy.finish()
            if not self._output:
                self.source.file.view(0, 0)  # This raises if a compiler has written the file in the meantime.
            self._staged.commit()
        return self._output or self.path

    def _open(self) -> BinaryIO:
        if self._output:
            os.makedirs(os.path.dirname(self._output), exist_ok=True)
            return self._staged.stage(self._output)
        return self._staged.stage(self.path, like=os.stat(self.path))


def refresh_thin_archive(source: Source, hasher: Hasher) -> str | None:
    """Bring the sizes that a thin archive records up to date with its members' files."""
    work = SectionWork(source, "add", hasher, None)
    with work.unfinished:
        for piece in source.pieces:
            if piece.member and piece.obj.size != piece.member.size:
                work.collect(piece, piece.obj.view())
        return work.finish()


def _why_ignored(obj: InputObject) -> str | None:
    if obj.types and obj.types.name == ".debug$P":
        return "a precompiled header's types (/Yc)"
    return "types that continue a precompiled header's (/Yu)" if obj.reference else None


def _add(obj: InputObject, hasher: Hasher) -> tuple[Verdict, Buffer | None]:
    with records_of(obj) as records:
        # As clang would, so that lld merges these types with those of objects that clang hashed.
        types = HashedTypes.compute(records, hasher, fold_shapes=not records.msvc_shape)
    if not types.is_regular:
        return IRREGULAR, None
    section = pack_debug_h(types.digests)
    if obj.hashes is None:
        return ("hashed", ""), rewrite_object(obj.view(), add=(SECTION_NAME, section))
    if bytes(obj.view(obj.hashes)) == section:
        return ("current", ""), None
    return ("hashed", ""), rewrite_object(obj.view(), contents={obj.hashes.number: section})


def _check(obj: InputObject) -> Verdict:
    if obj.hashes is None:
        return NO_HASHES
    try:
        with records_of(obj) as records:
            stored = read_debug_h(obj.view(obj.hashes), records)
            types = HashedTypes.compute(records, stored.hasher, fold_shapes=stored.folded)
    except UnusableHashes as refusal:
        return "stale", refusal.reason
    return compare(".debug$H", stored, types.digests) if types.is_regular else IRREGULAR


def _stripped(obj: InputObject) -> Buffer:
    data = obj.view()
    return rewrite_object(data, remove=[number for _, number, _, _ in ObjectFile(data).find(SECTION_NAME)])
