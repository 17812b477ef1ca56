"""Copies an archive while some members get new contents. Their symbols must stay the same.

The symbol indices come first and hold the offsets of members, so they are copied as they are and mended at the end:

    /            first: big-endian count, then an offset for each symbol (Microsoft's and GNU's)
    /            second: little-endian count, then an offset for each member (Microsoft's)
    /SYM64/      as the first, with 64-bit numbers
    __.SYMDEF    little-endian size in bytes, then (name, offset) pairs; 64-bit numbers in __.SYMDEF_64 (BSD's)

Microsoft's other tables, such as /<ECSYMBOLS>/, go through the second index and need no change.
"""

import struct
from typing import BinaryIO

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge.coff.archive import MAGIC, MEMBER_HEADER, Member, is_thin, members


class ArchiveWriter:
    """Call `replace` for the members that change, in the archive's order, and then `finish`. All raise `Malformed`.

    A thin archive holds only the sizes of its members, whose files are the caller's to write. With `embed` it becomes
    an ordinary archive, which can be moved; then every member must be replaced.
    """

    def __init__(self, file: BinaryIO, data: Buffer, embed: bool = False) -> None:
        self._file = file
        self._data = memoryview(data)
        self._thin = is_thin(data)
        self._embed = embed and self._thin
        self._waiting = list(members(data))[::-1]
        self._tables: list[Member] = []
        self._moved = {0: 0}  # From old offsets of headers to new ones. An index may hold 0 for a deleted member.
        self._size = 0
        self._write(MAGIC if self._embed else self._data[: len(MAGIC)])

    def replace(self, member: Member, content: Buffer) -> None:
        while (waiting := self._waiting.pop()) != member:
            self._copy(waiting)
        self._put(member, content, len(content))

    def finish(self) -> None:
        while self._waiting:
            self._copy(self._waiting.pop())
        after_first = False
        for table in self._tables:
            if table.name == "/":
                self._mend(table, "<I" if after_first else ">I")
                after_first = True
            elif table.name == "/SYM64/":
                self._mend(table, ">Q")
            elif table.name.startswith("__.SYMDEF"):
                self._mend(table, "<Q" if table.name.startswith("__.SYMDEF_64") else "<I", pairs=True)
        self._file.seek(self._size)
        self._data.release()  # The caller may be about to replace the mapped file.

    def _copy(self, member: Member) -> None:
        if member.special:
            self._tables.append(member)
        elif self._embed:
            raise ValueError(f"no contents for {member.name}")
        self._put(member, self._data[member.offset : member.offset + member.size], member.size)

    def _put(self, member: Member, content: Buffer, size: int) -> None:
        self._moved[member.header] = self._size
        name, attributes, _, end_mark = MEMBER_HEADER.unpack_from(self._data, member.header)
        bsd_name = self._data[member.header + MEMBER_HEADER.size : member.offset]
        self._write(MEMBER_HEADER.pack(name, attributes, b"%-10d" % (len(bsd_name) + size), end_mark) + bsd_name)
        if member.special or self._embed or not self._thin:
            self._write(content)
            self._write(b"\n" * (self._size % 2))

    def _write(self, data: Buffer) -> None:
        self._size += self._file.write(data)

    def _mend(self, table: Member, number_format: str, pairs: bool = False) -> None:
        width = struct.calcsize(number_format)
        count = struct.unpack_from(number_format, self._data, table.offset)[0] if table.size >= width else 0
        count = count // width if pairs else count
        if not count:
            return
        if (1 + count) * width > table.size:
            raise Malformed(table.header, "the symbol index is cut short")
        layout = struct.Struct(f"{number_format[0]}{count}{number_format[1]}")
        numbers = list(layout.unpack_from(self._data, table.offset + width))
        offsets = slice(1, None, 2) if pairs else slice(None)
        try:
            numbers[offsets] = map(self._moved.__getitem__, numbers[offsets])
            mended = layout.pack(*numbers)
        except KeyError as error:
            raise Malformed(table.header, f"the symbol index names {error.args[0]:#x}, where no member is") from None
        except struct.error:
            raise Malformed(table.header, "the archive would pass the 4 GiB that its symbol index can reach") from None
        self._file.seek(self._moved[table.header] + table.offset - table.header + width)
        self._file.write(mended)
