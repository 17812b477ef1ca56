"""The pass that gives the image the name of its PDB."""

from __future__ import annotations

import os

from typemerge._base.outputs import writing_to
from typemerge._link.context import Context


def stamp_image(ctx: Context) -> None:
    from typemerge.coff.image import DebugRecord
    from typemerge.coff.stamp import write_stamped

    if ctx.stamp.destination or ctx.image.record != DebugRecord(ctx.guid, ctx.age, ctx.options.recorded_path):
        path = ctx.stamp.destination or ctx.image.name
        with ctx.session.phase("stamp image"), writing_to(path):
            file = ctx.session.outputs.stage(path, like=os.stat(ctx.image.name))
            write_stamped(ctx.stamp, ctx.guid, ctx.age, file)
