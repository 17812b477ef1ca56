"""Tells from its first bytes what a file is. Names and extensions mean nothing."""

from enum import Enum

from typemerge._base.files import Buffer
from typemerge.coff.archive import MAGIC, THIN_MAGIC

HEAD_SIZE = 256  # The bytes that `identify` looks at.
SIDECAR_MAGIC = b"TMGHASH\x1a"
MACHINES = {
    0x014C: "x86",
    0x0166: "MIPS",
    0x01C0: "ARM",
    0x01C2: "Thumb",
    0x01C4: "ARMNT",
    0x01F0: "PowerPC",
    0x01F2: "big-endian PowerPC",
    0x0200: "Itanium",
    0x3A64: "CHPE x86",
    0x8664: "x64",
    0xA641: "ARM64EC",
    0xA64E: "ARM64X",
    0xAA64: "ARM64",
}

_ANONYMOUS = b"\0\0\xff\xff"  # Starts import members, /bigobj and /GL objects alike; a class id tells them apart.
_BIGOBJ_CLASS = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
LTCG_CLASS = bytes.fromhex("38feb30ca5d9ab4dac9bd6b6222653c2")


class FileKind(Enum):
    """Each value finishes the sentence "the file is ...", with advice where the file cannot be used."""

    OBJECT = "a COFF object"
    ARCHIVE = "an archive"
    IMPORT = "an import member"
    RESOURCE = "a compiled resource"
    PDB = "a PDB"
    LTCG = "a /GL object, which holds no code or debug info until it is linked; compile without /GL"
    BITCODE = (
        "LLVM bitcode, which holds no CodeView until it is linked;"
        " compile without -flto, or pass the objects that lld saves under /lldsavetemps:prelink"
    )
    ELF = "an ELF file; compile for Windows, with --target=x86_64-pc-windows-msvc -gcodeview or the like"
    MACH_O = "a Mach-O file; compile for Windows, with --target=x86_64-pc-windows-msvc -gcodeview or the like"
    IMAGE = "a linked image (EXE or DLL); pass the objects that it was linked from"
    OLD_PDB = "a PDB in the format of Visual C++ 6 or earlier; rebuild it with a later compiler"
    PORTABLE_PDB = "a portable PDB for .NET, which holds no CodeView; leave it out"
    PCH = "a precompiled header; pass the object that was compiled with it (/Yc)"
    SIDECAR = "a .ghash file of hashes; leave it out, as it is found beside the input that it belongs to"
    LFS_POINTER = "a Git LFS pointer; fetch its content with 'git lfs pull'"
    TEXT = "a text file; compile it first, or pass it as @FILE if it lists inputs"
    EMPTY = "empty; compile it again"
    UNKNOWN = "not a COFF object, an archive or a PDB"


_CLASSES = {_BIGOBJ_CLASS: FileKind.OBJECT, LTCG_CLASS: FileKind.LTCG}
_MAGICS = (
    (MAGIC, FileKind.ARCHIVE),
    (THIN_MAGIC, FileKind.ARCHIVE),
    (b"Microsoft C/C++ MSF 7.00", FileKind.PDB),
    (b"Microsoft C/C++ program database", FileKind.OLD_PDB),
    (b"Microsoft MSFZ Container", FileKind.PDB),
    (b"VCPCH", FileKind.PCH),
    (b"CPCH", FileKind.PCH),
    (SIDECAR_MAGIC, FileKind.SIDECAR),
    (b"version https://git-lfs", FileKind.LFS_POINTER),
    (b"BSJB", FileKind.PORTABLE_PDB),
    (b"BC\xc0\xde", FileKind.BITCODE),
    (b"\xde\xc0\x17\x0b", FileKind.BITCODE),
    (b"\x7fELF", FileKind.ELF),
    (b"\xcf\xfa\xed\xfe", FileKind.MACH_O),
    (b"\xce\xfa\xed\xfe", FileKind.MACH_O),
    (b"MZ", FileKind.IMAGE),
    (b"\0\0\0\0\x20\0\0\0\xff\xff", FileKind.RESOURCE),
    (b"\xff\xfe", FileKind.TEXT),
    (b"\xfe\xff", FileKind.TEXT),
)


def identify(data: Buffer) -> FileKind:
    head = bytes(data[:HEAD_SIZE])
    if head.startswith(_ANONYMOUS):
        return FileKind.IMPORT if head[4:6] == b"\0\0" else _CLASSES.get(head[12:28], FileKind.UNKNOWN)
    # A list of paths may start with "d:", which is also a machine's number.
    if int.from_bytes(head[:2], "little") in MACHINES and not _is_text(head):
        return FileKind.OBJECT
    for magic, kind in _MAGICS:
        if head.startswith(magic):
            return kind
    if not head:
        return FileKind.EMPTY
    # Machine 0 means any machine. A file of zeros, as a crash leaves behind, must not pass for one.
    if head.startswith(b"\0\0") and any(head[2:20]):
        return FileKind.OBJECT
    return FileKind.TEXT if _is_text(head) else FileKind.UNKNOWN


def machine_of(data: Buffer) -> int:
    """An object's machine, from its first bytes. Under /bigobj it follows the signature and a version."""
    start = len(_ANONYMOUS) + 2 if bytes(data[: len(_ANONYMOUS)]) == _ANONYMOUS else 0
    return int.from_bytes(data[start : start + 2], "little")


def compile_time(data: Buffer) -> int:
    """An object's time stamp, in seconds. It is 0 or a hash if the compiler was asked for reproducible output."""
    start = 8 if bytes(data[: len(_ANONYMOUS)]) == _ANONYMOUS else 4
    return int.from_bytes(data[start : start + 4], "little")


def _is_text(head: bytes) -> bool:
    return 0 not in head and all(byte >= 0x20 or byte in b"\t\n\f\r\x1a" for byte in head)
