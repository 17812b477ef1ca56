"""Guesses which definitions are from before an edit, in a compiler's type server that comes without its objects.

With objects, the merge knows, and has left them out. Without, the best guess is what a search of the server finds: of
the definitions of one name, the one that a *hash adjuster* names, or else the last.
"""

from collections.abc import Sequence

import numpy as np

from typemerge._tools.explain.catalog import Catalog, Lookup, entry_of
from typemerge._tools.explain.holders import find_holders, read_named_entries
from typemerge._tools.explain.loading import Holder
from typemerge.codeview._kinds import FIRST_INDEX, NOT_TRANSLATED, SCOPED
from typemerge.pdb.reader import PdbReader


def without_old_definitions(catalog: Catalog, holders: Sequence[Holder]) -> tuple[list[Holder], set[int]]:
    """The holders as if they had no old definitions, and the indices of those that none has any more."""
    current, old = [], set()
    for holder in holders:
        if holder.pdb and (own_old := _find_old(catalog, holder, PdbReader(holder.pdb.path, holder.pdb.view()))):
            entries = np.frombuffer(holder.own[0], np.uint32).copy()
            entries[np.isin(entries, entry_of(np.array(list(own_old))))] = entry_of(NOT_TRANSLATED)
            holder = holder._replace(own=[entries.data, *holder.own[1:]])
            old |= own_old
        current.append(holder)
    if old:
        held = find_holders(catalog, current, entry_of(np.array(list(old))))
        old = {index for index in old if not held.all(entry_of(index))}
    return current, old


def _find_old(catalog: Catalog, holder: Holder, pdb: PdbReader) -> set[int]:
    if any(len(read_named_entries(holder, obj)) for obj in holder.objs):
        return set()
    # A linker's PDB has modules, and a pack is written in one go.
    if not len(catalog.tags) or pdb.modules() or pdb.info.by_typemerge:
        return set()
    indices, is_item = np.divmod(np.frombuffer(holder.own[0], np.uint32), 2)  # Of the server's records, once merged.
    comparable = np.flatnonzero(catalog.defined & (catalog.tags["properties"] & SCOPED == 0))
    rows = Lookup(catalog.tag_indices[comparable], comparable).first(indices[is_item == 0], -1)
    by_key: dict[int, list[int]] = {}
    for row in rows[rows >= 0].tolist():
        by_key.setdefault(int(catalog.keys[row]), []).append(row)
    groups = [
        catalog.tag_indices[group].tolist()
        for group in by_key.values()
        if len(group) > 1 and len(set(catalog.fingerprints[group].tolist())) > 1 and _has_own_name(catalog, group[0])
    ]
    if not groups:
        return set()
    adjusted = (index - FIRST_INDEX for _, index in pdb.adjusters(pdb.tpi()[0]))
    preferred = {int(indices[number]) for number in adjusted if 0 <= number < len(indices)}
    old: set[int] = set()
    for group in groups:
        old |= set(group) - (preferred.intersection(group) or {group[-1]})
    return old


def _has_own_name(catalog: Catalog, row: int) -> bool:
    """Different unnamed types can have one key."""
    unique_name = catalog.tag(int(catalog.tag_indices[row])).unique_name
    return not catalog.tags["unnamed"][row] or bool(unique_name and "<unnamed-tag>" not in unique_name)
