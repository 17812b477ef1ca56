"""Assembles the streams into a PDB, and puts it in place only when it is whole."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from xxhash import xxh3_128_digest

from typemerge._base.errors import LimitError, UsageError
from typemerge._base.files import Buffer, replacing
from typemerge._base.text import decode
from typemerge.pdb import gsi, limits, names
from typemerge.pdb.dbi import SLOT_SECTION_HEADERS, Dbi
from typemerge.pdb.info import pack_info
from typemerge.pdb.container.msf import USUAL_PAGE_SIZE, WRITABLE_PAGE_SIZES
from typemerge.pdb.container.msf_writer import MsfWriter, StreamWriter
from typemerge.pdb.tpi import TpiWriter


class PdbWriter:
    def __init__(self, msf: MsfWriter) -> None:
        self.msf = msf
        fixed = ("old directory", "info", "TPI", "DBI", "IPI")  # In the order of their numbers.
        _, self._info, tpi, self._dbi, ipi = (msf.add_stream(name) for name in fixed)
        self.tpi, self.ipi = TpiWriter(tpi), TpiWriter(ipi)
        self.dbi = Dbi()
        self.names = names.StringTable()
        self.symbol_records = msf.add_stream("symbol record")
        self.globals = gsi.pack_hash_table()
        self.publics = gsi.pack_publics(self.globals)
        self.guid = b""
        self._named_streams: dict[bytes, int] = {}
        self.add_named_stream(b"/LinkInfo", b"")

    def add_named_stream(self, name: bytes, data: Buffer) -> None:
        if name in self._named_streams:
            raise UsageError(f"the PDB already has a stream called {decode(name)}")
        self._named_streams[name] = self.msf.add_stream(decode(name), data).number

    def add_debug_stream(self, slot: int, data: Buffer) -> None:
        self.dbi.debug_streams[slot] = self.msf.add_stream(f"debug {slot}", data).number

    def add_module_stream(self, number: int) -> StreamWriter:
        module = self.dbi.modules[number]
        stream = self.msf.add_stream(f"module {module.name}")
        module.stream = stream.number
        return stream

    def page_size_needed(self) -> int | None:
        """The smallest size, from the present one up, at which the streams fit."""
        return next((size for size in WRITABLE_PAGE_SIZES if size >= self.msf.page_size and self.msf.fits(size)), None)

    def finish(self, guid: bytes | None = None, age: int = 1, salt: bytes = b"") -> None:
        """Write the remaining streams. With no `guid`, one is derived from the content and `salt`."""
        self.tpi.finish(self.msf)
        self.ipi.finish(self.msf)
        tables = (self.msf.add_stream("globals", self.globals), self.msf.add_stream("publics", self.publics))
        if SLOT_SECTION_HEADERS not in self.dbi.debug_streams:  # LLVM's reader wants the stream, even if empty.
            self.add_debug_stream(SLOT_SECTION_HEADERS, b"")
        self._dbi.append(self.dbi.pack(age, [s.number for s in (*tables, self.symbol_records)], self.names))
        self.add_named_stream(names.STREAM_NAME, self.names.pack())
        self.guid = guid or xxh3_128_digest(repr((self.msf.content_digest, self._named_streams)).encode() + salt)
        self._info.append(pack_info(self.guid, age, self._named_streams))


class _Superseded(Exception):
    """Discards a file whose content has been written again with larger pages."""


@contextmanager
def writing_pdb(path: str, page_size: int | None = None) -> Iterator[PdbWriter]:
    """Yield a writer, which the caller must `finish`. With no `page_size`, the smallest that fits is used.

    Records are written before the total is known. The rare file that outgrows its pages is copied into larger ones.
    """
    if page_size not in (None, *WRITABLE_PAGE_SIZES):
        raise UsageError(f"the page size must be one of {', '.join(map(str, WRITABLE_PAGE_SIZES))}")
    with suppress(_Superseded), replacing(path) as file:
        pdb = PdbWriter(MsfWriter(file, page_size or USUAL_PAGE_SIZE))
        yield pdb
        first, needed = pdb.msf, pdb.page_size_needed()
        if needed == first.page_size:
            first.finish()
            return
        if needed is None or page_size:
            advice = f"; use --page-size {needed}, or leave the option out" if needed else ""
            raise LimitError(
                f"the PDB does not fit pages of {page_size or WRITABLE_PAGE_SIZES[-1]:,} bytes: the limit is"
                f" {limits.PAGES:,} pages, and a directory that one page can list{advice}"
            )
        with replacing(path) as larger:
            pdb.msf = MsfWriter(larger, needed)
            first.copy_to(pdb.msf)
            pdb.msf.finish()
        raise _Superseded
