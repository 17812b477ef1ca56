"""The passes that open the last link's state and PDB, and write the new state."""

import os
from typing import Any, BinaryIO

from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from typemerge._base.errors import InputError, describe
from typemerge._base.session import NamedTask
from typemerge._base.typed_json import reader_of
from typemerge._base.version import VERSION
from typemerge._link.context import Context
from typemerge._link.incremental.relink import Previous, Relink
from typemerge._link.incremental.state import SUFFIX, CannotRelink, State, StateReader, StateWriter
from typemerge._link.incremental.types import saved_servers
from typemerge.ghash.hashers import KEY_WIDTH
from typemerge.pdb.container.reader import FileSlices
from typemerge.pdb.reader import PdbReader

_CHECKED_PIECE = 256 << 10  # Small enough to be hashed from the processor's cache.


def load_state(ctx: Context) -> Relink:
    path = ctx.options.output + SUFFIX
    with ctx.session.phase("load state"):
        ctx.session.will_write(path)
        writer = StateWriter(ctx.session.outputs, path)
        try:
            previous, reason = _open_previous(ctx, path), None
        except CannotRelink as refusal:
            previous, reason = None, str(refusal)
        return Relink(writer, previous, reason)


def save_state(ctx: Context, relink: Relink) -> None:
    with ctx.session.phase("save state"):
        add = relink.writer.add
        state = State(
            settings=_settings_of(ctx),
            pdb_checksum=_checksum_of(ctx, ctx.session.outputs.finished(ctx.options.output)),
            files=relink.inputs.files,
            modules=relink.modules,
            servers=dict(saved_servers(ctx, relink)),
            families=ctx.types.merger.families(),
            keys=list(map(add, ctx.types.merger.live_keys(*relink.live))),
            live=(add(relink.live[0]), add(relink.live[1])),
            typedefs=add(relink.typedefs.all()),
            blanked=(add(relink.blanked[0]), add(relink.blanked[1])),
        )
        relink.writer.finish(state)
        ctx.after_commit = relink.writer.update_old_file if relink.previous else None


def _settings_of(ctx: Context) -> list[Any]:
    options = ctx.options
    paths = options.source_path, options.as_link_exe
    return [VERSION, bool(options.image), options.types_only, *paths, ctx.digests.hasher.name]


def _checksum_of(ctx: Context, pdb_file: BinaryIO) -> str:
    """Of every byte, since damage to the old PDB would be copied into each later one."""
    data = FileSlices(pdb_file, ctx.options.output)
    hashes = [b""] * -(-len(data) // _CHECKED_PIECE)

    def hash_every(first: int) -> None:
        for number in range(first, len(hashes), ctx.session.jobs):
            hashes[number] = xxh3_64_digest(data[number * _CHECKED_PIECE : (number + 1) * _CHECKED_PIECE])

    shares = [NamedTask.of(ctx.options.output, hash_every, first) for first in range(ctx.session.jobs)]
    ctx.session.run_side_by_side("checksum", shares, ("read",), len(data))
    return xxh3_64_hexdigest(b"".join(hashes))


def _open_previous(ctx: Context, path: str) -> Previous:
    hasher, output = ctx.digests.hasher, ctx.options.output
    if ctx.options.exact or hasher.width < KEY_WIDTH:
        raise CannotRelink("every record is to be compared")
    if not hasher.registered:
        raise CannotRelink("the hasher is a function, which may not be the last link's")
    if not os.path.isfile(path):
        raise CannotRelink(f"there is no {path}")
    try:
        state_file, pdb_file = (ctx.session.resources.enter_context(open(name, "rb")) for name in (path, output))  # noqa: SIM115
        reader = StateReader(state_file, path)
        state = reader_of(State)(reader.index)
    except OSError as error:
        raise CannotRelink(f"{error.filename}: {describe(error)}") from None
    except (TypeError, ValueError, RecursionError, InputError):
        raise CannotRelink(f"{path} is damaged") from None
    if state.settings != _settings_of(ctx):
        raise CannotRelink("the options or the version of typemerge have changed")
    try:
        is_ours = _checksum_of(ctx, pdb_file) == state.pdb_checksum
        pdb = PdbReader(output, FileSlices(pdb_file, output))
    except InputError:
        is_ours = False
    if not is_ours:
        raise CannotRelink(f"{path} was not written with this {output}")
    if pdb.msf.format != "MSF":
        raise CannotRelink(f"{output} is compressed")
    pieces = state.pieces()
    shares = [pieces[start :: ctx.session.jobs] for start in range(ctx.session.jobs)]
    checks = [NamedTask.of(path, reader.check, share) for share in shares]
    try:
        ctx.session.run_side_by_side("check state", checks, ("read",), sum(piece.size for piece in pieces))
    except InputError:
        raise CannotRelink(f"{path} is damaged") from None
    live = b"".join(map(reader.read, state.live))
    if 4 * live.count(0) > len(live):
        raise CannotRelink("over a quarter of the types are dead")
    return Previous(state, reader, pdb)
