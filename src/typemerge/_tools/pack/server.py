"""The pack's type server: its filler, its name, and the section by which objects refer to it."""

from typemerge._base.errors import UsageError
from typemerge._base.text import encode
from typemerge.codeview._kinds import Leaf
from typemerge.codeview.references import C13_SIGNATURE, RECORD_PREFIX, TYPESERVER2
from typemerge.pdb.writer import PdbWriter

AGE = 1
_LONGEST_PATH = 0x8000  # Windows has no longer one, and it leaves the record far below its own limit.
_RECORDS_PER_FILLER = 4
_SEARCHED_BYTES = 0x20000  # Enough for the longest record.


def add_filler(pdb: PdbWriter) -> int:
    """Append copies of one short type record, and return their number.

    lld's ghash table has one slot for each input record and is probed linearly. Objects repeat each other and leave
    it almost empty, but records that are already merged fill it, and then n insertions cost n**1.5 probes. Each copy
    keeps one slot free. Being copies, they vanish in any merge and add no type.
    """
    head = pdb.tpi.records(_SEARCHED_BYTES)
    records, at = [], 0
    while at < len(head) and (end := at + 2 + RECORD_PREFIX.unpack_from(head, at)[0]) <= len(head):
        records.append(head[at:end])
        at = end
    if not records:
        return 0
    filler = min(records, key=len)
    # The second bound matters only if there is no short record.
    count = min(pdb.tpi.count + pdb.ipi.count, (pdb.tpi.size + pdb.ipi.size) // len(filler)) // _RECORDS_PER_FILLER
    if count:
        pdb.tpi.reserve(count, count * len(filler))(filler * count)
    return count


def unique_name(digits: str) -> str:
    """lld takes the first file of the right name, even if its GUID is wrong, so the name must follow the content."""
    return f"types-{digits.replace('-', '')[:16].lower()}.pdb"


def check_recordable(path: str) -> None:
    if not path or "\0" in path or len(encode(path)) > _LONGEST_PATH:
        raise UsageError(f"{path[:100]!r} cannot be recorded as the path of a type server")


def reference_section(guid: bytes, path: str, age: int = AGE) -> bytes:
    """The whole of .debug$T in an object that has a type server."""
    name = encode(path) + b"\0"
    name += b"\xf3\xf2\xf1"[3 - -len(name) % 4 :]
    return C13_SIGNATURE + TYPESERVER2.pack(TYPESERVER2.size - 2 + len(name), Leaf.LF_TYPESERVER2, guid, age) + name
