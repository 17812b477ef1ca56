"""What the PDB writer asks of a container."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from typemerge._base.files import Buffer


class Stream(Protocol):
    """A stream that is being written. Room is reserved in a fixed order, and any thread may then fill it."""

    name: str
    number: int
    size: int

    def reserve(self, size: int) -> int:
        """Lengthen the stream, and return the offset of the new room."""

    def write(self, offset: int, data: Buffer) -> None: ...

    def append(self, data: Buffer) -> None: ...

    def read(self, offset: int, size: int) -> bytearray: ...


class Container(Protocol):
    """A file of numbered streams. Their names are only for messages."""

    @property
    def content_digest(self) -> int:
        """A hash of all that was written, whatever the order of the threads."""

    def add_stream(self, name: str, data: Buffer = b"") -> Stream: ...

    def add_small_streams(self, name: str, contents: Sequence[bytes]) -> range:
        """Add a stream for each content with few writes, and return their numbers."""
