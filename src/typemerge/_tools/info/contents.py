"""Describes a PDB from its directory, its headers and its list of modules, without reading types or symbols."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from typemerge._base.text import decode
from typemerge._tools.info.identity import machine_name, pdb_key
from typemerge.codeview._kinds import Sym
from typemerge.codeview.references import C13_SIGNATURE, RECORD_PREFIX
from typemerge.pdb import dbi, gsi, info, injected, tpi
from typemerge.pdb._gsi import HASH_ENTRY_SIZE
from typemerge.pdb.container.msf import NO_STREAM
from typemerge.pdb.cursor import Cursor
from typemerge.pdb.dbi import ModuleInfo
from typemerge.pdb.reader import PdbReader
from typemerge.pdb.sources import SourceFile, source_files

# The fields before the name: flags, processor, and the versions of the front and the back end.
_COMPILE_RECORDS = {Sym.S_COMPILE2: struct.Struct("<12x3H"), Sym.S_COMPILE3: struct.Struct("<14x3H2x")}
_LINKER_PREAMBLE = 4096  # Its record comes right after the module's name.


class Part(NamedTuple):
    name: str
    items: int | None  # Records, modules or files, where a header counts them.
    bytes: int


class Module(NamedTuple):
    name: str
    library: str
    symbol_bytes: int
    line_bytes: int
    files: int


class Stream(NamedTuple):
    number: int
    name: str
    bytes: int


class PdbInfo(NamedTuple):
    path: str
    bytes: int
    guid: str
    age: int  # The one that the image has.
    key: str
    container: str
    page_size: int | None
    machine: str
    writer: str
    stripped: bool
    contents: tuple[Part, ...]  # Their bytes are those before compression, and add up to those of all streams.
    named_streams: tuple[Stream, ...]  # Without those of the embedded files.
    # Each is None unless it was asked for.
    sources: tuple[SourceFile, ...] | None
    modules: tuple[Module, ...] | None
    streams: tuple[Stream, ...] | None
    fastlink: bool  # Its types and private symbols were left in the objects.


def describe_pdb(pdb: PdbReader, sources: bool, modules: bool, streams: bool) -> PdbInfo:
    header, listed = pdb.dbi_header(), pdb.modules()
    types = pdb.type_headers()
    named = sorted(pdb.info.named_streams.items())
    return PdbInfo(
        path=pdb.path,
        bytes=len(pdb.msf.data),
        guid=info.format_guid(pdb.info.guid),
        age=pdb.link_age(),
        key=pdb_key(pdb.info.guid, pdb.link_age()),
        container=pdb.msf.format,
        page_size=pdb.msf.page_size if pdb.msf.format == "MSF" else None,
        machine=machine_name(header.machine if header else 0),
        writer=_writer(pdb, header, listed),
        stripped=bool(header and header.flags & dbi.FLAG_STRIPPED),
        contents=tuple(_contents(pdb, header, listed, types)),
        named_streams=tuple(
            Stream(number, decode(name), pdb.msf.size(number))
            for name, number in named
            if not name.startswith(injected.FILES_PREFIX)
        ),
        sources=tuple(source_files(pdb)) if sources else None,
        modules=tuple(map(_module, listed)) if modules else None,
        streams=tuple(list_streams(pdb)) if streams else None,
        fastlink=pdb.info.is_fastlink,
    )


def _module(module: ModuleInfo) -> Module:
    line_bytes = module.c11_bytes + module.c13_bytes
    return Module(module.name, module.library, module.symbol_bytes, line_bytes, module.file_count)


def _writer(pdb: PdbReader, header: dbi.DbiHeader | None, modules: Sequence[ModuleInfo]) -> str:
    """Linkers name themselves in a module of their own. Only Microsoft's gives its true version."""
    if header is None:
        return "a compiler or typemerge pack, as a type server"
    linker = next((module for module in reversed(modules) if module.name == "* Linker *"), None)
    size = min(linker.symbol_bytes, _LINKER_PREAMBLE) if linker else 0
    data, at = bytes(pdb.read(linker.stream if linker else NO_STREAM, 0, size)), len(C13_SIGNATURE)
    while at + RECORD_PREFIX.size <= len(data):
        length, kind = RECORD_PREFIX.unpack_from(data, at)
        fields = data[at + RECORD_PREFIX.size : at + 2 + length]
        if (layout := _COMPILE_RECORDS.get(kind)) and len(fields) >= layout.size:
            name = decode(fields[layout.size :].partition(b"\0")[0])
            version = ".".join(map(str, layout.unpack_from(fields)))
            return f"{name} {version}" if name.startswith("Microsoft") else name
        at += 2 + length
    return ""


def _contents(
    pdb: PdbReader, header: dbi.DbiHeader | None, modules: Sequence[ModuleInfo], types: dict[int, tpi.TpiHeader]
) -> list[Part]:
    size = pdb.msf.size
    parts = [
        Part("types" if n == tpi.TPI_STREAM else "ids", t.end_index - t.first_index, size(n) + size(t.hash_stream))
        for n, t in types.items()
    ]
    if header:
        publics = _listed(pdb, header.publics_stream, "publics", gsi.PUBLICS_HEADER.size)
        parts += [
            Part("modules", len(modules), size(dbi.STREAM)),
            Part("symbols", None, sum(module.symbol_bytes for module in modules)),
            Part("lines", None, sum(module.c11_bytes + module.c13_bytes for module in modules)),
            Part("globals", _listed(pdb, header.globals_stream, "globals", 0), size(header.globals_stream)),
            Part("publics", publics, size(header.publics_stream)),
            Part("global and public records", None, size(header.records_stream)),
        ]
    named = pdb.info.named_streams
    files = [size(number) for name, number in named.items() if name.startswith(injected.FILES_PREFIX)]
    parts.append(Part("embedded files", len(files), sum(files)))
    parts.append(Part("named streams", len(named) - len(files), sum(map(size, named.values())) - sum(files)))
    return [*parts, Part("other", None, sum(pdb.msf.sizes) - sum(part.bytes for part in parts))]


def _listed(pdb: PdbReader, stream: int, name: str, offset: int) -> int:
    """How many symbols the hash table at this place lists."""

    def read(data: memoryview) -> int:
        _, _, entries_size, _ = Cursor(data).unpack(gsi.HASH_HEADER, "the hash table's header")
        return int(entries_size // HASH_ENTRY_SIZE)

    return pdb.parse(stream, name, read, offset, gsi.HASH_HEADER.size) if pdb.msf.size(stream) else 0


def list_streams(pdb: PdbReader) -> list[Stream]:
    names = {0: "old directory", info.STREAM: "info", dbi.STREAM: "DBI"} | dict.fromkeys(pdb.msf.nil, "(unused)")
    for number, found in pdb.type_headers().items():
        name = "TPI" if number == tpi.TPI_STREAM else "IPI"
        names |= {number: name, found.hash_stream: f"{name} hashes"}
    if header := pdb.dbi_header():
        names |= dict(zip(pdb.debug_streams().values(), dbi.DEBUG_STREAM_NAMES, strict=False))
        names |= {module.stream: f"module {module.name}" for module in pdb.modules()}
        names[header.globals_stream] = "globals hash table"
        names[header.publics_stream] = "publics hash table"
        names[header.records_stream] = "global and public symbols"
    names |= {number: decode(name) for name, number in pdb.info.named_streams.items()}
    return [Stream(number, names.get(number, "(unknown)"), size) for number, size in enumerate(pdb.msf.sizes)]
