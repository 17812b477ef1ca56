"""Guesses which definitions are from before an edit, in a compiler's type server that comes without its objects.

With objects, the merge knows, and has left them out. Without, the best guess is what a search of the server finds: of
the definitions of one name, the one that a *hash adjuster* names, or else the last.
"""

from collections.abc import Sequence

import numpy as np

from typemerge._tools.explain.catalog import Catalog, entry_of
from typemerge._tools.explain.holders import read_named_entries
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
        is_old = np.zeros(entry_of(FIRST_INDEX + max(catalog.types.count, catalog.items.count)), np.bool_)
        is_old[entry_of(np.array(list(old)))] = True
        for holder in current:
            is_old[np.frombuffer(holder.own[0], np.uint32)] = False
        old = set((np.flatnonzero(is_old) // 2).tolist())
    return current, old


def _find_old(catalog: Catalog, holder: Holder, pdb: PdbReader) -> set[int]:
    if any(len(read_named_entries(holder, obj)) for obj in holder.objs):
        return set()
    # A linker's PDB has modules, and a pack is written in one go.
    if not len(catalog.tags) or ((dbi := pdb.whole_dbi()) and dbi.modules) or pdb.info.by_typemerge:
        return set()
    indices = np.frombuffer(holder.own[0], np.uint32) // 2  # The merged index of each of the server's records.
    rows = np.minimum(catalog.tag_indices.searchsorted(indices), len(catalog.tags) - 1)
    is_type = np.frombuffer(holder.own[0], np.uint32) % 2 == 0
    is_definition = is_type & (catalog.tag_indices[rows] == indices) & catalog.defined[rows]
    by_key: dict[int, list[int]] = {}
    for row in rows[is_definition & (catalog.tags["properties"][rows] & SCOPED == 0)].tolist():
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
