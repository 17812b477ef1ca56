"""Adds, checks or removes the .debug$H sections of one object or archive."""

import os
from contextlib import ExitStack
from typing import BinaryIO

from typemerge._base.errors import InputError, faults_in
from typemerge._base.files import Buffer
from typemerge._base.outputs import Outputs, writing_to
from typemerge._inputs.objects import InputObject
from typemerge._tools.hash.files import (
    IRREGULAR,
    NO_HASHES,
    FileWork,
    Mode,
    Part,
    ScannedFile,
    Verdict,
    compare,
    faults_in_types,
    records_of,
    scan_file,
    why_no_records,
)
from typemerge.coff._object import ObjectFile
from typemerge.coff.archive_writer import ArchiveWriter
from typemerge.coff.identify import FileKind
from typemerge.coff.rewrite import NewSection, rewrite_object
from typemerge.ghash.debug_h import SECTION_NAME, UnusableHashes, pack_debug_h, read_debug_h
from typemerge.ghash.hashed import HashedTypes
from typemerge.ghash.hashers import Hasher


class SectionWork(FileWork[Buffer]):
    """Without `output` the file is replaced, if anything in it changes. With it, a thin archive becomes a full one."""

    def __init__(self, scanned: ScannedFile, mode: Mode, hasher: Hasher, output: str | None) -> None:
        super().__init__(scanned, mode)
        if scanned.kind is FileKind.PDB:
            raise InputError(f"{self.path}: a PDB has no sections; its hashes need --sidecar")
        self._hasher = hasher
        self._output = output
        self._open_files = ExitStack()
        self._staged = self._open_files.enter_context(Outputs())
        self._writer: ArchiveWriter | None = None
        self._content: Buffer | None = None

    def examine(self, part: Part) -> tuple[Verdict, Buffer | None]:
        assert part.obj is not None
        with faults_in(part.name):
            verdict, content = self._examine(part, part.obj)
        if content is None and self._output and self.scanned.thin:
            return verdict, part.obj.view()
        return verdict, content

    def _examine(self, part: Part, obj: InputObject) -> tuple[Verdict, Buffer | None]:
        if self.mode == "strip":
            return (("stripped", ""), _stripped(obj)) if obj.hashes else (("skipped", NO_HASHES), None)
        if reason := why_no_records(part) or _why_ignored(obj):
            return ("skipped", reason), None
        return (_check(obj), None) if self.mode == "check" else _add(obj, self._hasher)

    def collect(self, part: Part, product: Buffer) -> None:
        if part.member is None:
            self._content = product
            return
        with writing_to(self._output or self.path), faults_in(self.path):
            if self._writer is None:
                self._writer = ArchiveWriter(self._open(), self.scanned.file.view(), embed=bool(self._output))
            self._writer.replace(part.member, product)

    def finish(self) -> str | None:
        if self._writer is None and self._content is None and self._output is None:
            return None
        with writing_to(self._output or self.path), faults_in(self.path):
            if self._writer:
                self._writer.finish()
            else:
                self._open().write(self._content or self.scanned.file.view())
            self._writer = self._content = None
            if not self._output:
                self.scanned.file.view(0, 0)  # This raises if a compiler has written the file in the meantime.
            self._staged.commit()
        return self._output or self.path

    def abandon(self) -> None:
        self._writer = self._content = None
        self._open_files.close()

    def _open(self) -> BinaryIO:
        if self._output:
            os.makedirs(os.path.dirname(self._output), exist_ok=True)
            return self._staged.stage(self._output)
        return self._staged.stage(self.path, like=os.stat(self.path))


def refresh_thin_archive(path: str, hasher: Hasher) -> str | None:
    """Bring the sizes that a thin archive records up to date with its members' files."""
    work = SectionWork(scan_file(path), "add", hasher, None)
    try:
        for part in work.scanned.parts:
            if part.obj and part.member and part.obj.size != part.member.size:
                work.collect(part, part.obj.view())
        return work.finish()
    finally:
        work.abandon()


def _why_ignored(obj: InputObject) -> str | None:
    if obj.types and obj.types.name == ".debug$P":
        return "a precompiled header's types (/Yc)"
    return "types that continue a precompiled header's (/Yu)" if obj.reference else None


def _add(obj: InputObject, hasher: Hasher) -> tuple[Verdict, Buffer | None]:
    with faults_in_types(obj):
        records = records_of(obj)
        # As clang would, so that lld merges these types with those of objects that clang hashed.
        types = HashedTypes.compute(records, hasher, fold_shapes=not records.msvc_shape)
    if not types.is_regular:
        return ("skipped", IRREGULAR), None
    section = pack_debug_h(types.digests)
    if obj.hashes is None:
        return ("hashed", ""), rewrite_object(obj.view(), add=[NewSection(SECTION_NAME, section)])
    if bytes(obj.view(obj.hashes)) == section:
        return ("current", ""), None
    return ("hashed", ""), rewrite_object(obj.view(), contents={obj.hashes.number: section})


def _check(obj: InputObject) -> Verdict:
    if obj.hashes is None:
        return "skipped", NO_HASHES
    try:
        with faults_in_types(obj):
            records = records_of(obj)
            stored = read_debug_h(obj.view(obj.hashes), records)
            types = HashedTypes.compute(records, stored.hasher, fold_shapes=stored.folded)
    except UnusableHashes as refusal:
        return "stale", refusal.reason
    return compare(".debug$H", stored, types.digests) if types.is_regular else ("skipped", IRREGULAR)


def _stripped(obj: InputObject) -> Buffer:
    data = obj.view()
    return rewrite_object(data, remove=[number for _, number, _, _ in ObjectFile(data).find(SECTION_NAME)])
