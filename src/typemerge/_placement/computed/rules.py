"""Where each linker puts its groups of sections. `_selection.pyx` has the order within a group.

Both linkers lay a group's sections one after another, each at its alignment. Between them lie things that the linker
makes itself, whose sizes no rule here computes: what follows such a gap is found in the image.
"""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from typemerge._placement.computed.walk import Walk, joined
from typemerge._placement.placer import Group
from typemerge.coff.image import EXCEPTION, IMPORT, Image

Groups = Mapping[tuple[bytes, int], Sequence[int]]  # The sections of each, by its name and flags.

_CONTENT_AND_ACCESS = 0xFE0000E0
_READ_ONLY = 0x40000040

# lld adds its own bytes behind these: thunks, tables, the debug record, and the ends of MinGW's lists.
_LLD_APPENDS = {b".text", b".rdata", b".idata", b".edata", b".didat", b".buildid", b".ctors", b".dtors", b".pdata"}
_LLD_MERGES = dict.fromkeys((b".00cfg", b".didat", b".edata", b".idata", b".xdata"), b".rdata") | {b".bss": b".data"}
_MINGW_MERGES = dict.fromkeys((b".CRT", b".ctors", b".dtors"), b".rdata")
_FIRST_LLD_WITH_BSS_LAST = 21

_IMAGE_DEBUG_TYPE_POGO = 13
_POGO_GROUP = struct.Struct("<II")  # Its address and size. Its name follows, padded to 4 bytes.


def lay_out_as_lld(walk: Walk, groups: Groups, merges: Mapping[bytes, bytes], version: int, mingw: bool) -> None:
    """Groups that share a name up to the `$` make one section, sorted by their names. Merged ones follow by name."""
    image, merges = walk.linked.image, {**_LLD_MERGES, **(_MINGW_MERGES if mingw else {}), **merges}
    runs: dict[tuple[bytes, int], list[tuple[bytes, Sequence[int]]]] = {}
    alike_groups: dict[tuple[bytes, int], Sequence[int]] = {}
    for (name, flags), sections in groups.items():
        key = name, _READ_ONLY if name.startswith((b".idata", b".edata", b".rsrc")) else flags
        alike_groups[key] = joined([alike_groups.get(key, ()), sections])
    for (name, flags), sections in sorted(alike_groups.items()):
        if name.startswith(b".CRT"):  # Initializers run in the order of their object's sections.
            sections = walk.sorted_by_position(sections)
        elif name.startswith(b".idata$"):  # GNU's import libraries rely on the order of their members' names.
            sections = walk.sorted_by_member(sections)
        output = re.split(rb"(?<=.)[$.]", name, maxsplit=1)[0]
        runs.setdefault((output, _READ_ONLY if output == b".CRT" else flags), []).append((name, sections))

    long_names = {b"/%d" % at: name for at, name in image.long_section_names()}
    names = [long_names.get(name := section.name.rstrip(b"\0"), name) for section in image.sections]
    contents: list[dict[bytes, list[tuple[bytes, Sequence[int]]]]] = [{} for _ in names]
    for (name, flags), run in [*runs.items(), *(((name, 0), []) for name in _LLD_APPENDS)]:
        hosts = [n for n, host in enumerate(names) if host in (name, name[:8]) and not contents[n].get(name)]
        alike = [n for n in hosts if image.sections[n].flags & _CONTENT_AND_ACCESS == flags]
        if name in merges and not alike:
            hosts = [n for n, host in enumerate(names) if host == _merged_into(name, merges)[:8]]
        elif not alike and sum(other == name for other, _ in runs) > 1:  # lld drops an empty section.
            hosts = hosts if any(walk.has_bytes(sections) for _, sections in run) else []
        if name == b".pdata" or not hosts:
            continue
        contents[(alike or hosts)[0]].setdefault(name, []).extend(run)

    def order(name: bytes, host: bytes) -> tuple[int, bytes]:
        return 0 if name[:8] == host[:8] else 2 if name == b".bss" and version >= _FIRST_LLD_WITH_BSS_LAST else 1, name

    # First place what lies before any gap. Its relocations and the unwind table then show where the rest is.
    walks = [
        _walk_lld_section(walk, number, sorted(held.items(), key=lambda item: order(item[0], names[number])))
        for number, held in enumerate(contents)
        if names[number] != b".pdata"
    ]
    for section in walks:
        next(section, None)
    unwind = joined(own for (name, _), run in runs.items() if name == b".pdata" for _, own in run)
    waiting = walk.place_unwind_tables(unwind, image.directories.get(EXCEPTION, range(0)))
    for _ in chain(*walks):
        pass
    walk.finish_unwind_tables(waiting)


def _merged_into(name: bytes, merges: Mapping[bytes, bytes]) -> bytes:
    for _ in merges:
        name = merges.get(name, name)
    return name


def _walk_lld_section(
    walk: Walk, number: int, runs: Sequence[tuple[bytes, Sequence[tuple[bytes, Sequence[int]]]]]
) -> Iterator[None]:
    """Place the runs of one section of the image. It yields before each gap, where lld has put bytes of its own."""
    image, tables = walk.linked.image, walk.linked.directories
    cursor, end = image.sections[number].rva, image.sections[number].rva + image.sections[number].virtual_size
    is_gap = not runs
    for name, run in runs:
        if name == b".rsrc":  # lld builds it anew unless there is only one object with resources.
            walk.try_to_place(joined(own for _, own in run), cursor, end)
            return
        is_gap |= name in (b".ctors", b".dtors")  # MinGW's lists start with a word of the linker's.
        # In each group of .idata, lld's own entries follow those from GNU's import libraries, and so make a gap.
        parts = [own for _, own in run] if name == b".idata" else [joined(own for _, own in run)]
        if name == b".idata" and run and run[0][0] == b".idata$2":
            is_gap, cursor = False, image.directories.get(IMPORT, range(cursor, end)).start
            yield
        for sections in filter(None, parts):
            if is_gap:
                yield
            cursor = walk.place_after_gap(sections, cursor, end) if is_gap else walk.place(sections, cursor, end)
            is_gap = name == b".idata"
        is_gap |= name in _LLD_APPENDS
        if name == b".text":
            walk.thunk_areas.append(range(cursor, end))
        elif name == b".rdata":
            walk.behind_constants = range(cursor, end)
        slots = [entry.slot for dll in tables.delayed for entry in dll.imports if cursor <= entry.slot < end]
        if name == b".data" and slots:  # The address table of the delayed imports, which ends in 8 zeros.
            cursor = max(slots) + tables.pointer_size + 8
    if not is_gap:
        walk.check_end(cursor, end)


def lay_out_as_link_exe(walk: Walk, groups: Groups, commons: Sequence[int]) -> list[Group]:
    """link.exe lists its groups in the image. The thunk of an import lies among the code of the members around it."""
    listed = dict(_listed_groups(walk.linked.image))
    by_name: dict[bytes, Sequence[int]] = {b".bss": []}
    for (name, _), sections in groups.items():
        by_name[name] = sorted([*by_name[name], *sections]) if name in by_name else sections
    by_name[b".bss"] = sorted(set(by_name[b".bss"]).difference(commons))
    for name, extent in listed.items():
        sections, cursor = by_name.get(name, []), extent.start
        if name.startswith((b".pdata", b".rsrc")) or not (sections or (name == b".bss" and commons)):
            continue
        if name.startswith(b".text"):
            cursor = walk.place_among_thunks(sections, cursor, extent.stop)
        else:
            cursor = walk.place(sections, cursor, extent.stop)
        if name == b".bss":
            cursor = walk.place_commons(commons, cursor, extent.stop)
        is_padding = extent.stop - cursor < extent.stop & -extent.stop  # A group includes the next one's alignment.
        if not is_padding and name not in (b".rdata", b".rdata$zzzdbg"):  # The debug directory and tables follow.
            walk.check_end(cursor, extent.stop)
    walk.finish_unwind_tables(joined(sections for name, sections in by_name.items() if name.startswith(b".pdata")))
    walk.thunk_areas += (extent for name, extent in listed.items() if name == b".text$mn" and name not in by_name)
    places = {name: walk.linked.layout.address(extent.start) for name, extent in listed.items()}
    return [Group(*places[name], len(extent), name) for name, extent in listed.items() if places[name][0]]


def _listed_groups(image: Image) -> Iterator[tuple[bytes, range]]:
    for entry in image.debug_entries:
        if entry.type == _IMAGE_DEBUG_TYPE_POGO:
            data, at = bytes(image.file.view(entry.offset, entry.size)), 4  # Behind a signature.
            while (end := data.find(b"\0", at + _POGO_GROUP.size)) > 0:
                rva, size = _POGO_GROUP.unpack_from(data, at)
                yield data[at + _POGO_GROUP.size : end], range(rva, rva + size)
                at = end + 4 & ~3
