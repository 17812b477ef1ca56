"""The passes that complete the outputs and put them in place."""

from __future__ import annotations

from typemerge._base.text import json_text
from typemerge._link.context import Context
from typemerge._link.result import Incremental, LinkResult
from typemerge.pdb.container.msf import USUAL_PAGE_SIZE
from typemerge.pdb.info import format_guid


def attach_files(ctx: Context) -> None:
    options = ctx.options
    if options.natvis or options.source_links or options.streams:
        from typemerge._link.attachments import embed_files

        with ctx.session.phase("attach files"):
            embed_files(ctx.session, ctx.pdb, options)


def finish_pdb(ctx: Context) -> None:
    with ctx.session.phase("write PDB"):
        if not ctx.options.image:
            ctx.guid = ctx.pdb.finish()
        elif record := ctx.linker.identity(ctx.image):
            ctx.guid, ctx.age = ctx.pdb.finish(record.guid, record.age, marked=bool(ctx.relink)), record.age
        else:
            ctx.guid = ctx.pdb.finish(salt=ctx.image_hash)
        ctx.file.close()
    if ctx.options.page_size is None and (needed := ctx.file.container.page_size) != USUAL_PAGE_SIZE:
        ctx.session.warn(f"{ctx.options.output}: needs pages of {needed:,} bytes, which older debuggers lack")


def commit(ctx: Context) -> LinkResult:
    """Stage the reports, and put every output in place. A report's times end just before the renames."""
    session, options = ctx.session, ctx.options
    with session.phase("commit"):
        session.stage_depfile(options.depfile, options.output)
        result = _result(ctx)
        if options.json is not None:
            session.outputs.write(options.json, json_text(result.as_json()).encode())
        session.commit()
    return result


def _result(ctx: Context) -> LinkResult:
    pdb, session, relink, objects = ctx.pdb, ctx.session, ctx.relink, len(ctx.objects)
    return LinkResult(
        output=ctx.options.output,
        output_bytes=ctx.file.size,
        page_size=ctx.file.container.page_size,
        guid=format_guid(ctx.guid),
        objects=objects,
        type_servers=len(relink.server_versions if relink else ctx.types.server_maps),
        tpi_records=pdb.tpi.count,
        tpi_bytes=pdb.tpi.size,
        ipi_records=pdb.ipi.count,
        ipi_bytes=pdb.ipi.size,
        hasher=ctx.digests.hasher.name,
        collisions=ctx.types.collisions,
        jobs=session.jobs,
        warnings=tuple(session.warnings),
        incremental=Incremental(len(relink.reused), objects - len(relink.reused), relink.reason) if relink else None,
        inputs=tuple(ctx.types.inputs),
        files_read=tuple(session.files_read),
        _timeline=session.timeline,
    )
