"""Assembles the streams of a PDB."""

from collections.abc import Callable, Mapping, Sequence

from xxhash import xxh3_128_digest

from typemerge._base.errors import UsageError
from typemerge._base.files import Buffer
from typemerge._base.text import decode
from typemerge.pdb import dbi, gsi, names
from typemerge.pdb.container.msf_writer import MsfWriter, StreamWriter
from typemerge.pdb.info import pack_info
from typemerge.pdb.tpi import TpiWriter


class PdbWriter:
    """Takes a PDB's parts in any order, until `finish` writes the streams that list them."""

    def __init__(self, container: MsfWriter) -> None:
        self._container = container
        fixed = ("old directory", "info", "TPI", "DBI", "IPI")  # In the order of their numbers.
        _, self._info, tpi, self._dbi_stream, ipi = (container.add_stream(name) for name in fixed)
        self.tpi, self.ipi = TpiWriter(tpi), TpiWriter(ipi)
        self.names = names.StringTable()
        self.symbol_records = container.add_stream("symbol record")
        self.dbi = dbi.Dbi()
        self.modules = self.dbi.modules
        self.symbol_tables = {"globals": gsi.pack_hash_table(), "publics": gsi.pack_publics(gsi.pack_hash_table())}
        self._named_streams: dict[bytes, int] = {}
        self.add_named_stream(b"/LinkInfo")

    def add_named_stream(self, name: bytes, data: Buffer = b"") -> StreamWriter:
        if name in self._named_streams:
            raise UsageError(f"the PDB already has a stream called {decode(name)}")
        stream = self._container.add_stream(decode(name), data)
        self._named_streams[name] = stream.number
        return stream

    def add_module(self, module: dbi.ModuleEntry) -> int:
        """Return its number, from 0."""
        self.dbi.add_module(module)
        return len(self.modules) - 1

    def add_module_stream(self, number: int) -> StreamWriter:
        module = self.modules[number]
        stream = self._container.add_stream(f"module {module.name}")
        module.stream = stream.number
        return stream

    def set_module_symbols(self, number: int, symbols: bytes, lines: bytes = b"", files: Sequence[int] = ()) -> None:
        """`symbols` start with the signature. `files` are the offsets in /names that the checksums in `lines` hold."""
        module = self.modules[number]
        module.symbol_bytes, module.line_bytes, module.files = len(symbols), len(lines), files
        self.add_module_stream(number).append(symbols + lines + bytes(4))

    def add_small_module_streams(self, contents: Mapping[int, bytes]) -> None:
        """The whole streams of many modules, by their numbers."""
        streams = self._container.add_small_streams("module", list(contents.values()))
        for number, stream in zip(contents, streams, strict=True):
            self.modules[number].stream = stream

    def prefer_types(self, indices: Mapping[bytes, int]) -> None:
        """Make each name lead to that one of its definitions, and not to the last."""
        self.tpi.adjusters = {self.names.add(name): index for name, index in indices.items()}

    def finish(self, choose_guid: Callable[[bytes], bytes] = bytes, age: int = 1) -> bytes:
        """Write the remaining streams, and return the GUID, which `choose_guid` makes from a digest of the content."""
        container = self._container
        self.tpi.finish(container)
        self.ipi.finish(container)
        tables = [container.add_stream(name, data) for name, data in self.symbol_tables.items()]
        if dbi.SLOT_SECTION_HEADERS not in self.dbi.debug_streams:  # LLVM's reader wants the stream, even if empty.
            self.add_debug_stream(dbi.SLOT_SECTION_HEADERS, b"")
        for piece in self.dbi.pack(age, [s.number for s in (*tables, self.symbol_records)], self.names):
            self._dbi_stream.append(piece)
        self.add_named_stream(names.STREAM_NAME, self.names.pack())
        guid = choose_guid(xxh3_128_digest(repr((container.content_digest, self._named_streams)).encode()))
        self._info.append(pack_info(guid, age, self._named_streams))
        return guid

    def add_debug_stream(self, slot: int, data: Buffer) -> None:
        self.dbi.debug_streams[slot] = self._container.add_stream(f"debug {slot}", data).number
