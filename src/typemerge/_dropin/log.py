"""TYPEMERGE_LOG: one line of JSON for each link."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress

from typemerge._base.locks import lock

_VERSION = 1


def append_to_log(path: str, entry: Mapping[str, object]) -> None:
    with open(path, "ab", buffering=0) as file:
        # POSIX appends one write as a whole, though not over NFS. Windows seeks first and then writes.
        if os.path.isfile(path):
            with suppress(OSError):
                lock(file.fileno())
        file.write(json.dumps({"version": _VERSION, **entry}).encode() + b"\n")
