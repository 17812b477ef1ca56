"""Gives the image the name of its PDB. The image is hashed beside other work, and stamped once there is a GUID."""

import os

from xxhash import xxh3_128

from typemerge._base.outputs import writing_to
from typemerge._base.session import NamedTask, Session
from typemerge.coff.stamp import Stamp, copy_image, write_stamp

_PIECE = 8 << 20


class StampedImage:
    """Run `tasks`, then have `choose_guid` called, and then call `finish`."""

    def __init__(self, session: Session, stamp: Stamp) -> None:
        self._session = session
        self._stamp = stamp
        self._path = stamp.destination or stamp.image.name
        # The user's own image must not be lost, so it is copied. One that the drop-in has just had linked need not be.
        self._is_copied = not stamp.destination or stamp.gap > 0 or stamp.end is not None
        like, source = (os.stat(stamp.image.name), None) if self._is_copied else (None, stamp.image.name)
        self._file = session.outputs.stage(self._path, like, source)
        self._hash = xxh3_128()

    def tasks(self) -> list[NamedTask]:
        copy = [NamedTask.of("copy image", self._copy)] if self._is_copied else []
        return [*copy, NamedTask.of("hash image", self._hash_image)]

    def choose_guid(self, pdb_digest: bytes) -> bytes:
        """The first half follows the PDB's content, and the second the image's.

        A linker's own GUID is not kept: it follows the image alone, which a moved source line does not change. A stamp
        changes the image, so one that was stamped for this same PDB keeps its GUID, and stamping again changes nothing.
        """
        half, old = len(pdb_digest) // 2, self._stamp.image.record
        if old and old.guid[:half] == pdb_digest[:half]:
            return old.guid
        return pdb_digest[:half] + self._hash.digest()[half:]

    def finish(self, guid: bytes) -> None:
        with self._session.phase("stamp image"), writing_to(self._path):
            write_stamp(self._stamp, guid, 1, self._file)
            self._session.outputs.put_last(self._file)

    def _copy(self) -> None:
        with writing_to(self._path):
            copy_image(self._stamp, self._file)

    def _hash_image(self) -> None:
        file = self._stamp.image.file
        for at in range(0, file.size, _PIECE):
            self._hash.update(file.view(at, _PIECE))
