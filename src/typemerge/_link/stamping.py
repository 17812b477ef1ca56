"""Gives the image the name of its PDB. The image is copied beside other work, and stamped once there is a GUID."""

from __future__ import annotations

import os
from collections.abc import Iterator

from xxhash import xxh3_128

from typemerge._base.outputs import writing_to
from typemerge._base.session import Chore
from typemerge._link.context import Context
from typemerge.coff.stamp import copy_image, write_stamp

_PIECE = 8 << 20


def image_chores(ctx: Context) -> Iterator[Chore]:
    image, record = ctx.image, ctx.linker.identity(ctx.image)
    if ctx.options.stamp and (ctx.stamp.destination or not record or record.path != ctx.options.recorded_path):
        ctx.stamped = ctx.session.outputs.stage(_destination(ctx), like=os.stat(image.name))
        yield Chore.of("copy image", _copy, ctx)
    if not record:
        yield Chore.of("hash image", _hash, ctx)


def stamp_image(ctx: Context) -> None:
    if ctx.stamped:
        with ctx.session.phase("stamp image"), writing_to(_destination(ctx)):
            write_stamp(ctx.stamp, ctx.guid, ctx.age, ctx.stamped)
            ctx.session.outputs.put_last(ctx.stamped)


def _copy(ctx: Context) -> None:
    assert ctx.stamped
    with writing_to(_destination(ctx)):
        copy_image(ctx.stamp, ctx.stamped)


def _hash(ctx: Context) -> None:
    hash = xxh3_128()
    for at in range(0, ctx.image.file.size, _PIECE):
        hash.update(ctx.image.file.view(at, _PIECE))
    ctx.image_hash = hash.digest()


def _destination(ctx: Context) -> str:
    return ctx.stamp.destination or ctx.image.name
