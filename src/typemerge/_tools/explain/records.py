"""Type records as Python values, for reports. Records that are cut short raise `Malformed`."""

import struct
from typing import Literal, NamedTuple, TypeAlias

from typemerge._base.errors import Malformed
from typemerge._base.text import decode
from typemerge._tools.explain import _decode
from typemerge.codeview._kinds import Leaf

# `_decode.references` has made sure that a record is long enough for these.
_MODIFIER = struct.Struct("<4xIH")  # Type, qualifiers.
_POINTER = struct.Struct("<4xII")  # Type, attributes.
_BITFIELD = struct.Struct("<4xIBB")  # Type, length, position.
_ARRAY_SIZE_AT = 12
_NAME_AT: dict[int, int] = {Leaf.LF_STRING_ID: 8, Leaf.LF_ALIAS: 8, Leaf.LF_FUNC_ID: 12, Leaf.LF_MFUNC_ID: 12}
_KEYWORDS: dict[int, str] = {
    **dict.fromkeys((Leaf.LF_CLASS, Leaf.LF_CLASS2), "class"),
    **dict.fromkeys((Leaf.LF_STRUCTURE, Leaf.LF_STRUCTURE2), "struct"),
    **dict.fromkeys((Leaf.LF_INTERFACE, Leaf.LF_INTERFACE2), "__interface"),
    **dict.fromkeys((Leaf.LF_UNION, Leaf.LF_UNION2), "union"),
    Leaf.LF_ENUM: "enum",
}
_POINTER_MARKS = {1: "&", 4: "&&"}  # By mode.
_MEMBER_POINTER_MODES = (2, 3)
_POINTER_SIZES = {0x0A: 4, 0x0C: 8}  # By kind, for producers that leave the size out.
_BUILT_IN_POINTER_SIZES = (0, 2, 4, 4, 4, 6, 8, 16)  # By the mode in bits 8 to 10 of an index.

# How the bytes are read. A debugger shows two types of one size and category alike.
Category: TypeAlias = Literal["signed", "unsigned", "character", "bool", "float", "complex", "void", "unknown"]


class BuiltIn(NamedTuple):
    name: str
    size: int | None
    category: Category


class Qualified(NamedTuple):
    """A modifier, or with no qualifiers an alias."""

    type: int
    qualifiers: str


class Pointer(NamedTuple):
    type: int
    size: int | None
    mark: str = "*"
    qualifiers: str = ""
    member_of: int = 0


class ArrayOf(NamedTuple):
    type: int
    size: int  # In bytes; 0 if the compiler did not know.


class BitField(NamedTuple):
    type: int
    width: int
    position: int


class Function(NamedTuple):
    returns: int
    arguments: int


class Tag(NamedTuple):
    keyword: str
    name: str
    unique_name: str
    properties: int
    size: int
    fields: int
    underlying: int  # Of an enum.


class Other(NamedTuple):
    kind: int


class Member(NamedTuple):
    kind: int
    type: int
    value: int  # An offset, an enumerator's value, or a virtual base's vbptr offset.
    name: str
    vbptr_type: int
    vbtable_slot: int


Type: TypeAlias = BuiltIn | Qualified | Pointer | ArrayOf | BitField | Function | Tag | Other


def _sized(category: Category, *types: tuple[int, str, int]) -> dict[int, BuiltIn]:
    return {index: BuiltIn(name, size, category) for index, name, size in types}


_INTEGERS = (
    (0x11, 0x21, "short", 2), (0x12, 0x22, "long", 4), (0x13, 0x23, "long long", 8), (0x14, 0x24, "__int128", 16),
    (0x68, 0x69, "__int8", 1), (0x72, 0x73, "__int16", 2), (0x74, 0x75, "int", 4), (0x76, 0x77, "__int64", 8),
    (0x78, 0x79, "__int128", 16),
)  # fmt: skip
_BUILT_IN = {
    0x00: BuiltIn("<no type>", None, "unknown"),
    0x03: BuiltIn("void", None, "void"),
    0x07: BuiltIn("<not translated>", None, "unknown"),
    0x103: BuiltIn("std::nullptr_t", None, "unknown"),
    **_sized("signed", (0x08, "HRESULT", 4), (0x10, "signed char", 1), *((s, n, size) for s, _, n, size in _INTEGERS)),
    **_sized("unsigned", (0x20, "unsigned char", 1), *((u, f"unsigned {n}", size) for _, u, n, size in _INTEGERS)),
    **_sized("character", (0x70, "char", 1), (0x71, "wchar_t", 2), (0x7A, "char16_t", 2), (0x7B, "char32_t", 4)),
    **_sized("character", (0x7C, "char8_t", 1)),
    **_sized("bool", (0x30, "bool", 1), (0x31, "__bool16", 2), (0x32, "__bool32", 4), (0x33, "__bool64", 8)),
    **_sized("float", (0x40, "float", 4), (0x41, "double", 8), (0x43, "__float128", 16), (0x46, "_Float16", 2)),
    # Ten bytes of value, in as many as the ABI likes.
    0x42: BuiltIn("long double", None, "float"),
    **_sized("complex", (0x50, "_Complex float", 8), (0x51, "_Complex double", 16)),
}


def built_in(index: int) -> BuiltIn | Pointer:
    """The type that an index below 0x1000 stands for."""
    if index in _BUILT_IN:
        return _BUILT_IN[index]
    if 0x100 <= index < 0x800:
        return Pointer(index & 0xFF, _BUILT_IN_POINTER_SIZES[index >> 8])
    return BuiltIn(f"<built-in {index:#x}>", None, "unknown")


def kind_of(record: bytes) -> int:
    return int.from_bytes(record[2:4], "little")


def read_name(record: bytes) -> str:
    """The name of a function's id or an alias, or the text of a string; nothing for other kinds."""
    return decode(record[_NAME_AT.get(kind_of(record), len(record)) :].partition(b"\0")[0])


def read_type(record: bytes) -> Type:
    kind = kind_of(record)
    if kind in (Leaf.LF_FIELDLIST, Leaf.LF_METHODLIST):
        return Other(kind)
    indices = [index for index, _ in _decode.references(record)]
    if kind in _KEYWORDS:
        if (parts := _decode.tag_parts(record)) is None:
            raise Malformed(0, "the type's name is cut short")
        properties, size, name, unique_name = parts
        underlying, fields = indices if kind == Leaf.LF_ENUM else (0, indices[0])
        return Tag(_KEYWORDS[kind], decode(name), decode(unique_name), properties, size, fields, underlying)
    match kind:
        case Leaf.LF_MODIFIER:
            of, flags = _MODIFIER.unpack_from(record)
            return Qualified(of, _qualifiers(flags & 1, flags & 2))
        case Leaf.LF_ALIAS | Leaf.LF_MODIFIER_EX:
            return Qualified(indices[0], "")
        case Leaf.LF_POINTER:
            to, attributes = _POINTER.unpack_from(record)
            mode = attributes >> 5 & 7
            member_of = indices[1] if mode in _MEMBER_POINTER_MODES else 0
            width = attributes >> 13 & 0x3F or (None if member_of else _POINTER_SIZES.get(attributes & 0x1F))
            qualifiers = _qualifiers(attributes & 0x400, attributes & 0x200)
            return Pointer(to, width, _POINTER_MARKS.get(mode, "*"), qualifiers, member_of)
        case Leaf.LF_ARRAY:
            return ArrayOf(indices[0], _decode.numeric(record, _ARRAY_SIZE_AT)[0])
        case Leaf.LF_BITFIELD:
            return BitField(*_BITFIELD.unpack_from(record))
        case Leaf.LF_PROCEDURE | Leaf.LF_MFUNCTION:
            return Function(indices[0], indices[-1])
    return Other(kind)


def _qualifiers(const: int, volatile: int) -> str:
    return " ".join(word for word, present in (("const", const), ("volatile", volatile)) if present)
