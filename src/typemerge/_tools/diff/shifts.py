"""Lets two links of one command be compared, although their read-only data is not at quite the same addresses.

A linker puts the debug record, which names the PDB, in the midst of .rdata. The drop-in has it leave room at another
place there, and even a longer path moves what follows, which under /merge may be code. So in that one section a symbol
is an *anchor*, and counts as in its place, if

- it has kept its order: the same symbols are before it, at its address, and after it; and
- it is as far into its object's contribution, which is of the same size.

A symbol with another's address breaks the first rule, and one that is a few bytes off breaks the second. All that is no
anchor, such as the neighbours of a wrong symbol, must have moved just as far as the anchor before it.
"""

import numpy as np
from numpy.typing import NDArray

from typemerge._tools.dia.compare import is_the_linkers
from typemerge._tools.diff._structure import OFFSET_FACTOR, Part
from typemerge._tools.diff.compare import Numbers, pair
from typemerge._tools.diff.contents import Contents, Rows
from typemerge.codeview._kinds import Sym
from typemerge.pdb._addresses import CONTRIBUTION_SIZE
from typemerge.pdb.cursor import U32
from typemerge.pdb.dbi import CONTRIBUTIONS_V60

_FACTOR = np.uint64(OFFSET_FACTOR)


def undo_shift(a: Contents, b: Contents) -> None:
    """Give each row of `b` that has only been shifted the value and the address that it has in `a`."""
    # PDBs of one image must agree exactly. When link.exe links over an old PDB, it keeps the GUID and raises the age.
    is_one_image = (a.pdb.info.guid, a.pdb.link_age()) == (b.pdb.info.guid, b.pdb.link_age())
    if is_one_image or not (section := _shifted_section(a, b)):
        return
    in_a, in_b = _rows_in(a.rows, section), _rows_in(b.rows, section)
    # Namesakes pair up in the order of their addresses. Frames have no name, and too many are alike.
    named = a.rows[in_a[a.rows["part"][in_a] != Part.FRAME]], b.rows[in_b]
    at_a, at_b = pair(*(rows["value"] - rows["offset"] * _FACTOR for rows in named))
    old, new = named[0]["offset"][at_a].astype(np.int64), named[1]["offset"][at_b].astype(np.int64)
    (into_a, size_a), (into_b, size_b) = _within_contribution(a, section, old), _within_contribution(b, section, new)
    in_place = (size_a == 0) | (size_b == 0) | (into_a == into_b) & (size_a == size_b)
    anchors = in_place & _keep_order(old, new)
    starts, first = np.unique(new[anchors], return_index=True)
    origins, offsets = old[anchors][first], named[1]["offset"]
    passed = np.searchsorted(starts, offsets, "right")  # How many anchors each row is at or behind.
    shifts = np.append(0, origins - starts)[passed]
    _move(b.rows, in_b, shifts)
    # A row is wrong, even if it now has its address in `a`, if it is out of place or belongs behind the next anchor.
    wrong = offsets + shifts >= np.append(origins, 1 << 32)[passed]
    wrong[at_b[~in_place]] = True
    b.rows["value"][in_b[wrong]] += np.uint64(1)
    # If the section has come to need another page, all later ones start that much later.
    if section < len(a.sections) and a.sections[section - 1].virtual_size != b.sections[section - 1].virtual_size:
        later = np.flatnonzero(b.rows["part"] == Part.SECTION)[section:]
        _move(b.rows, later, np.full(len(later), a.sections[section].rva - b.sections[section].rva))


def _move(rows: Rows, numbers: Numbers, shifts: NDArray[np.int64]) -> None:
    """The rows are still described with their own offsets."""
    change = shifts.astype(np.uint64) * _FACTOR
    rows["shift"][numbers] = shifts
    rows["value"][numbers] += change
    rows["identity"][numbers] += change * np.isin(rows["part"][numbers], (Part.LINE, Part.FRAME))  # Known by address.


def _shifted_section(a: Contents, b: Contents) -> int:
    """Its number, or 0. Under /merge, .rdata is part of another section, which then differs in size."""
    if (names := [section.name for section in a.sections]) != [section.name for section in b.sections]:
        return 0
    if b".rdata\0\0" in names:
        return names.index(b".rdata\0\0") + 1
    pairs = enumerate(zip(a.sections, b.sections, strict=True), 1)
    return next((number for number, (one, other) in pairs if one.virtual_size != other.virtual_size), 0)


def _rows_in(rows: Rows, section: int) -> Numbers:
    """By address. link.exe gives thread-local variables this section too, but counts them from their template."""
    found = np.flatnonzero((rows["section"] == section) & ~np.isin(rows["kind"], (Sym.S_GTHREAD32, Sym.S_LTHREAD32)))
    return found[np.argsort(rows["offset"][found], kind="stable")]


def _within_contribution(own: Contents, section: int, offsets: NDArray[np.int64]) -> tuple[Numbers, Numbers]:
    """How far into its contribution each offset is, and how large that is.

    The size is 0 where no object has contributed. Linkers cut up what they make themselves in different ways.
    """
    data = own.pdb.substream("contributions").data
    size = CONTRIBUTION_SIZE + 4 * (data[:4] != U32.pack(CONTRIBUTIONS_V60))  # The later version adds a field.
    names, formats = ["section", "offset", "size", "module"], ["<u2", "<u4", "<u4", "<u2"]
    layout = np.dtype({"names": names, "formats": formats, "offsets": [0, 4, 8, 16], "itemsize": size})
    parts = np.frombuffer(data[4:], layout, len(data[4:]) // size)
    objects = [number for number, module in enumerate(own.pdb.modules()) if not is_the_linkers(module.name)]
    parts = parts[(parts["section"] == section) & (parts["size"] > 0) & np.isin(parts["module"], objects)]
    parts = np.concatenate([np.zeros(1, layout), parts[np.argsort(parts["offset"])]])
    holders = parts[np.searchsorted(parts["offset"], offsets, "right") - 1]
    into = offsets - holders["offset"]
    return into, np.where(into < holders["size"], holders["size"], 0)


def _keep_order(old: NDArray[np.int64], new: NDArray[np.int64]) -> NDArray[np.bool_]:
    """False for both of two neighbours that have changed places, met or parted."""
    order = np.lexsort((new, old))
    broken = np.flatnonzero(np.sign(np.diff(old[order])) != np.sign(np.diff(new[order])))
    kept = np.ones(len(old), np.bool_)
    kept[order[broken]] = kept[order[broken + 1]] = False
    return kept
