"""Finds definitions from before an edit, which a linker brought along by merging a whole type server."""

from typemerge._base.text import decode
from typemerge._merge._uses import UNUSED, Uses
from typemerge._tools.explain._survey import fingerprints
from typemerge._tools.verify._types import Targets
from typemerge._tools.verify.findings import Log
from typemerge.codeview._kinds import FIRST_INDEX, FORWARD_REFERENCE, SCOPED, Leaf
from typemerge.codeview.references import RECORD_PREFIX
from typemerge.pdb import tpi


def check_definitions(targets: Targets, has_code: bool, log: Log) -> None:
    """Call this after the symbols were checked. An object has an S_UDT for each class that it uses, and lld and
    typemerge keep those. link.exe does not, so its PDBs do not tell which classes are used."""
    types, items = targets.records
    if types is None or items is None or types is items:
        return
    uses = Uses()
    uses.add(targets.named, 0)
    uses.complete(types, items)
    layouts = memoryview(fingerprints(types)).cast("Q")
    place = log.at("TPI", tpi.HEADER.size)
    for (name, _), tags in uses.namesakes(types).items():
        ranks = {number: rank for number, rank, properties in tags if not properties & (FORWARD_REFERENCE | SCOPED)}
        used = {layouts[number]: number for number, rank in ranks.items() if rank != UNUSED}
        for number in (number for number in ranks if used and layouts[number] not in used):
            # An enum has no S_UDT. It may have been used by code that was discarded, as all is in a type library.
            is_enum = RECORD_PREFIX.unpack_from(types.record(number))[1] == Leaf.LF_ENUM
            cause = (
                f"the symbols use {decode(name)} as {FIRST_INDEX + max(used.values()):#x} defines it, but a debugger"
                f" may take {FIRST_INDEX + number:#x}, which has another layout and which no symbol uses"
            )
            if has_code or not is_enum:
                (place.warning if is_enum else place.error)("old-definitions", types.offset(number), cause)
