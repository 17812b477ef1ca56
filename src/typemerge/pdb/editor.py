"""Writes a changed copy of a PDB. Streams keep their numbers, so those that nobody here understands stay valid."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate, chain
from typing import TYPE_CHECKING

from typemerge._base.errors import LimitError
from typemerge._base.files import Buffer
from typemerge.pdb import dbi, info, injected, limits, names
from typemerge.pdb.container.msf_output import MsfOutput
from typemerge.pdb.cursor import U32
from typemerge.pdb.dbi import Substreams
from typemerge.pdb.gsi import fit_thunks
from typemerge.pdb.reader import PdbReader
from typemerge.pdb.sources import used_names
from typemerge.pdb.tpi import IPI_STREAM

if TYPE_CHECKING:  # It loads zstd.
    from typemerge.pdb.container.msfz_output import MsfzOutput

_FIXED_STREAMS = IPI_STREAM + 1


class PdbEditor:
    """New streams are written at once, and `finish` copies all that were neither replaced nor dropped."""

    def __init__(self, pdb: PdbReader, output: "MsfOutput | MsfzOutput") -> None:
        self.pdb = pdb
        self.info = pdb.info._replace(named_streams=dict(pdb.info.named_streams))
        self.dbi_header = pdb.dbi_header()
        self.substreams: dict[str, Buffer] = {}  # Those of the DBI that are replaced, by their names in `Substreams`.
        self.compressed = output.compressed
        self.keeps_only_lines = False  # Then the input's variables and types keep no string alive.
        self._output = output
        self._count = len(pdb.msf.sizes)
        self._to_copy = set(range(self._count))
        self._written: set[int] = set()
        self._free: list[int] = []
        self._names: names.StringTable | None = None  # Read only if it is to change.
        self._files_changed = False
        # Stream 0 is the previous directory of the input's pages. DIA refuses a file in which it holds pages in use.
        self.put(0, [])

    def start_afresh(self) -> None:
        """Copy nothing unasked, not even a name."""
        self.info = self.info._replace(named_streams={}, features=[info.FEATURE_VC140])
        self._count = _FIXED_STREAMS
        self._to_copy.clear()
        self._names = names.StringTable()

    @property
    def names(self) -> names.StringTable:
        if self._names is None:
            self._names = names.StringTable()
            self._names.restore(self.pdb.strings())
        return self._names

    def put(self, number: int, pieces: Iterable[Buffer]) -> None:
        """Write a stream under the number that it has."""
        self._to_copy.discard(number)
        self._written.add(number)
        self._output.put(number, pieces)

    def add(self, pieces: Iterable[Buffer]) -> int:
        """Write a stream, and return its number: that of the last one dropped, or else a new one."""
        number = self._free.pop() if self._free else max(self._count, _FIXED_STREAMS)
        if number >= limits.STREAMS:
            raise LimitError(f"the PDB would pass the limit of {limits.STREAMS:,} streams")
        self._count = max(self._count, number + 1)
        self.put(number, pieces)
        return number

    def drop(self, number: int) -> None:
        if number in self._to_copy and number >= _FIXED_STREAMS:
            self._to_copy.remove(number)
            self._free.append(number)

    def set_named(self, name: bytes, pieces: Iterable[Buffer]) -> None:
        self.remove_named(name)
        self.info.named_streams[name] = self.add(pieces)

    def remove_named(self, name: bytes) -> None:
        """If it holds an embedded file, that leaves their table too."""
        if name in self.info.named_streams:
            self.drop(self.info.named_streams.pop(name))
            if name.startswith(injected.FILES_PREFIX) and name in self._files:
                del self._files[name]
                self._files_changed = True

    def embed(self, path: str, content: Buffer) -> None:
        for name in injected.stream_names(path):
            self.remove_named(name)
        self.set_named(injected.stream_name(path), [content])
        self._files[injected.stream_name(path)] = injected.describe_file(path, content, self.names)
        self._files_changed = True

    def finish(self) -> None:
        if self._files_changed:
            self.remove_named(injected.TABLE_STREAM)
            if self._files:
                self.set_named(injected.TABLE_STREAM, [injected.pack_table(self._files.values())])
        erased = self._erase_unused_names() if names.STREAM_NAME in self.info.named_streams else set()
        if self._names is not None:
            self.set_named(names.STREAM_NAME, [self._names.pack()])
        if self.info != self.pdb.info or info.STREAM not in self._to_copy or self._has_old_stream_names():
            self.put(info.STREAM, [info.repack_info(self.info)])
        if self.dbi_header:
            self._write_dbi(self.dbi_header, erased)
        header = self.pdb.dbi_header() if self.compressed or self.pdb.msf.format == "MSFZ" else None
        if header and header.publics_stream in self._to_copy - self.pdb.msf.nil:
            self.put(header.publics_stream, fit_thunks(self.pdb.read(header.publics_stream), self.compressed))
        for number in sorted(set(range(self._count)) - self._written):
            kept = number in self._to_copy and number not in self.pdb.msf.nil
            self._output.put(number, self.pdb.pieces(number) if kept else None)

    def _erase_unused_names(self) -> set[bytes]:
        """The path of a file that is gone may itself be a secret. Return the strings that were erased."""
        pdb, strings = self.pdb, self.names.strings() if self._names else self.pdb.strings()
        parts, had = strings.split(b"\0"), pdb.embedded_files()
        starts = list(accumulate((len(part) + 1 for part in parts), initial=0))
        if pdb.info.is_fastlink or not self.dbi_header:  # What else such a PDB refers to is not known.
            used = set(starts) - _names_of(had.values())
        else:
            used = used_names(pdb, self.keeps_only_lines, had.keys() - self._files.keys())
        kept = {bisect_right(starts, offset) - 1 for offset in used | _names_of(self._files.values())}
        if unused := set(parts) - {part for number, part in enumerate(parts) if number in kept} - {b""}:
            self.names.restore(names.erase(strings, unused))
        return unused

    def _has_old_stream_names(self) -> bool:
        """Microsoft's library leaves the name of a deleted stream in the map's strings."""
        (size,) = U32.unpack(self.pdb.read(info.STREAM, info.HEADER.size, U32.size))
        return bool(size > sum(len(name) + 1 for name in self.info.named_streams))

    def _write_dbi(self, header: dbi.DbiHeader, erased: set[bytes]) -> None:
        def part(name: str) -> Buffer:
            return self.substreams[name] if name in self.substreams else self.pdb.substream(name).data

        if (section_map := dbi.mended_section_map(part("section_map"))) != part("section_map"):
            self.substreams["section_map"] = section_map
        if erased:
            self.substreams["file_info"] = dbi.erase_file_names(part("file_info"), erased)
        if self.substreams:
            header = header._replace(**{f"{name}_size": len(data) for name, data in self.substreams.items()})
            self.put(dbi.STREAM, chain([dbi.HEADER.pack(*header)], map(part, Substreams._fields)))

    @cached_property
    def _files(self) -> dict[bytes, injected.InjectedFile]:
        return self.pdb.embedded_files() if injected.TABLE_STREAM in self.info.named_streams else {}


def _names_of(files: Iterable[injected.InjectedFile]) -> set[int]:
    return {offset for file in files for offset in (file.name, file.object_name, file.normalized_name)}
