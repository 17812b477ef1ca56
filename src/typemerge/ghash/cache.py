"""A folder of .ghash files with one entry each, named by its key.

Links share it without locks: a file appears whole or not at all, is never changed, and may vanish at any time.
Whatever goes wrong with the folder costs time and nothing else.
"""

import os
import re
import time
from contextlib import suppress

from typemerge._base.errors import InputError, OutputError, UsageError, describe
from typemerge._base.files import open_input
from typemerge._base.outputs import write_file
from typemerge.ghash.debug_h import UnusableHashes
from typemerge.ghash.hashed import Digests
from typemerge.ghash.hashers import Hasher
from typemerge.ghash.sidecar import SUFFIX, Sidecar, could_be_sidecar, pack_sidecar

LIMIT_VARIABLE = "TYPEMERGE_CACHE_MB"
_USUAL_LIMIT_MB = 1024
_BLOCK = 4096  # What even the smallest file takes on disk.
_HOUR_NS = 3600 * 10**9
_OUR_NAMES = re.compile(r"typemerge-(?:[0-9a-f]{32}\.ghash|[0-9a-f]{12}\.tmp)")


class DigestCache:
    def __init__(self, folder: str) -> None:
        limit = os.environ.get(LIMIT_VARIABLE) or str(_USUAL_LIMIT_MB)
        if not re.fullmatch("[0-9]{1,12}", limit):
            raise UsageError(f"{LIMIT_VARIABLE} must be a whole number of megabytes, not '{limit}'")
        self.folder = folder or os.curdir
        self.write_failure = ""  # After the first, no more is written.
        self._limit = int(limit) << 20
        self._used: set[str] = set()
        self._grown = False

    def get(self, key: bytes, hasher: Hasher, count: int) -> Digests:
        """Raises `UnusableHashes`."""
        try:
            file, data = open_input(self._use(key))
        except InputError:
            raise UnusableHashes("it is not in the cache") from None
        digests = Sidecar("its entry in the cache", data).digests(key, hasher, count)
        # The modification time stands for the last use. A coarse one spares most links the writes.
        if file.modified < time.time_ns() - _HOUR_NS:
            with suppress(OSError):
                os.utime(file.path)
        return digests

    def put(self, key: bytes, digests: Digests) -> None:
        if self.write_failure:
            return
        path = self._use(key)
        try:
            if not self._grown:
                os.makedirs(self.folder, exist_ok=True)
            write_file(path, pack_sidecar(digests.hasher, {key: digests.values}))
            self._grown = True
        except ValueError:
            self.write_failure = "not a usable folder name"
        except (OSError, OutputError) as error:
            if not os.path.lexists(path):  # Windows does not replace an entry that another link has just mapped.
                cause = error if isinstance(error, OSError) else error.__cause__
                self.write_failure = describe(cause) if isinstance(cause, OSError) else str(error)

    def trim(self) -> None:
        """Delete the entries that were used longest ago until the limit holds, but none that this link used."""
        if not self._grown and not self.write_failure:
            return
        self._grown = False
        files = self._list()
        excess = sum(size for _, size, _ in files) - self._limit
        abandoned = time.time_ns() - 24 * _HOUR_NS
        for modified, size, name in sorted(files):
            if (excess > 0 and name not in self._used) if name.endswith(SUFFIX) else modified < abandoned:
                path = os.path.join(self.folder, name)
                with suppress(OSError, InputError):
                    if could_be_sidecar(open_input(path)[1]):
                        os.unlink(path)
                excess -= size  # Also if another link got there first.

    def _use(self, key: bytes) -> str:
        name = f"typemerge-{key.hex()}{SUFFIX}"
        self._used.add(name)
        return os.path.join(self.folder, name)

    def _list(self) -> list[tuple[int, int, str]]:
        files = []
        with suppress(OSError, ValueError), os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    if _OUR_NAMES.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                        status = entry.stat()
                        files.append((status.st_mtime_ns, max(status.st_size, _BLOCK), entry.name))
        return files
