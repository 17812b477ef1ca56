"""Starts the new PDB with the last link's types, and blanks those that no input uses any more."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from xxhash import xxh3_64

from typemerge._base.files import Buffer
from typemerge._base.session import NamedTask
from typemerge._inputs.dependencies import Dependencies
from typemerge._inputs.objects import InputObject
from typemerge._inputs.servers import Server
from typemerge._link.context import Context
from typemerge._link.incremental._record_runs import mark_used, runs_of
from typemerge._link.incremental.relink import Previous, Relink
from typemerge._link.incremental.state import SavedServer
from typemerge._link.modules._apply import check_globals
from typemerge._merge.old_definitions import Usage
from typemerge.codeview.index_map import IndexMap
from typemerge.ghash.merger import MemoryStream
from typemerge.pdb import tpi
from typemerge.pdb.reader import PdbReader

_PIECE = 2 << 20


def reuse_types(ctx: Context, relink: Relink) -> None:
    """Unless a full link is quicker. Copying the old types costs about what merging a quarter of them does."""
    if not (previous := relink.previous):
        return
    # Which members the linker will take is not known yet, so those of the last link stand for them.
    objects = [obj for obj in ctx.scan.objects if not obj.library or relink.inputs.keys[obj] in previous.state.modules]
    same = list(filter(relink.saved, objects))
    same_size, size = (sum(obj.size for obj in each) for each in (same, objects))
    if same and (4 * same_size >= size or 2 * len(same) >= len(objects)):
        with ctx.session.phase("reuse types"), previous.checking():
            relink.writer.keep(previous.file.index_piece, previous.state.pieces())
            _restore_types(ctx, relink, previous)
    else:
        relink.previous, relink.reason = None, "most of the inputs have changed"


def note_used_types(ctx: Context, relink: Relink, obj: InputObject, index_map: IndexMap) -> None:
    relink.used_types[obj] = runs_of(ctx.types.used_entries(obj, index_map))


def sound_servers(ctx: Context, relink: Relink, servers: Collection[Server]) -> set[Server]:
    """Those in which every old index still means what it did.

    Each compile changes a server, but only adds to it. So a changed one is merged, and its index map must start as the
    old one did.
    """
    saved = relink.previous.state.servers if relink.previous else {}
    sound, changed = set(), Dependencies()
    for server in servers:
        old = saved.get(server.name)
        relink.server_versions[server], same = relink.inputs.compare(server.name, old and old.version)
        if same:
            sound.add(server)
        elif old:
            changed.servers[server] = None
    if changed.servers:
        ctx.types.merge([], changed)
    for server in changed.servers:
        old = saved[server.name]
        if _map_hash(ctx.types.server_maps[server], old.map_sizes) == old.map_hash:
            sound.add(server)
    return sound


def mark_ahead(ctx: Context, relink: Relink, loose: Iterable[InputObject]) -> None:
    """While the linker runs: an unchanged object that borrows no types will use those that it did."""
    if previous := relink.previous:
        with ctx.session.phase("mark types"), previous.checking():
            relink.live = bytearray(ctx.pdb.tpi.count), bytearray(ctx.ids.count)
            for obj in loose:
                if (saved := relink.saved(obj)) and not obj.reference:
                    mark_used(previous.file.read(saved.used_types), *relink.live)
                    relink.marked.add(obj)


def drop_dead_types(ctx: Context, relink: Relink) -> None:
    with ctx.session.phase("drop dead types"), relink.checking():
        previous, counts = relink.previous, (ctx.pdb.tpi.count, ctx.ids.count)
        types, items = (marks.ljust(n, bytes([not previous])) for marks, n in zip(relink.live, counts, strict=True))
        relink.live = types, items
        if previous:
            for obj in ctx.objects:
                if obj not in relink.marked:
                    mark_used(_used_by(relink, obj), types, items)
            for _, runs in _shared_records(ctx, relink):
                mark_used(runs, types, items)
            old_types, old_items = map(previous.file.read, previous.state.live)
            ctx.pdb.tpi.blank(_newly_dead(old_types, types), items=False)
            ctx.ids.blank(_newly_dead(old_items, items), items=True)
        _leave_out_old_definitions(ctx, relink)


def saved_servers(ctx: Context, relink: Relink) -> Iterator[tuple[str, SavedServer]]:
    for server, version in relink.server_versions.items():
        if server.name in ctx.types.warned_of:
            continue
        records = relink.writer.add(_records_of(ctx, relink, server))
        if index_map := ctx.types.server_maps.get(server):
            sizes = len(index_map.types.own), len(index_map.items.own)
            yield server.name, SavedServer(version, records, sizes, _map_hash(index_map, sizes))
        else:
            assert relink.previous
            yield server.name, relink.previous.state.servers[server.name]._replace(version=version, records=records)


def _restore_types(ctx: Context, relink: Relink, previous: Previous) -> None:
    """All old indices and string offsets stay as they are, so that what refers to them can."""
    state, file, pdb = previous
    work: list[NamedTask] = []
    counts = []
    ctx.pdb.names.restore(pdb.strings())
    relink.string_offsets = set(ctx.pdb.names.by_offset())
    for (number, header), stream in zip(pdb.type_headers().items(), (ctx.pdb.tpi, ctx.ids), strict=True):
        count, size = header.end_index - header.first_index, header.record_bytes
        counts.append(count)
        if isinstance(stream, MemoryStream):
            stream.append(count, pdb.read(number, tpi.HEADER.size, size))
            continue
        values = pdb.read(header.hash_stream, header.values_offset, header.values_size)
        put = stream.adopt(count, size, values, pdb.read(header.hash_stream, header.pairs_offset, header.pairs_size))
        work += (NamedTask.of(pdb.path, _copy, pdb, number, at, put) for at in range(0, size, _PIECE))
    check_globals(typedefs := file.read(state.typedefs))
    keys = partial(ctx.types.merger.restore, state.families, map(file.read, state.keys), *counts)
    work[:0] = NamedTask.of(file.path, keys), NamedTask.of(file.path, relink.typedefs.add, typedefs)
    ctx.session.run_side_by_side("copy types", work, ("read",), ctx.pdb.tpi.size)


def _newly_dead(before: bytes, now: bytearray) -> bytearray:
    """A byte for each record: whether it is not used `now`, and was used `before` or did not exist then."""
    was, remains = (int.from_bytes(marks[: len(now)].ljust(len(now), b"\1")) for marks in (before, now))
    return bytearray((was & ~remains).to_bytes(len(now)))


def _copy(pdb: PdbReader, stream: int, offset: int, put: Callable[[int, Buffer], None]) -> None:
    put(offset, pdb.read(stream, tpi.HEADER.size + offset, _PIECE))


def _map_hash(index_map: IndexMap, sizes: tuple[int, int]) -> int:
    hash = xxh3_64()
    for space, size in zip(index_map, sizes, strict=True):
        hash.update(memoryview(space.own)[:size])
    return hash.intdigest()


def _used_by(relink: Relink, obj: InputObject) -> bytes:
    if relink.previous and obj in relink.reused:
        return relink.previous.file.read(relink.previous.state.modules[relink.inputs.keys[obj]].used_types)
    return relink.used_types.get(obj, b"")


def _records_of(ctx: Context, relink: Relink, server: Server) -> bytes:
    if index_map := ctx.types.server_maps.get(server):
        return runs_of(index_map.types.own) + runs_of(index_map.items.own)
    assert relink.previous
    return relink.previous.file.read(relink.previous.state.servers[server.name].records)


def _shared_records(ctx: Context, relink: Relink) -> Iterator[tuple[Server | None, bytes]]:
    """Those of each /Yc object, which need not be a module if it is in a library, and of each type server."""
    for index_map, _ in ctx.types.precompiled.values():
        yield None, runs_of(index_map.types.own)
    for server in relink.server_versions:
        yield server, _records_of(ctx, relink, server)


def _leave_out_old_definitions(ctx: Context, relink: Relink) -> None:
    """As in a full link, but by the runs of records, which the reused objects have too."""
    previous = relink.previous
    blanked = list(map(previous.file.read, previous.state.blanked)) if previous else []
    if not (relink.server_versions or any(blanked)):
        return
    usage = Usage((ctx.pdb.tpi, ctx.ids), in_runs=True)
    if previous:
        usage.restore(blanked, relink.live)
    for obj in ctx.objects:
        needed = relink.needs.get(obj)
        usage.add_object(needed if isinstance(needed, Server) else None, _used_by(relink, obj), usage.next_rank())
    for server, runs in _shared_records(ctx, relink):
        usage.add_shared(server, runs)
    if usage.named_servers:
        _, preferred, relink.blanked = usage.leave_out_old()
        ctx.pdb.prefer_types(preferred)
