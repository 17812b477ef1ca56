# What a comparison reads in single records: names, addresses and files. Layouts are those of cvinfo.h.

from libc.string cimport memset

from typemerge._base.native.buffers cimport Bytes, fault, load32, u8, u32, u64
from typemerge._base.native.xxh64 cimport xxh64, xxh64_merge
from typemerge.codeview._kinds cimport HAS_UNIQUE_NAME, Sym
from typemerge.codeview.indices cimport record_kind, record_size
from typemerge.codeview.leaves cimport FUNCTION_NAME, Tag, is_function_id, read_tag, skip_name
from typemerge.codeview.subsections cimport CHECKSUM_HEADER, CHECKSUM_SIZE, checksum_fits
from typemerge.codeview.symbols cimport (
    NAMED_OFFSET, PROC_OFFSET, SCOPE_END, SCOPE_PARENT, is_procedure, opens_scope, string_field, symbol_name,
)

cdef enum:
    SCOPE_NEXT = 12  # In a procedure and in a thunk.


cdef inline bytes name_at(const u8* record, size_t at):
    cdef size_t size = record_size(record)
    return record[at:skip_name(record, at, size) - 1] if 0 < at < size else b""


cdef inline u64 hash_of(bytes name):
    return xxh64(name, len(name))


cdef inline bytes record_name(const u8* record):
    cdef Tag tag
    if read_tag(record, record_size(record), &tag):
        return name_at(record, tag.name)
    return name_at(record, FUNCTION_NAME if is_function_id(record) else 0)


cdef inline u64 tag_key(const u8* record, const Tag* tag):
    return hash_of(name_at(record, tag.name_end if tag.properties & HAS_UNIQUE_NAME else tag.name))


cdef inline size_t name_offset(const u8* record) noexcept nogil:
    """Where a symbol's name is, or 0. `symbol_name` knows only the kinds that can be global."""
    cdef Sym kind = <Sym>record_kind(record)
    if kind in (Sym.S_LOCAL, Sym.S_REGISTER):
        return 10
    elif kind in (Sym.S_BPREL32, Sym.S_BPREL32_ENCTMP):
        return 12
    elif kind in (Sym.S_REGREL32, Sym.S_REGREL32_ENCTMP, Sym.S_FILESTATIC):
        return 14
    elif kind in (Sym.S_BPREL32_INDIR, Sym.S_BPREL32_INDIR_ENCTMP):
        return 16
    elif kind in (Sym.S_REGREL32_INDIR, Sym.S_REGREL32_INDIR_ENCTMP):
        return 18
    elif kind == Sym.S_UNAMESPACE:
        return 4
    elif kind in (Sym.S_LABEL32, Sym.S_BLOCK32, Sym.S_THUNK32):
        return 11 if kind == Sym.S_LABEL32 else 22 if kind == Sym.S_BLOCK32 else 25
    return symbol_name(record, record_size(record))


cdef inline size_t address_offset(Sym kind) noexcept nogil:
    """Where a symbol has the offset of its address, or 0. The section follows it."""
    if is_procedure(kind) or kind in (Sym.S_GMANPROC, Sym.S_LMANPROC):
        return PROC_OFFSET
    elif kind in (Sym.S_PUB32, Sym.S_GDATA32, Sym.S_LDATA32, Sym.S_GTHREAD32, Sym.S_LTHREAD32):
        return NAMED_OFFSET
    elif kind in (Sym.S_LABEL32, Sym.S_ANNOTATION, Sym.S_CALLSITEINFO, Sym.S_HEAPALLOCSITE):
        return 4
    elif kind in (Sym.S_DEFRANGE, Sym.S_DEFRANGE_REGISTER, Sym.S_DEFRANGE_FRAMEPOINTER_REL, Sym.S_TRAMPOLINE):
        return 8
    elif kind in (Sym.S_DEFRANGE_SUBFIELD, Sym.S_DEFRANGE_SUBFIELD_REGISTER, Sym.S_DEFRANGE_REGISTER_REL,
                  Sym.S_ARMSWITCHTABLE):
        return 12
    elif kind in (Sym.S_THUNK32, Sym.S_BLOCK32, Sym.S_WITH32, Sym.S_DEFRANGE_REGISTER_REL_INDIR):
        return 16
    return 20 if kind == Sym.S_SEPCODE else 0


cdef inline bint has_two_addresses(Sym kind) noexcept nogil:
    """Both offsets come first, and then both sections. The second is of the target, the table or the parent."""
    return kind in (Sym.S_TRAMPOLINE, Sym.S_ARMSWITCHTABLE, Sym.S_SEPCODE)


cdef inline bint describes_the_program(Sym kind) noexcept nogil:
    """The other kinds close scopes, fill gaps, or say how a tool was run and how it divides the image."""
    return kind not in (Sym.S_END, Sym.S_PROC_ID_END, Sym.S_INLINESITE_END, Sym.S_SKIP, Sym.S_OBJNAME, Sym.S_COMPILE,
                        Sym.S_COMPILE2, Sym.S_COMPILE3, Sym.S_ENVBLOCK, Sym.S_SECTION, Sym.S_COFFGROUP, Sym.S_EXPORT,
                        Sym.S_PROCREF, Sym.S_LPROCREF, Sym.S_DATAREF, Sym.S_ANNOTATIONREF, Sym.S_TOKENREF)


cdef inline u64 hash_of_fields(u8* copy, size_t name, const u32* fields, int count) noexcept nogil:
    """Of all in a symbol that does not depend on the PDB's numbering or layout. That is blanked in `copy`."""
    cdef Sym kind = <Sym>record_kind(copy)
    cdef size_t size = record_size(copy), string = string_field(kind)
    cdef int which
    for which in range(count):
        memset(copy + (fields[which] >> 1), 0, 4)
    if string and size >= string + 4:
        memset(copy + string, 0, 4)
    if opens_scope(kind) and size >= SCOPE_END + 4:
        memset(copy + SCOPE_PARENT, 0, SCOPE_END + 4 - SCOPE_PARENT)
    if (is_procedure(kind) or kind == Sym.S_THUNK32) and size >= SCOPE_NEXT + 4:
        memset(copy + SCOPE_NEXT, 0, 4)
    if kind == Sym.S_PUB32 and size >= NAMED_OFFSET:  # Linkers disagree on what to mark as code or as a function.
        memset(copy + 4, 0, 4)
    if 0 < name < size:  # The row's identity has the name, and link.exe leaves any bytes in the padding after it.
        size = name
    while size > 4 and not copy[size - 1]:
        size -= 1
    return xxh64(copy + 4, size - 4)


cdef inline u64 hash_of_file(Bytes checksums, Bytes names, u32 file, size_t at) except? 0 nogil:
    """Of its base name and checksum. Linkers differ in the folder and the case that they record for the same file."""
    if file >= checksums.size or not checksum_fits(checksums.data, file, checksums.size):
        fault(at, "the lines name a file at offset {:#x}, where no file checksum starts", file)
    cdef const u8* entry = checksums.data + file
    cdef size_t letter
    cdef u64 name = 0
    cdef u8 code
    for letter in range(load32(entry), min(skip_name(names.data, load32(entry), names.size), names.size)):
        code = names.data[letter]
        name = 0 if code in b"/\\" else xxh64_merge(name, code | 0x20 if c"A" <= code <= c"Z" else code)
    return xxh64_merge(name, xxh64(entry + CHECKSUM_HEADER, entry[CHECKSUM_SIZE]))
