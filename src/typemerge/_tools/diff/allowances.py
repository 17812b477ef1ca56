"""What one linker records and another does not, so that it is no difference if only one PDB has it."""

import numpy as np
from numpy.typing import NDArray

from typemerge._tools.dia.compare import MARKERS
from typemerge._tools.diff._structure import Part
from typemerge._tools.diff.contents import Contents, Rows
from typemerge.codeview._kinds import Sym

# lld 22 overwrites every other kind with S_SKIP.
_KEPT_BY_LLD = [
    0,  # The rows of lines and frames.
    *(Sym.S_GPROC32, Sym.S_LPROC32, Sym.S_LPROC32_DPC, Sym.S_THUNK32, Sym.S_BLOCK32, Sym.S_LABEL32, Sym.S_INLINESITE),
    *(Sym.S_PUB32, Sym.S_GDATA32, Sym.S_LDATA32, Sym.S_GTHREAD32, Sym.S_LTHREAD32, Sym.S_FILESTATIC),
    *(Sym.S_UDT, Sym.S_CONSTANT, Sym.S_LOCAL, Sym.S_REGISTER, Sym.S_BPREL32, Sym.S_REGREL32, Sym.S_UNAMESPACE),
    *range(Sym.S_DEFRANGE_SUBFIELD, Sym.S_DEFRANGE_REGISTER_REL + 1),
    *(Sym.S_FRAMEPROC, Sym.S_FRAMECOOKIE, Sym.S_CALLSITEINFO, Sym.S_HEAPALLOCSITE, Sym.S_ARMSWITCHTABLE),
    *(Sym.S_CALLEES, Sym.S_CALLERS, Sym.S_INLINEES, Sym.S_BUILDINFO),
]
# lld names the stub that loads a delayed import only if it imports by name. link.exe's map always has its table of
# volatile accesses, and its PDB only if the load configuration refers to that.
_OPTIONAL_PUBLICS = (*MARKERS, "__imp_load_", "__imp___load_", "__volatile_metadata", "___volatile_metadata")


def is_allowed(own: Contents, rows: Rows, other: Contents) -> NDArray[np.bool_]:
    """For each of these rows, which only `own` has, whether that is no difference."""
    # A library member that leaves nothing in the image still gives some linkers its typedefs, constants and inlinees.
    allowed: NDArray[np.bool_] = (rows["section"] == 0) & (rows["scope"] == 0) & (rows["part"] != Part.SECTION)
    # Stubs for far branches, delayed loading and incremental links are described by some linkers only.
    linkers = [stream for stream, module in own.modules.items() if module.name == "* Linker *"]
    allowed |= np.isin(rows["stream"], linkers) & (rows["part"] == Part.SYMBOL) | (rows["kind"] == Sym.S_TRAMPOLINE)
    # A map leaves out aliases. A debugger still has a name for the address.
    publics, thunks = (other.rows[other.rows["kind"] == kind] for kind in (Sym.S_PUB32, Sym.S_THUNK32))
    addresses = _addresses(rows)
    allowed |= (rows["kind"] == Sym.S_PUB32) & np.isin(addresses, _addresses(publics))
    for at in np.flatnonzero(~allowed & (rows["kind"] == Sym.S_PUB32)):
        allowed[at] = own.describe(rows[at]).name.startswith(_OPTIONAL_PUBLICS)
    # link.exe cannot undecorate the newer forms of C++ names, and garbles some. Then one of the two stays decorated.
    twins = dict(zip(_addresses(thunks), thunks, strict=True))
    for at in np.flatnonzero(~allowed & (rows["kind"] == Sym.S_THUNK32)):
        if (twin := twins.get(addresses[at])) is not None:
            allowed[at] = ("?" in own.describe(rows[at]).name) != ("?" in other.describe(twin).name)
    if other.has_erased_symbols:
        allowed |= ~np.isin(rows["kind"], np.union1d(_KEPT_BY_LLD, other.rows["kind"]))
    return allowed


def _addresses(rows: Rows) -> NDArray[np.int64]:
    return np.asarray((rows["section"].astype(np.int64) << 32) + rows["offset"] + rows["shift"])
