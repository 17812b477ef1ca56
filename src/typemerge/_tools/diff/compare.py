"""Set arithmetic on rows, and the allowances for what one linker records and another does not.

It runs in numpy, as there may be millions of rows, and all of them may differ.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from typemerge._tools.dia.compare import MARKERS
from typemerge._tools.diff._structure import Part
from typemerge._tools.diff.contents import Contents, Rows
from typemerge.codeview._kinds import Sym

Hashes: TypeAlias = NDArray[np.uint64]
Numbers: TypeAlias = NDArray[np.intp]

_ODD = np.uint64(0x9E3779B97F4A7C15)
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


def compare_rows(a: Rows, b: Rows) -> tuple[Rows, Rows, Rows, Rows]:
    """Take away the rows that have an equal on the other side, and pair the rest by name.

    The result is the two sides of those pairs, and then what is left of each.
    """
    if np.array_equal(np.sort(a["value"]), np.sort(b["value"])):
        return a[:0], b[:0], a[:0], b[:0]
    equal_a, equal_b = pair(a["value"], b["value"])
    a, b = np.delete(a, equal_a), np.delete(b, equal_b)
    named_a, named_b = pair(a["identity"], b["identity"])
    return a[named_a], b[named_b], np.delete(a, named_a), np.delete(b, named_b)


def compare_definitions(a: Contents, b: Contents) -> tuple[Rows, Rows, tuple[int, int]]:
    """Pairs of definitions that contradict each other, and how many declared types each PDB alone defines.

    A further definition is no contradiction. It comes with any type server that also serves objects not linked.
    """
    (names_a, rows_a), (names_b, rows_b) = a.tags(), b.tags()
    declared = np.intersect1d(names_a, names_b, assume_unique=True)
    rows_a, rows_b = (rows[np.isin(rows["identity"], declared)] for rows in (rows_a, rows_b))
    sides = (rows_a, rows_b), (rows_b, rows_a)
    own_a, own_b = (rows[~np.isin(rows["value"], other["value"])] for rows, other in sides)
    first_a, first_b = np.intersect1d(own_a["identity"], own_b["identity"], return_indices=True)[1:]
    alone_a, alone_b = (len(np.setdiff1d(rows["identity"], other["identity"])) for rows, other in sides)
    order = np.argsort(own_a["place"][first_a])
    return own_a[first_a[order]], own_b[first_b[order]], (alone_a, alone_b)


def pair(a: Hashes, b: Hashes) -> tuple[Numbers, Numbers]:
    """The n-th occurrence of a hash in `a` pairs with the n-th in `b`. The pairs come in the order of `a`."""
    in_a, in_b = np.intersect1d(_numbered(a), _numbered(b), assume_unique=True, return_indices=True)[1:]
    order = np.argsort(in_a)
    return in_a[order], in_b[order]


def _numbered(hashes: Hashes) -> Hashes:
    order = np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    earlier = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    numbered = np.empty_like(ordered)
    numbered[order] = ordered + earlier.astype(np.uint64) * _ODD
    return numbered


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
