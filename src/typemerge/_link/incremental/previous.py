"""The passes that open the last link's state and PDB, and start the new PDB with its types."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from typemerge._base.errors import InputError, Malformed, describe
from typemerge._base.files import Buffer
from typemerge._base.session import Chore
from typemerge._base.version import VERSION
from typemerge._link.context import Context
from typemerge._link.incremental._holdings import check_globals
from typemerge._link.incremental.relink import Previous, Relink
from typemerge._link.incremental.state import read_state
from typemerge._link.incremental.state_file import SUFFIX, StateReader, StateWriter, Unusable
from typemerge.ghash.hashers import KEY_WIDTH
from typemerge.ghash.merger import MemoryStream
from typemerge.pdb import tpi
from typemerge.pdb.container.reader import FileSlices
from typemerge.pdb.cursor import Cursor
from typemerge.pdb.reader import PdbReader

_PIECE = 2 << 20
_CHECKED_PIECE = 256 << 10  # Small enough to be hashed from the processor's cache.


def load_state(ctx: Context) -> None:
    path = ctx.options.output + SUFFIX
    with ctx.session.phase("load state"):
        ctx.session.will_write(path)
        file = ctx.session.outputs.stage(path)
        now = os.fstat(file.fileno()).st_mtime_ns
        try:
            previous, reason = _open_previous(ctx, path), None
        except Unusable as refusal:
            previous, reason = None, str(refusal)
        ctx.relink = Relink(StateWriter(file, path), previous, reason, now)


def settings_of(ctx: Context) -> list[Any]:
    options = ctx.options
    return [VERSION, bool(options.image), options.types_only, options.source_path, ctx.digests.hasher.name]


def checksum_of(ctx: Context, pdb_file: BinaryIO) -> str:
    """Of every byte, since damage to the old PDB would be copied into each later one."""
    data = FileSlices(pdb_file, ctx.options.output)
    hashes = [b""] * -(-len(data) // _CHECKED_PIECE)

    def hash_every(first: int) -> None:
        for number in range(first, len(hashes), ctx.session.jobs):
            hashes[number] = xxh3_64_digest(data[number * _CHECKED_PIECE : (number + 1) * _CHECKED_PIECE])

    shares = [Chore.of(ctx.options.output, hash_every, first) for first in range(ctx.session.jobs)]
    ctx.session.run_chores("checksum", shares, ("read",), len(data))
    return xxh3_64_hexdigest(b"".join(hashes))


def _open_previous(ctx: Context, path: str) -> Previous:
    hasher, output = ctx.digests.hasher, ctx.options.output
    if ctx.options.exact or hasher.width < KEY_WIDTH:
        raise Unusable("every record is to be compared")
    if not hasher.registered:
        raise Unusable("the hasher is a function, which may not be the last link's")
    if not os.path.isfile(path):
        raise Unusable(f"there is no {path}")
    try:
        state_file, pdb_file = (ctx.session.resources.enter_context(open(name, "rb")) for name in (path, output))  # noqa: SIM115
        reader = StateReader(state_file, path)
        state = read_state(reader.index)
    except OSError as error:
        raise Unusable(f"{error.filename}: {describe(error)}") from None
    except (TypeError, ValueError, RecursionError, InputError):
        raise Unusable(f"{path} is damaged") from None
    if state.settings != settings_of(ctx):
        raise Unusable("the options or the version of typemerge have changed")
    try:
        is_ours = checksum_of(ctx, pdb_file) == state.pdb_checksum
        pdb = PdbReader(output, FileSlices(pdb_file, output))
    except InputError:
        is_ours = False
    if not is_ours:
        raise Unusable(f"{path} was not written with this {output}")
    if pdb.msf.format != "MSF":
        raise Unusable(f"{output} is compressed")
    pieces = state.pieces()
    shares = [pieces[start :: ctx.session.jobs] for start in range(ctx.session.jobs)]
    checks = [Chore.of(path, reader.check, share) for share in shares]
    ctx.session.run_chores("check state", checks, ("read",), sum(piece.size for piece in pieces))
    return Previous(state, reader, pdb)


def restore_types(ctx: Context, relink: Relink, previous: Previous) -> None:
    """All old indices and string offsets stay as they are, so that what refers to them can."""
    state, file, pdb = previous
    work: list[Chore] = []
    counts = []
    try:
        ctx.pdb.names.restore(pdb.strings())
        relink.string_offsets = set(ctx.pdb.names.by_offset())
        for number, stream in ((tpi.TPI_STREAM, ctx.pdb.tpi), (tpi.IPI_STREAM, ctx.ids)):
            header = tpi.TpiHeader._make(Cursor(pdb.read(number, 0, tpi.HEADER.size)).unpack(tpi.HEADER, "a header"))
            count, size = header.end_index - header.first_index, header.record_bytes
            counts.append(count)
            if isinstance(stream, MemoryStream):
                stream.append(count, pdb.read(number, tpi.HEADER.size, size))
                continue
            values = pdb.read(header.hash_stream, header.values_offset, header.values_size)
            put = stream.adopt(
                count, size, values, pdb.read(header.hash_stream, header.pairs_offset, header.pairs_size)
            )
            work += (Chore.of(pdb.path, _copy, pdb, number, at, put) for at in range(0, size, _PIECE))
        check_globals(typedefs := file.read(state.typedefs))
        keys = partial(ctx.types.merger.restore, state.families, map(file.read, state.keys), *counts)
        work[:0] = Chore.of(file.path, keys), Chore.of(file.path, relink.typedefs.add, typedefs)
        ctx.session.run_chores("copy types", work, ("read",), ctx.pdb.tpi.size)
    except Malformed as fault:
        raise previous.damage(fault) from None


def _copy(pdb: PdbReader, stream: int, offset: int, put: Callable[[int, Buffer], None]) -> None:
    put(offset, pdb.read(stream, tpi.HEADER.size + offset, _PIECE))
