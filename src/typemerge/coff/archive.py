"""Static libraries: Microsoft's .lib, and GNU, BSD and thin .a.

After the magic come members, each a text header and data padded to an even size. Members whose names start with "/"
and no digit are the archive's own: symbol indices and the table of long names. A thin archive holds only those; its
other members are headers that name files.
"""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge._base.text import decode

MAGIC = b"!<arch>\n"
THIN_MAGIC = b"!<thin>\n"
MEMBER_HEADER = struct.Struct("16s32s10s2s")  # Name; date, owner, group and mode; size; end mark.
END_MARK = b"`\n"

_LONGEST_NAME = 4096
_MOST_NAME_GROWTH = 16  # Members may share a long name, and each of them gets a copy.
_LONG_NAME = re.compile(rb"([^\0\n]{0,%d})[\0\n]" % _LONGEST_NAME)  # Microsoft ends one with NUL, GNU with "/\n".


class Member(NamedTuple):
    name: str
    header: int  # The offset of its header, which is how symbol indices refer to it.
    offset: int
    size: int
    special: bool  # One of the archive's own tables.


def is_thin(data: Buffer) -> bool:
    return data[: len(THIN_MAGIC)] == THIN_MAGIC


def members(data: Buffer) -> Iterator[Member]:
    thin = is_thin(data)
    long_names = b""
    names: dict[bytes, str] = {}  # By their fields. The thousands of members of an import library share one.
    name_bytes_left = _MOST_NAME_GROWTH * len(data)
    header = len(MAGIC)
    while header < len(data):
        offset = header + MEMBER_HEADER.size
        if offset > len(data):
            raise Malformed(header, "a member header is cut short")
        name, _, digits, end_mark = MEMBER_HEADER.unpack_from(data, header)
        if end_mark != END_MARK or not digits.strip().isdigit():
            raise Malformed(header, "not a member header")
        special = name[:1] == b"/" and not name[1:2].isdigit()
        size = int(digits)
        end = offset if thin and not special else offset + size
        if end > len(data):
            raise Malformed(header, f"a member of {size:,} bytes runs past the end of the archive")
        if name.startswith(b"#1/") and name[3:].rstrip().isdigit():  # BSD puts a long name before the data.
            length = min(int(name[3:]), end - offset)
            text = decode(bytes(data[offset : offset + length]).partition(b"\0")[0])
            offset, size = offset + length, size - length
        elif (text := names.get(name, "")) == "":
            text = names[name] = _name_of(name.rstrip(b" "), special, long_names, header)
        if text == "//" and special:
            long_names, names = bytes(data[offset:end]), {}
        if (name_bytes_left := name_bytes_left - len(text)) < 0:
            raise Malformed(header, f"the members' names add up to over {_MOST_NAME_GROWTH} times the archive's size")
        yield Member(text, header, offset, size, special or text.startswith("__.SYMDEF"))
        header = end + end % 2


def _name_of(field: bytes, special: bool, long_names: bytes, header: int) -> str:
    if not special:
        field = (_long_name(long_names, field, header) if field.startswith(b"/") else field).removesuffix(b"/")
    return decode(field.partition(b"\0")[0])  # It will be a terminated string in the PDB.


def _long_name(table: bytes, reference: bytes, header: int) -> bytes:
    digits = reference[1:].rstrip(b" /")
    start = min(int(digits), len(table)) if digits.isdigit() else len(table)
    if match := _LONG_NAME.match(table, start):
        return match[1]
    too_long = len(table) - start > _LONGEST_NAME
    cause = f"passes the limit of {_LONGEST_NAME:,} bytes" if too_long else "is not in the table of long names"
    raise Malformed(header, f"the member name {decode(reference)} {cause}")
