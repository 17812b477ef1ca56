"""Chooses between the two containers. zstd is loaded only for a file that needs it."""

from __future__ import annotations

from typemerge.pdb.container.msf_reader import MsfReader
from typemerge.pdb.container.reader import ContainerReader, FileBytes

_MSFZ_START = b"Microsoft MSFZ"


def read_container(data: FileBytes) -> ContainerReader:
    if data[: len(_MSFZ_START)] != _MSFZ_START:
        return MsfReader(data)
    from typemerge.pdb.container.msfz_reader import MsfzReader

    return MsfzReader(data)
