"""Saves a module as it is built, and builds it again from what was saved.

The stream stays in the PDB. The state has the module's other parts, and for each part its address fields.
"""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge._base.pipeline import Task
from typemerge._inputs.objects import InputObject
from typemerge._link.context import Context
from typemerge._link.incremental._holdings import split_parts
from typemerge._link.incremental.state import SavedModule
from typemerge._link.incremental.state_file import Piece, join_parts
from typemerge._link.modules._builder import ModuleBuilder
from typemerge._link.modules.writer import has_losses
from typemerge._link.tables.entries import ModuleTables, Stray
from typemerge.pdb._addresses import address_of_first
from typemerge.pdb._gsi import HashedSymbols
from typemerge.pdb.container.msf_reader import words

if TYPE_CHECKING:
    from typemerge._link.modules.build import Placed

_STRAY = struct.Struct("<II")  # Flags and CRC.


class _Parts(NamedTuple):
    files: Buffer
    typedef_holding: Buffer
    contributions: Buffer
    contribution_clues: Buffer
    strays: Buffer
    variables: Buffer
    frame_data: Buffer
    fpo: Buffer
    # In the order of `ModuleBuilder.address_fields`.
    symbol_fields: Buffer
    line_fields: Buffer
    variable_fields: Buffer
    frame_fields: Buffer
    fpo_fields: Buffer


def save_module(ctx: Context, obj: InputObject, number: int, builder: ModuleBuilder, placed: Placed) -> Task:
    """Goes on from the ordered step that added the module."""
    relink = ctx.relink
    assert relink
    variables, typedefs = builder.saved_globals()
    ctx.entries.globals.add(HashedSymbols(variables))
    relink.typedef_holdings.append(typedef_holding := relink.typedefs.add(typedefs))
    yield
    holding = relink.holdings.pop(obj, None)
    # What comes with a warning is done anew each time, so that the warning is too.
    if holding is None or obj.notes or obj.name in ctx.types.warned_of or has_losses(builder) or placed.unlisted:
        return
    if not builder.is_movable or (ctx.program and ctx.program.has_namesakes(obj)):
        return
    entry = ctx.pdb.modules[number]
    strays = (join_parts([name, _STRAY.pack(flags, crc), *rest]) for name, flags, crc, *rest in placed.strays)
    parts = _Parts(
        array("I", entry.files).tobytes(),
        typedef_holding,
        placed.contributions,
        placed.contribution_clues,
        join_parts(list(strays)),
        variables,
        *builder.frame_tables(),
        *builder.address_fields(),
    )
    pieces = [relink.writer.add(data) for data in (holding, placed.clues, join_parts(parts))]
    _remember(ctx, obj, number, relink.inputs.member_hash(obj, None), pieces)


def reuse_module(ctx: Context, obj: InputObject, number: int) -> Task:
    relink = ctx.relink
    assert relink and relink.previous
    previous, saved = relink.previous, relink.previous.state.modules[relink.inputs.keys[obj]]
    data = previous.file.read(saved.parts)
    size = saved.symbol_bytes and saved.symbol_bytes + saved.line_bytes + 4
    stream = previous.pdb.read(saved.stream) if size else memoryview(bytearray())
    try:
        parts = _Parts._make(split_parts(data, len(_Parts._fields)))
        if len(stream) != size or len(parts.files) % 4 or not relink.string_offsets.issuperset(words(parts.files)):
            raise Malformed(0, f"the stream or the files of {obj.name} are others")
        tables, strays = _move(ctx, parts, stream, saved, relink.reused[obj], number)
    except Malformed as fault:
        raise previous.damage(fault) from None
    yield
    ctx.entries.strays += strays
    relink.typedef_holdings.append(bytes(parts.typedef_holding))
    ctx.module_writer.add_built(obj, tables, (saved.symbol_bytes, saved.line_bytes), words(parts.files))
    target = ctx.pdb.add_module_stream(number) if size else None
    offset = target.reserve(size) if target else 0
    _remember(ctx, obj, number, saved.hash, saved.pieces)  # `save_state` carries the pieces over.
    yield
    if target:
        target.write(offset, stream)


def _move(
    ctx: Context, parts: _Parts, stream: memoryview, saved: SavedModule, addresses: Buffer, number: int
) -> tuple[ModuleTables, list[Stray]]:
    if not ctx.program:
        return ModuleTables(), []
    from typemerge._link.incremental._moving import Mover

    mover = Mover(addresses, ctx.program.layout)
    globals, contributions, frame_data, fpo = mover.move_module(parts, stream, saved.symbol_bytes, number)
    strays, turn = [], address_of_first(contributions)
    for stray in split_parts(parts.strays):
        name, head, content, fields = split_parts(stray, 4)
        if len(head) != _STRAY.size or not content:
            raise Malformed(0, "a section's record is cut short")
        flags, crc = _STRAY.unpack(head)
        strays.append(Stray(bytes(name), flags, crc, mover.moved(content, fields), number, turn))
    return ModuleTables(HashedSymbols(globals), contributions, frame_data, fpo), strays


def _remember(ctx: Context, obj: InputObject, number: int, hash: int | None, pieces: Sequence[Piece]) -> None:
    relink, entry = ctx.relink, ctx.pdb.modules[number]
    assert relink
    relink.modules[relink.inputs.keys[obj]] = SavedModule(
        hash=hash,
        needs=relink.key_of_need(obj),
        symbols_in_map=ctx.program.fingerprint(obj) if ctx.program else 0,
        stream=entry.stream,
        symbol_bytes=entry.symbol_bytes,
        line_bytes=entry.line_bytes,
        holding=pieces[0],
        clues=pieces[1],
        parts=pieces[2],
    )
