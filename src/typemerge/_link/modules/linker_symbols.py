"""The pass that writes the symbols of the modules that have no object: `* Linker *`, and `Import:` for each DLL."""

import re
import struct
from collections.abc import Iterable, Iterator

from typemerge._base.text import encode
from typemerge._base.version import VERSION
from typemerge._link.context import Context
from typemerge._link.modules.imports import LOADER_PREFIX, RANGE_THUNK_SIZE, Stub
from typemerge._link.modules.module import LINKER_MODULE, ModuleKind
from typemerge._link.program import Program
from typemerge._placement.owners import split_owner
from typemerge._placement.placer import COMMON, Group
from typemerge.codeview._kinds import Subsection, Sym
from typemerge.codeview.references import C13_SIGNATURE, RECORD_PREFIX
from typemerge.coff._layout import ImageLayout
from typemerge.coff._object import IMAGE_SCN_CNT_UNINITIALIZED_DATA, IMAGE_SCN_MEM_EXECUTE
from typemerge.coff.image import ARM64, PROCESSORS
from typemerge.pdb._addresses import contribution_at

_COMPILE3 = struct.Struct("<IH4H4H")  # Language, processor, and the versions of the front and back end.
_SECTION = struct.Struct("<HBxIII")  # Number, log2 of the alignment, address, size, flags.
_COFFGROUP = struct.Struct("<IIIH")  # Size, flags, offset, section.
_THUNK = struct.Struct("<4xI4xIHHB")  # The offset of its S_END; offset, section, size and kind.
_TRAMPOLINE = struct.Struct("<HHIIHH")  # Kind, size, its own offset and its target's, and their sections.
_EXPORT = struct.Struct("<HH")  # Ordinal and flags.
_SUBSECTION = struct.Struct("<II")  # Kind and size.
_CHECKSUM = struct.Struct("<I4x")  # A file's name, with no checksum.
_LANGUAGE_LINK = 7
_BRANCH_ISLAND, _THUNK_LOAD = 1, 4  # Kinds of trampoline and of thunk.
_BR_X16 = re.compile(rb"\x00\x02\x1f\xd6")  # The last instruction of a branch island.
_EXPORT_DATA, _EXPORT_FORWARDER = 0x2, 0x20
_GROUP_FLAGS = 0xFE0000E0  # The kind of content and the access rights, and not how it was linked.
_WRITABLE, _INITIALIZED = 0x80000000, 0x40
_BACK_END = (14, 10, 25019, 0)  # With zeros here, WinDbg is reported to find no private symbols.
_LONGEST_NAME = 0xF000
_END = RECORD_PREFIX.pack(2, Sym.S_END)


def build_linker_modules(ctx: Context, program: Program) -> None:
    with ctx.session.phase("linker modules"):
        for number, module in enumerate(ctx.modules):
            if module.kind is ModuleKind.IMPORTS:
                head, thunks = _head(program, split_owner(module.owner)[1]), program.imports.thunks[module.owner]
                ctx.pdb.set_module_symbols(number, _with_thunks(head, thunks, program.linked.layout))
            elif module.kind is ModuleKind.LINKER:
                head = _head(program, LINKER_MODULE)
                rest = b"".join((*_exports(ctx, program), *_islands(ctx, program, number), *_sections(ctx, program)))
                # The line that defines a type must name a module that lists its file, so this one lists the rest.
                checksums = b"".join(map(_CHECKSUM.pack, ctx.entries.header_files))
                lines = checksums and _SUBSECTION.pack(Subsection.DEBUG_S_FILECHKSMS, len(checksums)) + checksums
                ctx.pdb.set_module_symbols(number, head + _environment(ctx) + rest, lines, ctx.entries.header_files)


def _head(program: Program, name: str) -> bytes:
    """What every module starts with: its name, and the tool that made it."""
    compiler = _COMPILE3.pack(_LANGUAGE_LINK, PROCESSORS[program.linked.image.machine], 0, 0, 0, 0, *_BACK_END)
    writer = _symbol(Sym.S_COMPILE3, compiler, f"typemerge {VERSION}".encode())
    return C13_SIGNATURE + _symbol(Sym.S_OBJNAME, bytes(4), encode(name)) + writer


def _environment(ctx: Context) -> bytes:
    """The same inputs must give the same bytes from any folder and under any name, so there is no real path here."""
    values = {"cwd": ctx.options.source_path or ".", "exe": "typemerge", "cmd": "link"}
    pairs = (encode(f"{key}\0{value[:4096]}\0") for key, value in values.items())
    return _symbol(Sym.S_ENVBLOCK, bytes(1), b"".join(pairs))


def _with_thunks(head: bytes, thunks: Iterable[Stub], layout: ImageLayout) -> bytes:
    symbols = bytearray(head)
    for name, rva, size in thunks:
        section, offset = layout.address(rva)
        end = len(symbols) + len(_symbol(Sym.S_THUNK32, bytes(_THUNK.size), name))
        kind = _THUNK_LOAD if name.startswith(LOADER_PREFIX) else 0
        symbols += _symbol(Sym.S_THUNK32, _THUNK.pack(end, offset, section, min(size, 0xFFFF), kind), name) + _END
    return bytes(symbols)


def _exports(ctx: Context, program: Program) -> Iterator[bytes]:
    """From the image's table, unless link.exe's export file is a module, which has these records and knows more."""
    if program.contents.by_link_exe and any(module.name.lower().endswith(".exp") for module in ctx.modules):
        return
    for name, ordinal, rva, is_forwarder in program.linked.directories.exports():
        section = program.linked.layout.address(rva)[0]
        is_code = section and program.sections[section - 1].flags & IMAGE_SCN_MEM_EXECUTE
        flags = _EXPORT_FORWARDER if is_forwarder else 0 if is_code else _EXPORT_DATA
        yield _symbol(Sym.S_EXPORT, _EXPORT.pack(ordinal & 0xFFFF, flags), name)


def _islands(ctx: Context, program: Program, linker: int) -> Iterator[bytes]:
    """ARM64's stubs for branches that do not reach their targets."""
    layout = program.linked.layout
    for rva in _unnamed_islands(ctx, program, linker) if program.contents.by_link_exe else program.imports.range_thunks:
        (section, offset), (target_section, target) = layout.address(rva), layout.address(layout.past_thunk(rva))
        fields = _TRAMPOLINE.pack(_BRANCH_ISLAND, RANGE_THUNK_SIZE, offset, target, section, target_section)
        yield RECORD_PREFIX.pack(len(fields) + 2, Sym.S_TRAMPOLINE) + fields


def _unnamed_islands(ctx: Context, program: Program, linker: int) -> Iterator[int]:
    """link.exe's map has no line for them, so they are known by their instructions, in code that is no object's."""
    layout = program.linked.layout
    for number, section in enumerate(program.linked.image.sections, 1):
        if program.linked.image.machine == ARM64 and section.flags & IMAGE_SCN_MEM_EXECUTE:
            for last in _BR_X16.finditer(program.linked.image.file.view(section.raw_offset, section.raw_size)):
                offset = last.end() - RANGE_THUNK_SIZE
                part = offset >= 0 and contribution_at(ctx.entries.contributions, number, offset)
                if part and part["module"] == linker and layout.past_thunk(rva := section.rva + offset) != rva:
                    yield rva


def _sections(ctx: Context, program: Program) -> Iterator[bytes]:
    """Each section of the image, and after it the groups in it, such as .text$mn."""
    groups: dict[int, list[Group]] = {}
    for group in sorted(_groups(program)):
        groups.setdefault(group.section, []).append(group)
    alignment = (program.linked.image.section_alignment >> 1).bit_length()
    for number, section in enumerate(program.sections, 1):
        fields = _SECTION.pack(number, alignment, section.rva, section.virtual_size, section.flags)
        yield _symbol(Sym.S_SECTION, fields, section.name.partition(b"\0")[0])
        for _, offset, size, name in groups.get(number, ()):
            first = contribution_at(ctx.entries.contributions, number, offset)
            flags = (first["flags"] if first and first["offset"] == offset else section.flags) & _GROUP_FLAGS
            flags = flags & ~_INITIALIZED | IMAGE_SCN_CNT_UNINITIALIZED_DATA if name == b".bss" else flags
            flags |= _WRITABLE if name.startswith(b".idata") else 0  # The loader writes there, and both linkers say so.
            yield _symbol(Sym.S_COFFGROUP, _COFFGROUP.pack(size, flags, offset, number), name)


def _groups(program: Program) -> Iterator[Group]:
    """lld's map leaves out what lld makes itself: the import tables, and the common symbols that are part of .bss."""
    commons = [program.linked.layout.address(s.rva) for s in program.contents.linker_symbols if s.owner == COMMON]
    groups = program.contents.groups
    if commons and groups:
        section, first = min(commons)
        bss = [group for group in groups if (group.section, group.name) == (section, b".bss")]
        start, last = min([first, *(group.offset for group in bss)]), max(commons)[1]
        later = (group.offset for group in groups if group.section == section and group.offset > last)
        end = min(later, default=program.linked.image.sections[section - 1].virtual_size)
        end = max([end, *(group.offset + group.size for group in bss)])
        groups = [*(group for group in groups if group not in bss), Group(section, start, end - start, b".bss")]
    yield from groups
    if program.contents.groups and not any(group.name.startswith(b".idata$") for group in program.contents.groups):
        for name, extent in program.linked.directories.import_tables().items():
            if extent.stop < 1 << 32 and (address := program.linked.layout.address(extent.start))[0]:
                yield Group(*address, len(extent), name)


def _symbol(kind: Sym, fields: bytes, name: bytes) -> bytes:
    payload = fields + name[:_LONGEST_NAME]
    payload += bytes(4 - len(payload) % 4)
    return RECORD_PREFIX.pack(len(payload) + 2, kind) + payload
