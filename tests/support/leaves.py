"""One record of every leaf kind, and one member of every member kind, spelled out from cvinfo.h.

In a layout, T is a type index, I an id, N a numeric and S a name. Any other word is bytes in hexadecimal.
"""

import struct

from support import records as r

# Plain data that reads as an index, so that remapping it by mistake shows.
DECOY = "00100000"
TYPE_LEAVES = {
    "VTSHAPE": (0x000A, "0200 55"),
    "LABEL": (0x000E, "0000"),
    "MODIFIER": (0x1001, "T 0100"),
    "POINTER": (0x1002, "T 0c000100"),
    "POINTER to data member": (0x1002, "T 4c000100 T 0100"),
    "POINTER to method": (0x1002, "T 6c000100 T 0500"),
    "POINTER based on a type": (0x1002, "T 08000100 T S"),
    "POINTER as rvalue reference": (0x1002, f"T 8c000100 {DECOY}"),
    "PROCEDURE": (0x1008, f"T {DECOY} T"),
    "MFUNCTION": (0x1009, f"T T T {DECOY} T {DECOY}"),
    "COBOL0": (0x100A, f"T {DECOY}"),
    "BARRAY": (0x100B, "T"),
    "VFTPATH": (0x100D, "02000000 T T"),
    "OEM": (0x100F, f"{DECOY} 02000000 T T {DECOY}"),
    "OEM2": (0x1011, f"{DECOY * 4} 02000000 T T {DECOY}"),
    "ARGLIST": (0x1201, "03000000 T T T"),
    "DERIVED": (0x1204, "02000000 T T"),
    "BITFIELD": (0x1205, "T 0302"),
    "METHODLIST": (0x1206, f"0300 0000 T 1300 0000 T {DECOY} 1b00 0000 T {DECOY} 1700 0000 T 0700 0000 T"),
    "DIMCONU": (0x1207, f"T 0100 {DECOY}"),
    "DIMCONLU": (0x1208, f"T 0100 {DECOY} {DECOY}"),
    "DIMVARU": (0x1209, "02000000 T T T"),
    "DIMVARLU": (0x120A, "02000000 T T T T T"),
    "ARRAY": (0x1503, "T T N S"),
    "CLASS": (0x1504, "0010 0000 T T T N S"),
    "STRUCTURE": (0x1505, "0010 0002 T T T N S S"),
    "UNION": (0x1506, "0010 0000 T N S"),
    "ENUM": (0x1507, "0010 0000 T T S"),
    "DIMARRAY": (0x1508, "T T S"),
    "ALIAS": (0x150A, "T S"),
    "DEFARG": (0x150B, "T S"),
    "STRIDED_ARRAY": (0x1516, f"T T {DECOY} N S"),
    "HLSL": (0x1517, "T 74000000 0002 0000 N"),
    "MODIFIER_EX": (0x1518, "T 0100 0100"),
    "INTERFACE": (0x1519, "0010 0000 T T T N S"),
    "VECTOR": (0x151B, f"T {DECOY} N S"),
    "MATRIX": (0x151C, f"T {DECOY} {DECOY} {DECOY} 00 N S"),
    "VFTABLE": (0x151D, f"T T {DECOY} 05000000 S"),
    "CLASS2": (0x1608, f"{DECOY} T T T 0100 N S"),
    "STRUCTURE2": (0x1609, f"{DECOY} T T T 0100 N S"),
    "UNION2": (0x160A, f"{DECOY} T 0100 N S"),
    "INTERFACE2": (0x160B, f"{DECOY} T T T 0100 N S"),
}
ID_LEAVES = {
    "FUNC_ID": (0x1601, "I T S"),
    "MFUNC_ID": (0x1602, "T T S"),
    "BUILDINFO": (0x1603, "0300 I I I"),
    "SUBSTR_LIST": (0x1604, "02000000 I I"),
    "STRING_ID": (0x1605, "00000000 S"),
    "UDT_SRC_LINE": (0x1606, f"T I {DECOY}"),
}
MEMBERS = {
    "BCLASS": "0014 0300 T N",
    "VBCLASS": "0114 0300 T T N N",
    "IVBCLASS": "0214 0300 T T N N",
    "INDEX": "0414 0000 T",
    "VFUNCTAB": "0914 0000 T",
    "FRIENDCLS": "0a14 0000 T",
    "VFUNCOFF": f"0c14 0000 T {DECOY}",
    "ENUMERATE": "0215 0300 N S",
    "FRIENDFCN": "0c15 0000 T S",
    "MEMBER": "0d15 0300 T N S",
    "STMEMBER": "0e15 0300 T S",
    "METHOD": "0f15 0200 T S",
    "NESTTYPE": "1015 0000 T S",
    "ONEMETHOD": "1115 0300 T S",
    "ONEMETHOD that overrides as pure": "1115 1700 T S",
    "ONEMETHOD that introduces": f"1115 1300 T {DECOY} S",
    "ONEMETHOD that introduces as pure": f"1115 1b00 T {DECOY} S",
    "NESTTYPEEX": "1215 0300 T S",
    "MEMBERMODIFY": "1315 0300 T S",
    "BINTERFACE": "1a15 0300 T N",
}
_WIDTHS = {0: 1, 1: 2, 2: 2, 3: 4, 4: 4, 5: 4, 6: 8, 7: 10, 8: 16, 9: 8, 10: 8, 11: 6, 12: 8, 13: 16, 14: 20, 15: 32}
_WIDTHS |= {0x17: 16, 0x18: 16, 0x19: 16, 0x1A: 8, 0x1C: 2}
NUMERICS = [
    r.numeric(0x7FFF),
    *(struct.pack("<H", 0x8000 + tag) + bytes(width) for tag, width in _WIDTHS.items()),
    b"\x10\x80\5\0" + bytes(5),
    b"\x1b\x80" + r.text("é"),
]


def spell(layout, of, item=0, number=b"\4\0"):
    parts = {"T": r.words(of), "I": r.words(item), "N": number, "S": r.text("name")}
    return b"".join(parts.get(word) or bytes.fromhex(word) for word in layout.split())


def every_record(of, item):
    """They name the type `of` and the id `item`, and not each other."""
    leaves = [r.record(kind, spell(layout, of, item)) for kind, layout in (TYPE_LEAVES | ID_LEAVES).values()]
    members = [r.pad(spell(layout, of)) for layout in MEMBERS.values()]
    return [*leaves, r.field_list(*members), r.field_list(*(r.enumerator("e", number) for number in NUMERICS))]
