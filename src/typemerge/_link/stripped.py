"""The pass that writes the stripped PDB."""

from __future__ import annotations

from typemerge._link.context import Context


def write_stripped_pdb(ctx: Context) -> None:
    """It is made from the finished PDB, just as `edit --keep publics` would."""
    from typemerge.pdb.reader import PdbReader
    from typemerge.pdb.strip import stage_stripped

    assert ctx.options.stripped
    with ctx.session.phase("write stripped PDB"):
        pdb = PdbReader(ctx.options.output, ctx.file.written())
        compress = ctx.file.compressed
        stage_stripped(
            pdb, ctx.session.outputs, ctx.options.stripped, ctx.options.page_size, compress, ctx.session.jobs
        )
