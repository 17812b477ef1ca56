"""Leaves out the definitions that a compiler's type server keeps from before an edit.

cl.exe only ever adds to a server, and a debugger finds a definition by its name, so it may take an old one. link.exe
copies only the records that the objects' symbols lead to. typemerge merges a server whole, as lld does, and afterwards
looks for *old* definitions: those that no symbol leads to, although the name has another definition or is in use.
If there is one, all the records that link.exe would not have copied are blanked. Otherwise no record changes.
"""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from typemerge._base.errors import faults_in
from typemerge._base.files import Buffer
from typemerge._inputs.objects import InputObject
from typemerge._inputs.servers import Server
from typemerge._merge import _uses
from typemerge._merge._uses import SPARE, UNUSED, Uses
from typemerge.codeview._ids import blank_records
from typemerge.codeview._kinds import FIRST_INDEX, FORWARD_REFERENCE, SCOPED
from typemerge.codeview._types import TypeRecords
from typemerge.codeview.index_map import IndexMap
from typemerge.coff._object import ObjectFile
from typemerge.ghash.merger import RecordStream

_FIRST = 0  # The rank of what is used whatever the objects are.


class Outcome(NamedTuple):
    superseded: int  # The old definitions whose name has one that is used, or a later one.
    preferred: dict[bytes, int]  # For hash adjusters: the index that a name must lead to, where it is not the last.
    blanked: tuple[bytes, bytes]  # The types and ids as they were, since the next link may need one again.


def named_entries(obj: InputObject, index_map: IndexMap) -> bytes:
    """The entries of its type server's map that the object's symbols name."""
    data = obj.view()
    with faults_in(obj.name):
        sections = ObjectFile(data).find(b".debug$S")
    with faults_in(obj.name, ".debug$S"):
        return _uses.named_entries(data, sections, index_map.types.own, index_map.items.own)


class Usage:
    """Learns which merged records the inputs use, and then leaves out the old definitions."""

    def __init__(self, streams: tuple[RecordStream, RecordStream], in_runs: bool = False) -> None:
        """Records are given as the entries of an index map, or `in_runs` as an incremental link's holdings."""
        self.named_servers: set[Server] = set()  # Those of which some symbol names a record.
        self.next_rank = count(_FIRST + 1).__next__  # Call it for each object, in the order of the link.
        self._streams = streams
        self._uses = Uses()
        self._add = self._uses.add_runs if in_runs else self._uses.add

    def add_all_so_far(self) -> None:
        for is_item, stream in enumerate(self._streams):
            self._uses.add_run(2 * FIRST_INDEX + is_item, stream.count, _FIRST)

    def add_object(self, server: Server | None, records: Buffer, rank: int) -> None:
        self._add(records, rank)
        if server and records:
            self.named_servers.add(server)

    def add_shared(self, server: Server | None, records: Buffer) -> None:
        """Those of a PDB or a /Yc object, after all objects. Without symbols, nothing tells which records are old."""
        if server is None or server not in self.named_servers:
            self._add(records, _FIRST)
        elif server.is_pack:  # It was never edited, and clang writes definitions that no symbol leads to.
            self._add(records, SPARE)

    def restore(self, blanked: Iterable[Buffer], live: Iterable[Buffer]) -> None:
        """Undo what the last link blanked, apart from the records that no input holds any more."""
        for stream, saved, marks in zip(self._streams, blanked, live, strict=True):
            if saved:
                _uses.restore(records := TypeRecords(stream.records()), saved, marks)
                stream.replace(records.data)

    def leave_out_old(self) -> Outcome:
        streams, uses = self._streams, self._uses
        types, items = (TypeRecords(stream.records()) for stream in streams)
        uses.complete(types, items)
        old, superseded, was_edited, preferred = bytearray(types.count), 0, False, {}
        for (name, _), tags in uses.namesakes(types).items():
            definitions = [(rank, number) for number, rank, properties in tags if not properties & FORWARD_REFERENCE]
            used = [(rank, number) for rank, number in definitions if rank < SPARE]
            unused = [(rank, number) for rank, number in definitions if rank == UNUSED or (rank == SPARE and used)]
            for rank, number in unused:
                old[number], was_edited = 1, was_edited or rank == UNUSED
            superseded += len(unused if used else unused[:-1])
            # Of several that are used, readers take the last, which with link.exe is the one that came last into use.
            if used and max(used) != used[-1] and not tags[0][2] & SCOPED:
                preferred[name] = FIRST_INDEX + max(used)[1]
        if 1 not in old:
            return Outcome(0, preferred, (b"", b""))
        old_items = uses.spread(types, items, old, was_edited)
        blanked = _uses.save(types, old), _uses.save(items, old_items)
        for stream, records, marks in zip(streams, (types, items), (old, old_items), strict=True):
            blank_records(records.data, marks, records is items)
            stream.replace(records.data)
        return Outcome(superseded, preferred, blanked)
