"""Saves a module as it is built, and uses it again in a later link.

Its stream stays in the PDB. The state has its other parts, the fixups of all, and what the placer saved of it.
"""

from array import array
from collections.abc import Iterable, Sequence

from typemerge._base.errors import Malformed
from typemerge._base.pipeline import Task
from typemerge._inputs.dependencies import resolve_dependencies
from typemerge._inputs.objects import InputObject
from typemerge._link.context import Context
from typemerge._link.incremental._record_runs import mark_used
from typemerge._link.incremental.relink import OldModule, Previous, Relink
from typemerge._link.incremental.state import Piece, SavedModule, join_parts, split_parts
from typemerge._link.incremental.types import sound_servers
from typemerge._link.modules._apply import check_globals, externals_fit
from typemerge._link.modules.build import Apply, place_and_build
from typemerge._link.modules.module import ModuleContent, Part, Parts
from typemerge._link.modules.writer import has_losses
from typemerge._link.program import Program
from typemerge.pdb._gsi import HashedSymbols
from typemerge.pdb.container.msf import words


def plan_reuse(ctx: Context, relink: Relink, program: Program | None) -> None:
    """Choose the modules that are used again. The others are merged and built as in a full link."""
    with ctx.session.phase("plan"):
        objects = ctx.objects
        found = resolve_dependencies(objects, ctx.scan.pdbs, ctx.scan.objects, ctx.servers, lambda message: None)
        ctx.session.has_read(server.name for server in found.servers)
        ctx.server_count, relink.needs = len(found.servers), {**found.server_of, **found.pch_object_of}
        sound, chosen = sound_servers(ctx, relink, found.servers), set(objects)
        if not (previous := relink.previous):
            return

        def consider(obj: InputObject) -> None:
            saved, needed = relink.saved(obj), relink.needs.get(obj)
            if isinstance(needed, InputObject):
                has_its_types = needed in chosen and relink.saved(needed) is not None
            else:
                has_its_types = needed in sound if needed else not obj.reference
            if not (saved and has_its_types and saved.needs == relink.key_of_need(obj)):
                return
            if not program:
                relink.reused[obj] = None
                return
            addresses, externals = relink.saved_addresses(obj)
            with previous.checking():
                if (table := program.placer.place_again(obj, addresses or b"")) and externals_fit(externals, table):
                    relink.reused[obj] = table

        ctx.session.each("find addresses", objects, consider, "follow", sum(obj.size for obj in objects if program))


def module_task(ctx: Context, relink: Relink, program: Program | None, obj: InputObject, apply: Apply) -> Task:
    if relink.previous and obj in relink.reused:
        return _reuse(ctx, relink, relink.previous, obj, apply)
    return _build_and_save(ctx, relink, program, obj, apply)


def add_typedefs(ctx: Context, relink: Relink) -> None:
    """Make globals of the typedefs and constants that some module has."""
    with ctx.session.phase("typedefs"), relink.checking():
        marks = bytearray(len(relink.typedefs))
        for runs in relink.used_typedefs:
            mark_used(runs, marks, bytearray())
        ctx.entries.globals.add(HashedSymbols(relink.typedefs.marked(marks)))


def _build_and_save(ctx: Context, relink: Relink, program: Program | None, obj: InputObject, apply: Apply) -> Task:
    builder, content, typedefs, table, _ = built = place_and_build(ctx, program, obj)
    module = apply(content, table)
    yield
    number, files = len(ctx.pdb.modules), ctx.module_writer.finish_module(obj, built)
    write = ctx.module_writer.add(obj, module, files)
    relink.used_typedefs.append(used_typedefs := relink.typedefs.add(typedefs))
    yield
    write()
    used_types, addresses = relink.used_types.pop(obj, None), table.saved if table else b""
    # What comes with a warning is done anew each time, so that the warning is too.
    if used_types is None or addresses is None or obj.notes or obj.name in ctx.types.warned_of or has_losses(builder):
        return
    stream, *others = content.parts
    parts = [array("I", files).tobytes(), used_typedefs, stream.fixups, *(half for part in others for half in part)]
    pieces = map(relink.writer.add, (used_types, join_parts([addresses, content.externals]), join_parts(parts)))
    _remember(ctx, relink, obj, number, relink.inputs.member_hash(obj, None), list(pieces))


def read_ahead(ctx: Context, relink: Relink, objects: Iterable[InputObject]) -> None:
    """While the linker runs: read the modules of those that have not changed."""

    def read(obj: InputObject) -> None:
        relink.old_modules[obj] = _read(relink, obj)

    same = list(filter(relink.saved, objects))
    ctx.session.each("read modules", same, read, "read", sum(obj.size for obj in same))


def _read(relink: Relink, obj: InputObject) -> OldModule:
    previous, saved = relink.previous, relink.saved(obj)
    assert previous and saved
    size = saved.symbol_bytes and saved.symbol_bytes + saved.line_bytes + 4
    stream = previous.pdb.read(saved.stream) if size else memoryview(bytearray())
    with previous.checking():
        files, used_typedefs, *halves = split_parts(bytearray(previous.file.read(saved.parts)), 9)
        parts = Parts(*map(Part, (stream, *halves[1::2]), halves[::2]))
        if len(stream) != size or len(files) % 4 or not relink.string_offsets.issuperset(words(files)):
            raise Malformed(0, f"the stream or the files of {obj.name} are others")
        check_globals(*parts.globals)
    content = ModuleContent(parts, saved.symbol_bytes, relink.saved_addresses(obj)[1])
    return OldModule(content, array("I", bytes(files)), bytes(used_typedefs))


def _reuse(ctx: Context, relink: Relink, previous: Previous, obj: InputObject, apply: Apply) -> Task:
    saved = previous.state.modules[relink.inputs.keys[obj]]
    content, files, used_typedefs = relink.old_modules.pop(obj) if obj in relink.old_modules else _read(relink, obj)
    with previous.checking():
        module = apply(content, relink.reused[obj])
    relink.reused[obj] = None
    yield
    number, write = len(ctx.pdb.modules), ctx.module_writer.add(obj, module, files)
    relink.used_typedefs.append(used_typedefs)
    _remember(ctx, relink, obj, number, saved.hash, saved.pieces)
    yield
    write()


def _remember(
    ctx: Context, relink: Relink, obj: InputObject, number: int, hash: int | None, pieces: Sequence[Piece]
) -> None:
    entry = ctx.pdb.modules[number]
    sizes = entry.stream, entry.symbol_bytes, entry.line_bytes
    relink.modules[relink.inputs.keys[obj]] = SavedModule(hash, relink.key_of_need(obj), *sizes, *pieces)
