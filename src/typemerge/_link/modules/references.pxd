# The global records by which a debugger finds a module's procedures and annotations, and the check of saved ones.

from typemerge._base.native.buffers cimport Bytes, Vector, fault, u8, u16, u32
from typemerge.codeview._kinds cimport Sym
from typemerge.codeview.indices cimport checked_size, record_kind
from typemerge.codeview.leaves cimport skip_name
from typemerge.codeview.symbols cimport is_procedure, symbol_name
from typemerge.pdb._gsi cimport add_named_record


cdef inline int add_reference_to(Vector* records, const u8* symbol, size_t size, size_t at, u16 module) except -1 nogil:
    """Add one if the symbol at `at` of its module needs it, and return whether its name had to be cut."""
    cdef Sym kind = <Sym>record_kind(symbol)
    if kind == Sym.S_ANNOTATION:
        return add_named_record(records, Sym.S_ANNOTATIONREF, 0, <u32>at, module, symbol, 0)
    if not is_procedure(kind):
        return False
    cdef size_t name = min(symbol_name(symbol, size), size), end = skip_name(symbol, name, size) - 1
    kind = Sym.S_PROCREF if kind in (Sym.S_GPROC32, Sym.S_GPROC32EX) else Sym.S_LPROCREF
    return add_named_record(records, kind, 0, <u32>at, module, symbol + name, end - name)


cdef inline int check_global_records(Bytes records) except -1 nogil:
    """The tables of globals trust their records to be padded and to have a name."""
    cdef size_t at = 0, size, name
    while at < records.size:
        size = checked_size(records, at)
        name = symbol_name(records.data + at, size)
        if size % 4 or not name or skip_name(records.data + at, name, size) > size:
            fault(at, "a global symbol has no name")
        at += size
    return 0
