"""Shares the bytes of the merged records, and of their copies in the inputs, among kinds, names, templates and files.

Each record has an *owner*: the tag that it is, that it is about (a pointer, a method's type), or that first uses it (a
field list, an argument list). Names, templates and headers are those of the owner, so every table adds up to the total.
"""

import ntpath
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from typemerge._base.text import decode, encode
from typemerge._tools.explain import _survey
from typemerge._tools.explain.catalog import Array, Catalog, Lookup, entry_of, kind_name
from typemerge._tools.explain.loading import Holder
from typemerge.codeview._kinds import FIRST_INDEX


class Row(NamedTuple):
    name: str
    input_records: int
    input_bytes: int
    merged_records: int | None  # Not known of an object.
    merged_bytes: int
    types: int | None = None  # How many different names, in a template or header.


class Table(NamedTuple):
    rows: tuple[Row, ...]  # The largest first.
    total_rows: int  # Before `top` cut them short.
    other: Row | None = None  # What has no name, template or header.


class Tally:
    """Counts the copies of each merged record, by its map entry."""

    def __init__(self) -> None:
        self._counts = np.zeros(0, np.int64)

    def add(self, holder: Holder) -> None:
        for buffer in filter(len, holder.own):
            entries = np.frombuffer(buffer, np.uint32)
            self._reach(int(entries.max()) + 1)
            np.add.at(self._counts, entries, 1)

    def copies(self, catalog: Catalog) -> Array:
        """For each type and then each id."""
        self._reach(catalog.entry_limit)
        types, items = (self._counts[entry_of(FIRST_INDEX, item) :: 2] for item in (False, True))
        return np.concatenate([types[: catalog.types.count], items[: catalog.items.count]])

    def _reach(self, size: int) -> None:
        if size > len(self._counts):
            self._counts.resize(size + size // 4, refcheck=False)


class Breakdown:
    def __init__(self, catalog: Catalog, copies: Array, top: int | None) -> None:
        self._catalog = catalog
        self._top = top
        self._kinds = np.frombuffer(catalog.types.kinds() + catalog.items.kinds(), np.uint16)
        sizes = [np.diff(np.frombuffer(run.all_offsets(), np.uint32)) for run in (catalog.types, catalog.items)]
        # bincount sums in floating point, which is exact far beyond any build.
        size, count = np.concatenate(sizes).astype(np.float64), copies.astype(np.float64)
        self._figures = [count, count * size, None, size]  # In the order of a Row's.

    def by_kind(self) -> Table:
        sums = _sum(self._kinds, self._figures, 0x10000)
        return self._table(sums, sums[3], kind_name, None, None)

    def by_name(self) -> Table:
        return self._by_key(self._catalog.tags["name"], "(no type)", self._name, count_types=False)

    def by_template(self) -> Table:
        def template(row: int) -> str:
            return decode(_survey.template_of(encode(self._name(row)))) + "<>"

        return self._by_key(self._catalog.tags["family"], "(no template)", template, count_types=True)

    def by_header(self) -> Table:
        """Ranked by the bytes that repeat, which a precompiled header would hold once."""
        catalog, lines = self._catalog, self._catalog.lines
        places = lines["file"].astype(np.uint64) * 2 + lines["in_names"]
        _, first, place_of = np.unique(places, return_index=True, return_inverse=True)
        # One file has many spellings on Windows.
        files: dict[str, tuple[int, str]] = {}
        numbers = []
        for row in first.tolist():
            file = catalog.source_line(row).source.file
            numbers.append(files.setdefault(ntpath.normcase(ntpath.normpath(file)), (len(files) + 1, file))[0])
        own = Lookup(lines["type"], np.array(numbers, np.int64)[place_of]).first(catalog.tag_indices, 0)
        # A forward reference goes with its definition.
        placed = own != 0
        headers = own.copy()
        headers[~placed] = Lookup(catalog.keys[placed], own[placed]).first(catalog.keys[~placed], 0)
        names = dict(files.values())
        return self._by_key(headers, "(no source line)", lambda row: names[headers[row]], True, by_repeats=True)

    def _name(self, row: int) -> str:
        return self._catalog.tag(int(self._catalog.tag_indices[row])).name

    @cached_property
    def _owned(self) -> Array:
        """The figures of no tag, and then of each."""
        catalog = self._catalog
        owners = np.frombuffer(_survey.owners(catalog.types, catalog.items), np.uint32)
        return _sum(owners, self._figures, len(catalog.tags) + 1)

    def _count_names(self, groups: Array, count: int) -> Array:
        """A name counts in each group that has it, as two headers may define one."""
        pairs = self._catalog.tags["name"] + groups.astype(np.uint64)  # Names are hashes, so sums do not collide.
        return np.bincount(groups[np.unique(pairs, return_index=True)[1]], minlength=count)

    def _by_key(
        self, keys: Array, other: str, name: Callable[[int], str], count_types: bool, by_repeats: bool = False
    ) -> Table:
        """`keys` has a key for each tag, or 0 for none, and `name` names the key of a tag's row."""
        padded = np.concatenate([np.zeros(1, keys.dtype), keys])
        _, first, group = np.unique(padded, return_index=True, return_inverse=True)
        sums = _sum(group, list(self._owned), len(first))
        types = self._count_names(group[1:], len(first)) if count_types else None
        rank = sums[1] - sums[3] if by_repeats else sums[3]
        return self._table(sums, rank, lambda number: name(first[number] - 1), types, other)

    def _table(
        self, sums: Array, rank: Array, name: Callable[[int], str], types: Array | None, other: str | None
    ) -> Table:
        """With `other`, the first column of `sums` is for what belongs to no row."""
        used = np.flatnonzero(sums[2])
        used = used[used > 0] if other else used
        total = len(used)
        if self._top is not None and 0 < self._top < total:
            used = used[rank[used] >= np.partition(rank[used], -self._top)[-self._top]]
        chosen = used[np.lexsort((-sums[1][used], -sums[3][used], -rank[used]))][: self._top].tolist()

        def row(title: str, number: int, count: int | None) -> Row:
            input_records, input_bytes, records, size = sums[:, number].tolist()
            return Row(title, input_records, input_bytes, records, size, count)

        rows = tuple(row(name(number), number, None if types is None else int(types[number])) for number in chosen)
        return Table(rows, total, row(other, 0, None) if other else None)


def _sum(groups: Array, figures: list[Array | None], count: int) -> Array:
    """A row for each figure and a column for each group. A figure of None counts."""
    groups = groups.astype(np.intp, copy=False)
    return np.array([np.bincount(groups, figure, count) for figure in figures], np.int64)
