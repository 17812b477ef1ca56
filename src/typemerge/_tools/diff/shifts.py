"""Lets two links of one command be compared, although their read-only data is not at quite the same addresses.

A linker puts the debug record, which names the PDB, in the midst of .rdata. The drop-in has it leave room at another
place there, and even a longer path moves what follows. So in that one section a symbol counts as in its place if

- it has kept its order: the same symbols are before it, at its address, and after it; and
- it is as far into its object's contribution, which is of the same size.

A symbol with another's address breaks the first rule, and one that is a few bytes off breaks the second.
"""

import numpy as np
from numpy.typing import NDArray

from typemerge._tools.diff.compare import Numbers, pair
from typemerge._tools.diff.contents import OFFSET_FACTOR, Contents
from typemerge.codeview._kinds import Sym


def undo_shift(a: Contents, b: Contents) -> None:
    """Give each row of `b` that has only been shifted the value and the address that it has in `a`."""
    if a.guid == b.guid or not (section := _shifted_section(a, b)):  # PDBs of one image must agree exactly.
        return
    in_a, in_b = _rows_in(a, section), _rows_in(b, section)
    # Namesakes pair up in the order of their addresses.
    pairs = pair(
        *(own.rows["value"][at] - own.rows["offset"][at] * OFFSET_FACTOR for own, at in ((a, in_a), (b, in_b)))
    )
    rows_a, rows_b = in_a[pairs[0]], in_b[pairs[1]]
    old, new = a.rows["offset"][rows_a].astype(np.int64), b.rows["offset"][rows_b].astype(np.int64)
    (into_a, size_a), (into_b, size_b) = a.within_contribution(section, old), b.within_contribution(section, new)
    in_place = (size_a == 0) | (size_b == 0) | (into_a == into_b) & (size_a == size_b)
    shifted = in_place & _keep_order(old, new)
    # What has no pair, such as a further name for an address, goes with the rest at its address.
    known, first = np.unique(new[shifted], return_index=True)
    followers = in_b[np.isin(b.rows["offset"][in_b], known) & ~np.isin(in_b, rows_b[~shifted])]
    b.move(followers, old[shifted][first][np.searchsorted(known, b.rows["offset"][followers])])
    b.rows["value"][rows_b[~in_place]] += np.uint64(1)  # It is wrong even if its address is the same as in `a`.
    _follow_growth(a, b, section)


def _shifted_section(a: Contents, b: Contents) -> int:
    """Its number, or 0. Under /merge, .rdata is part of another section, which then differs in size."""
    if (names := [section.name for section in a.sections]) != [section.name for section in b.sections]:
        return 0
    if b".rdata\0\0" in names:
        return names.index(b".rdata\0\0") + 1
    pairs = enumerate(zip(a.sections, b.sections, strict=True), 1)
    return next((number for number, (one, other) in pairs if one.virtual_size != other.virtual_size), 0)


def _rows_in(own: Contents, section: int) -> Numbers:
    """By address. link.exe gives thread-local variables this section too, but counts them from their template."""
    found = np.flatnonzero(
        (own.rows["section"] == section) & ~np.isin(own.rows["kind"], (Sym.S_GTHREAD32, Sym.S_LTHREAD32))
    )
    return found[np.argsort(own.rows["offset"][found], kind="stable")]


def _keep_order(old: NDArray[np.int64], new: NDArray[np.int64]) -> NDArray[np.bool_]:
    """False for both of two neighbours that have changed places, met or parted."""
    order = np.lexsort((new, old))
    broken = np.flatnonzero(np.sign(np.diff(old[order])) != np.sign(np.diff(new[order])))
    kept = np.ones(len(old), np.bool_)
    kept[order[broken]] = kept[order[broken + 1]] = False
    return kept


def _follow_growth(a: Contents, b: Contents, section: int) -> None:
    """If the section has come to need another page, all later ones start that much later."""
    if section < len(a.sections) and a.sections[section - 1].virtual_size != b.sections[section - 1].virtual_size:
        later = b.section_rows()[section:]
        b.move(later, b.rows["offset"][later].astype(np.int64) + a.sections[section].rva - b.sections[section].rva)
