"""The objects that a link took from lld's ThinLTO cache, or put there.

With a cache, lld saves each ThinLTO object as an empty file, and does not say which entries it used. Their access times
do: lld reads exactly those. The map then shows by their symbols which is which.
"""

from __future__ import annotations

import os
import shutil
import struct
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from typemerge._base.errors import InputError, Malformed
from typemerge._base.files import open_input
from typemerge._base.outputs import writing_to
from typemerge._dropin.locks import lock_file

_ENTRY = "llvmcache-"
_EARLIER_NS = 3 * 10**9  # More than one tick of any file system's clock.
_SYMBOL = {False: struct.Struct("<8sIhHBB"), True: struct.Struct("<8sIiHBB")}  # By whether it is a /bigobj.
_LONG_NAME = struct.Struct("<II")  # Zero, and an offset in the string table.
_ENOUGH_VOTES = 50


class LtoCache(ExitStack):
    """Links that share a cache take turns, since each would see the other's reads. `close` ends the turn."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = folder
        self._before: dict[str, int] = {}  # Each entry's access time.

    def take_turn(self) -> None:
        folder = self._folder
        with writing_to(folder):
            os.makedirs(folder, exist_ok=True)
            self.enter_context(lock_file(lock := os.path.join(folder, "typemerge.lock")))
            self._check_access_times(lock)
            self._before = {entry.name: _make_next_read_show(entry.path) for entry in self._entries()}

    def fill(self, empty: Sequence[str], map_path: str) -> None:
        """Copy each entry that was used over the empty file that stands for it."""
        used = sorted(e.path for e in self._entries() if self._before.get(e.name) != os.stat(e.path).st_atime_ns)
        if len(used) != len(empty):
            raise InputError(f"{self._folder}: {len(used):,} of its entries were used for {len(empty):,} objects")
        free: dict[bytes, list[str]] = {}
        for path in empty:
            free.setdefault(os.fsencode(os.path.basename(path)), []).append(path)
        owners = _owners_by_symbol(map_path, free)
        unplaced = []
        for entry in used:
            if paths := free.get(_owner_of(entry, owners)):
                shutil.copyfile(entry, paths.pop(0))
            else:
                unplaced.append(entry)
        # These left no symbol in the image, and add only types. A wrong choice above fails when the object is placed.
        for entry, path in zip(unplaced, (path for paths in free.values() for path in paths), strict=True):
            shutil.copyfile(entry, path)

    def _entries(self) -> list[os.DirEntry[str]]:
        return [entry for entry in os.scandir(self._folder) if entry.name.startswith(_ENTRY)]

    def _check_access_times(self, path: str) -> None:
        if os.name == "nt":
            return  # There lld sets the time itself.
        with open(path, "r+b", buffering=0) as file:
            file.write(b"\n")
            before = _make_next_read_show(path)
            file.seek(0)
            file.read()
        if os.stat(path).st_atime_ns == before:
            raise InputError(f"{self._folder}: its file system keeps no access times, which show what lld took from it")


def _make_next_read_show(path: str) -> int:
    """Linux renews an access time only if the file has changed since, and setting the times counts as a change.

    lld prunes its cache by these times, so they stay as they are unless they are too recent to differ from the next.
    """
    status = os.stat(path)
    os.utime(path, ns=(min(status.st_atime_ns, time.time_ns() - _EARLIER_NS), status.st_mtime_ns))
    return os.stat(path).st_atime_ns


def _owners_by_symbol(map_path: str, wanted: dict[bytes, list[str]]) -> dict[bytes, bytes]:
    """A name that several objects have, as a static one may, belongs to none."""
    owners: dict[bytes, bytes] = {}
    with open(map_path, "rb") as file:
        for line in file:
            fields = line.rstrip().split(None, 3)  # Section and offset, name, address, owner.
            if fields and fields[-1] in wanted and owners.setdefault(fields[1], fields[-1]) != fields[-1]:
                owners[fields[1]] = b""
    return owners


def _owner_of(entry: str, owners: dict[bytes, bytes]) -> bytes:
    votes: Counter[bytes] = Counter()
    with suppress(Malformed):  # The scan of the inputs will say where.
        for owner in filter(None, map(owners.get, _own_symbols(entry))):
            votes[owner] += 1
            if votes[owner] == _ENOUGH_VOTES:
                break
    return max(votes, key=votes.__getitem__, default=b"")


def _own_symbols(path: str) -> Iterator[bytes]:
    """The names that an object defines, apart from literals, of which other objects may have the copy that won."""
    from typemerge.coff._object import ObjectFile

    data = open_input(path)[1]
    coff = ObjectFile(data)
    end = coff.symbol_table + coff.symbol_count * coff.symbol_size
    strings, skipped = bytes(data[end:]), 0
    for name, _, section, _, _, auxiliary in _SYMBOL[coff.bigobj].iter_unpack(data[coff.symbol_table : end]):
        if skipped:
            skipped -= 1
            continue
        skipped = auxiliary
        is_short, offset = _LONG_NAME.unpack(name)
        name = name.rstrip(b"\0") if is_short else strings[offset : strings.find(b"\0", offset)]
        if section > 0 and not auxiliary and not name.startswith((b"??_C@", b"__real@", b"__xmm@", b"__ymm@", b".")):
            yield name
