# The one table of where indices sit in symbol records, and the framing of .debug$S. Layouts are those of cvinfo.h.

from typemerge._base.native cimport Bytes, align4, fault, load32, u8, u32
from typemerge.codeview._kinds cimport Subsection, Sym
from typemerge.codeview.indices cimport ITEM, TYPE, UNKNOWN_KIND, counted_fields, field_array, record_kind
from typemerge.codeview.leaves cimport skip_numeric

cdef enum:
    CV_SIGNATURE_C13 = 4
    # In every record that opens a scope.
    SCOPE_PARENT = 4
    SCOPE_END = 8
    PROC_TYPE = 28


cdef inline int symbol_fields(const u8* record, size_t size, u32* fields) noexcept nogil:
    """List the record's index fields, and return their number or CUT_SHORT or UNKNOWN_KIND."""
    cdef Sym kind = <Sym>record_kind(record)
    if kind in (Sym.S_LOCAL, Sym.S_UDT, Sym.S_CONSTANT, Sym.S_REGISTER, Sym.S_LDATA32, Sym.S_GDATA32, Sym.S_LTHREAD32,
                Sym.S_GTHREAD32, Sym.S_FILESTATIC, Sym.S_COBOLUDT, Sym.S_MANYREG, Sym.S_MANYREG2, Sym.S_LMANDATA,
                Sym.S_GMANDATA, Sym.S_MANREGISTER, Sym.S_ATTR_REGISTER, Sym.S_ATTR_MANYREG, Sym.S_MANTYPREF,
                Sym.S_LOCAL_DPC_GROUPSHARED, Sym.S_GDATA_HLSL, Sym.S_LDATA_HLSL, Sym.S_GDATA_HLSL32,
                Sym.S_LDATA_HLSL32, Sym.S_GDATA_HLSL32_EX, Sym.S_LDATA_HLSL32_EX):
        return field_array(4, 1, TYPE, size, fields)
    elif kind in (Sym.S_BPREL32, Sym.S_REGREL32, Sym.S_LOCALSLOT, Sym.S_PARAMSLOT, Sym.S_MANFRAMEREL, Sym.S_MANSLOT,
                  Sym.S_MANREGREL, Sym.S_ATTR_FRAMEREL, Sym.S_ATTR_REGREL, Sym.S_REGREL32_INDIR):
        return field_array(8, 1, TYPE, size, fields)
    elif kind in (Sym.S_CALLSITEINFO, Sym.S_HEAPALLOCSITE):
        return field_array(12, 1, TYPE, size, fields)
    elif kind in (Sym.S_LPROC32, Sym.S_GPROC32, Sym.S_LPROC32_DPC):
        return field_array(PROC_TYPE, 1, TYPE, size, fields)
    elif kind in (Sym.S_LPROC32_ID, Sym.S_GPROC32_ID, Sym.S_LPROC32_DPC_ID):
        return field_array(PROC_TYPE, 1, ITEM, size, fields)
    elif kind in (Sym.S_BUILDINFO, Sym.S_HOTPATCHFUNC):
        return field_array(4, 1, ITEM, size, fields)
    elif kind in (Sym.S_INLINESITE, Sym.S_INLINESITE2):
        return field_array(12, 1, ITEM, size, fields)
    elif kind in (Sym.S_CALLEES, Sym.S_CALLERS, Sym.S_INLINEES):
        return counted_fields(record, size, 4, ITEM, fields)
    elif kind == Sym.S_VFTABLE32:
        return field_array(4, 2, TYPE, size, fields)
    elif kind in (Sym.S_COMPILE, Sym.S_END, Sym.S_SKIP, Sym.S_FRAMEPROC, Sym.S_ANNOTATION, Sym.S_OBJNAME,
                  Sym.S_THUNK32, Sym.S_BLOCK32, Sym.S_WITH32, Sym.S_LABEL32, Sym.S_PUB32, Sym.S_COMPILE2,
                  Sym.S_UNAMESPACE, Sym.S_PROCREF, Sym.S_DATAREF, Sym.S_LPROCREF, Sym.S_ANNOTATIONREF, Sym.S_TOKENREF,
                  Sym.S_GMANPROC, Sym.S_LMANPROC, Sym.S_TRAMPOLINE, Sym.S_MANCONSTANT, Sym.S_SEPCODE, Sym.S_SECTION,
                  Sym.S_COFFGROUP, Sym.S_EXPORT, Sym.S_FRAMECOOKIE, Sym.S_COMPILE3, Sym.S_ENVBLOCK, Sym.S_DEFRANGE,
                  Sym.S_DEFRANGE_SUBFIELD, Sym.S_DEFRANGE_REGISTER, Sym.S_DEFRANGE_FRAMEPOINTER_REL,
                  Sym.S_DEFRANGE_SUBFIELD_REGISTER, Sym.S_DEFRANGE_FRAMEPOINTER_REL_FULL_SCOPE,
                  Sym.S_DEFRANGE_REGISTER_REL, Sym.S_INLINESITE_END, Sym.S_PROC_ID_END, Sym.S_ARMSWITCHTABLE,
                  Sym.S_POGODATA, Sym.S_ADDRESS_PAIR):
        return 0
    return UNKNOWN_KIND


cdef inline bint is_procedure(Sym kind) noexcept nogil:
    return kind in (Sym.S_LPROC32, Sym.S_GPROC32, Sym.S_LPROC32_DPC, Sym.S_LPROC32_ID, Sym.S_GPROC32_ID,
                    Sym.S_LPROC32_DPC_ID)


cdef inline bint opens_scope(Sym kind) noexcept nogil:
    return is_procedure(kind) or kind in (Sym.S_BLOCK32, Sym.S_THUNK32, Sym.S_WITH32, Sym.S_SEPCODE, Sym.S_INLINESITE,
                                          Sym.S_INLINESITE2, Sym.S_GMANPROC, Sym.S_LMANPROC)


cdef inline bint closes_scope(Sym kind) noexcept nogil:
    return kind in (Sym.S_END, Sym.S_PROC_ID_END, Sym.S_INLINESITE_END)


cdef inline size_t string_field(Sym kind) noexcept nogil:
    """The offset of the field that refers to the string table, or 0."""
    return 8 if kind == Sym.S_FILESTATIC else 4 if kind in (Sym.S_DEFRANGE, Sym.S_DEFRANGE_SUBFIELD) else 0


cdef inline size_t symbol_name(const u8* record, size_t size) noexcept nogil:
    """The offset of the name in a procedure or in a record that can be global; 0 for other kinds."""
    cdef Sym kind = <Sym>record_kind(record)
    if kind in (Sym.S_PUB32, Sym.S_LDATA32, Sym.S_GDATA32, Sym.S_LTHREAD32, Sym.S_GTHREAD32, Sym.S_LMANDATA,
                Sym.S_GMANDATA, Sym.S_PROCREF, Sym.S_DATAREF, Sym.S_LPROCREF, Sym.S_ANNOTATIONREF, Sym.S_TOKENREF):
        return 14
    elif kind in (Sym.S_UDT, Sym.S_COBOLUDT):
        return 8
    elif kind in (Sym.S_CONSTANT, Sym.S_MANCONSTANT):
        return skip_numeric(record, 8, size)
    return 39 if is_procedure(kind) else 0


cdef struct SubsectionSpan:
    u32 kind  # With bit 31 set, the subsection is to be ignored.
    size_t start
    size_t end


cdef inline size_t read_subsection(Bytes section, size_t at, SubsectionSpan* out) except 0 nogil:
    """Describe the subsection whose header is at `at`, and return the offset of the next, which may pass the end."""
    cdef size_t size
    if section.size - at < 8:
        fault(at, "a subsection header is cut short")
    out.kind, size = load32(section.data + at), load32(section.data + at + 4)
    out.start = at + 8
    if size > section.size - out.start:
        fault(at, "the subsection is cut short: it needs {} bytes and {} are left", size, section.size - out.start)
    # Visual C++ 7 gives its symbols no length and lets them run to the end. What follows a subsection that is truly
    # empty is a kind below 0x10000, and so has zeros where a record has its kind.
    if size == 0 and out.kind == Subsection.DEBUG_S_SYMBOLS and section.size - out.start >= 4:
        if record_kind(section.data + out.start) & 0x7FFF:
            size = section.size - out.start
    out.end = out.start + size
    return align4(out.end)


cdef inline size_t skip_inlinee(Bytes section, const SubsectionSpan* lines, size_t at) except 0 nogil:
    """The end of the entry at `at` of DEBUG_S_INLINEELINES. Entries follow a u32 signature and start with an id."""
    cdef size_t left = lines.end - at, size = 12
    if load32(section.data + lines.start) == 1:  # Each entry goes on with a count and that many file ids.
        size = 16 + 4 * min(<size_t>load32(section.data + at + 12), left) if left >= 16 else 16
    if size > left:
        fault(at, "an inlinee's entry is cut short")
    return at + size
