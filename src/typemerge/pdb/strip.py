"""Reduces any PDB to its public symbols, or to its functions and lines."""

from array import array
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from typemerge._base.errors import InputError, faults_in
from typemerge._base.files import Buffer
from typemerge._base.outputs import Outputs
from typemerge.codeview._kinds import FIRST_INDEX, Sym
from typemerge.codeview.references import C13_SIGNATURE, RECORD_PREFIX
from typemerge.pdb import dbi, gsi, tpi
from typemerge.pdb._addresses import FRAME_DATA_SIZE
from typemerge.pdb._gsi import HASH_ENTRY_SIZE, HashedSymbols, SymbolRecords
from typemerge.pdb._hashes import index_records
from typemerge.pdb._kept_publics import KeptPublics
from typemerge.pdb._strip import KeptTypes, keep_private_ranges, keep_symbols
from typemerge.pdb.container.msf import NO_STREAM
from typemerge.pdb.container.msf_output import MsfOutput
from typemerge.pdb.container.reader import PIECE
from typemerge.pdb.cursor import U32, Cursor
from typemerge.pdb.dbi import ModuleInfo
from typemerge.pdb.editor import PdbEditor
from typemerge.pdb.gsi import fit_thunks
from typemerge.pdb.names import StringTable
from typemerge.pdb.reader import PdbReader
from typemerge.pdb.sources import OVERLAP, frame_programs

_LINKERS_MODULES = ("* Linker *", "Import:")  # How their names start.
_INDEX_CACHES = (b"/TMCache", b"/UDTSRCLINEUNDONE")  # link.exe's notes for its next run, with the old indices.
# Of functions folded to one address, DIA names the first in a module with up to this many bytes of symbols, and another
# in a larger one. So that it names the same as before, a module that was larger stays so.
_SMALL_MODULE = 1024
_NO_GLOBAL_REFERENCES = U32.pack(0)  # Ends a module's stream.


def stage_stripped(
    pdb: PdbReader,
    outputs: Outputs,
    path: str,
    page_size: int | None = None,
    compress: bool = False,
    jobs: int = 1,
    name_statics: bool = False,
) -> None:
    """Write the public part of `pdb` as an output that is yet to be committed."""
    file = MsfOutput(outputs, path, page_size, compress, jobs)
    editor = PdbEditor(pdb, file)
    reduce_to_publics(editor, name_statics)
    editor.finish()
    file.close()


def reduce_to_publics(editor: PdbEditor, name_statics: bool = False) -> None:
    """What a stack trace needs and no more: publics, the ranges of other functions, frame data, and contributions."""
    pdb, old = editor.pdb, _header_of(editor.pdb)
    editor.start_afresh()
    editor.set_named(b"/LinkInfo", [])
    for number in (tpi.TPI_STREAM, tpi.IPI_STREAM):
        _write_types(editor, number, 0, b"")
    publics = None if name_statics else _Publics(pdb, old).addresses()
    references = SymbolRecords()

    def reduce_symbols(number: int, module: ModuleInfo, data: memoryview) -> bytes:
        if module.name.startswith(_LINKERS_MODULES):
            return keep_symbols(module.split(data).symbols, None, number)[0]
        symbols, procedures = keep_private_ranges(module.split(data).symbols, publics, number)
        references.add(HashedSymbols(procedures))
        return symbols if len(symbols) > len(C13_SIGNATURE) else b""

    modules = []
    for number, module in enumerate(pdb.modules(), 1):
        symbols = pdb.parse(module.stream, f"module {module.name}", partial(reduce_symbols, number, module))
        stream = editor.add([symbols, _NO_GLOBAL_REFERENCES]) if symbols else NO_STREAM
        modules.append(
            module._replace(stream=stream, symbol_bytes=len(symbols), c11_bytes=0, c13_bytes=0, file_count=0)
        )
    debug_header = array("H", (_copy_debug_stream(editor, slot) for slot in range(dbi.DEBUG_HEADER_SLOTS)))
    no_files = dbi.COUNTS.pack(len(modules), 0) + bytes(4 * len(modules) + 4)
    header = _write_symbol_tables(editor, old, references)
    editor.substreams.update(file_info=no_files, debug_header=debug_header.tobytes())
    _reduce_dbi(editor, header._replace(flags=header.flags | dbi.FLAG_STRIPPED), modules)


def reduce_to_lines(editor: PdbEditor) -> None:
    """What a crash report needs: also functions with their signatures, inlined frames and lines."""
    pdb, old = editor.pdb, _header_of(editor.pdb)
    (tpi_header, type_records), ipi = pdb.tpi(), pdb.ipi()
    types = KeptTypes(type_records, ipi[1] if ipi else b"")
    references = SymbolRecords()

    def reduce_module(number: int, module: ModuleInfo, data: memoryview) -> ModuleInfo:
        parts = module.split(data)
        symbols, procedures = keep_symbols(parts.symbols, types, number)
        references.add(HashedSymbols(procedures))
        if procedures and len(symbols) <= _SMALL_MODULE < module.symbol_bytes:
            padding = _SMALL_MODULE - len(symbols)
            symbols += RECORD_PREFIX.pack(padding + 2, Sym.S_SKIP) + bytes(padding)
        with faults_in(pdb.path, f"module {module.name}", parts.c13_offset):
            types.renumber_lines(parts.c13)
        editor.drop(module.stream)
        lines = data[module.symbol_bytes : len(data) - len(parts.rest)]
        return module._replace(stream=editor.add([symbols, lines, _NO_GLOBAL_REFERENCES]), symbol_bytes=len(symbols))

    modules = [
        pdb.parse(module.stream, f"module {module.name}", partial(reduce_module, number, module))
        if module.stream != NO_STREAM
        else module
        for number, module in enumerate(pdb.modules(), 1)
    ]
    for number, header in ((tpi.TPI_STREAM, tpi_header), (tpi.IPI_STREAM, ipi[0] if ipi else None)):
        if header:
            editor.drop(header.auxiliary_stream)
            editor.drop(header.hash_stream)
            _write_types(editor, number, *types.records(number == tpi.IPI_STREAM))
    editor.keeps_only_lines = True
    for name in _INDEX_CACHES:
        editor.remove_named(name)
    _reduce_dbi(editor, _write_symbol_tables(editor, old, references), modules)


def _header_of(pdb: PdbReader) -> dbi.DbiHeader:
    if (header := pdb.dbi_header()) is None:
        raise InputError(f"{pdb.path}: a compiler's PDB holds only types, so nothing would be left; pass the linker's")
    if pdb.info.is_fastlink:
        raise InputError(f"{pdb.path}: /DEBUG:FASTLINK left its functions in the objects; link with /DEBUG:FULL")
    dbi.check_module_count(len(pdb.modules()))
    return header


def _copy_debug_stream(editor: PdbEditor, slot: int) -> int:
    """Frame data names its unwinding programs in /names, which must get those strings and no others."""
    if (stream := editor.pdb.debug_stream(slot)) == NO_STREAM:
        return NO_STREAM
    data = bytearray(editor.pdb.read(stream))
    if slot == dbi.SLOT_FRAME_DATA:
        if len(data) % FRAME_DATA_SIZE:
            raise InputError(f"{editor.pdb.path}: frame data: {len(data):,} bytes are no whole number of entries")
        programs = frame_programs(memoryview(data))
        texts = editor.pdb.names_at(set(programs))
        programs[:] = array("I", (editor.names.add(texts[offset]) for offset in programs))
    return editor.add([data])


def _write_types(editor: PdbEditor, number: int, count: int, records: Buffer) -> None:
    values, pairs = index_records(records, tpi.BUCKETS, FIRST_INDEX, 0)
    editor.put(number, [tpi.pack_header(count, len(records), editor.add([values, pairs]), len(pairs)), records])


def _write_symbol_tables(editor: PdbEditor, header: dbi.DbiHeader, references: SymbolRecords) -> dbi.DbiHeader:
    """The publics keep their table, with link.exe's thunks and its order among equals. `references` are the globals."""
    publics = _Publics(editor.pdb, header)
    for stream in (header.globals_stream, header.publics_stream, header.records_stream):
        editor.drop(stream)
    return header._replace(
        records_stream=editor.add(chain(publics.records(), [memoryview(references)])),
        publics_stream=editor.add(fit_thunks(publics.table, editor.compressed)),
        globals_stream=editor.add(
            [gsi.pack_hash_table(references.hash_entries(publics.kept.size), references.buckets())]
        ),
    )


class _Publics:
    """Once `records` has yielded them all, `table` leads to them as they follow each other."""

    def __init__(self, pdb: PdbReader, header: dbi.DbiHeader) -> None:
        self._pdb, self._stream = pdb, header.records_stream
        self.table, self._entries, self._address_map = pdb.parse(header.publics_stream, "publics", _split_publics)
        with faults_in(pdb.path, "publics table"):
            self.kept = KeptPublics(self._entries, pdb.msf.size(self._stream))

    def records(self) -> Iterator[bytearray]:
        for at in range(0, self.kept.end, PIECE):
            take = partial(self.kept.take, at, PIECE)
            yield self._pdb.parse(self._stream, "symbol records", take, at, PIECE + OVERLAP)
        with faults_in(self._pdb.path, "publics table"):
            self.kept.move_offsets(self._entries, HASH_ENTRY_SIZE, 1)
            self.kept.move_offsets(self._address_map, U32.size, 0)

    def addresses(self) -> bytes:
        for _ in self.records():
            pass
        return self.kept.sorted_addresses()


def _split_publics(data: memoryview) -> tuple[memoryview, memoryview, memoryview]:
    """The whole stream, and views of its hash entries and its address map."""
    data = data or memoryview(bytearray(gsi.pack_publics(gsi.pack_hash_table())))
    cursor = Cursor(data)
    table_size, map_size, *_ = cursor.unpack(gsi.PUBLICS_HEADER, "the header")
    entries, _ = gsi.read_entries(Cursor(cursor.take(table_size, "the hash table")))
    return data, entries, cursor.take(map_size, "the address map")


def _reduce_dbi(editor: PdbEditor, header: dbi.DbiHeader, modules: Sequence[ModuleInfo]) -> None:
    """The map of type servers and the names for edit-and-continue are private paths, and of no use any more."""
    editor.dbi_header = header._replace(mfc_type_server=0)
    packed = b"".join(map(_pack_module, modules))
    editor.substreams.update(modules=packed, type_server_map=b"", ec_names=StringTable().pack())


def _pack_module(module: ModuleInfo) -> bytes:
    sizes = (module.symbol_bytes, module.c11_bytes, module.c13_bytes, module.file_count)
    return dbi.pack_module(module.name, module.library, module.contribution, module.stream, sizes)
