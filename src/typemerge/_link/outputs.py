"""The passes that complete the outputs and put them in place."""

from collections.abc import Callable, Sequence

from typemerge._base import _heap
from typemerge._base.session import NamedTask
from typemerge._base.warning_kinds import Notice, WarningKind
from typemerge._link.context import Context
from typemerge._link.definitions import write_ids
from typemerge._link.modules.linker_symbols import build_linker_modules
from typemerge._link.program import Program
from typemerge._link.stamping import StampedImage
from typemerge._link.tables.addresses import build_address_tables
from typemerge._link.tables.symbols import add_linker_publics, symbol_tasks
from typemerge.pdb._gsi import SymbolRecords
from typemerge.pdb.container.msf import USUAL_PAGE_SIZE


def attach_files(ctx: Context) -> None:
    options = ctx.options
    if options.natvis or options.source_links or options.streams:
        from typemerge._link.attachments import embed_files

        with ctx.session.phase("attach files"):
            embed_files(ctx.session, ctx.pdb, options)


def write_outputs(ctx: Context, program: Program | None) -> None:
    """Once all modules are built: the tables that span them, the rest of the PDB, and the files that follow from it."""
    if not program:
        _build_tables(ctx, SymbolRecords(), [], 0)
        _finish_pdb(ctx, bytes)
        return
    image, publics = program.linked.image, program.placer.publics
    _heap.trim()  # The index maps were freed as small blocks, which the large ones of the tables cannot reuse.
    add_linker_publics(program)
    stamped = StampedImage(ctx.session, program.stamp) if program.stamp else None
    tasks = [NamedTask("addresses", build_address_tables(ctx, program)), NamedTask("definition lines", write_ids(ctx))]
    _build_tables(ctx, publics, [*tasks, *(stamped.tasks() if stamped else ())], image.file.size)
    build_linker_modules(ctx, program)
    if stamped:
        _finish_pdb(ctx, stamped.choose_guid)
        stamped.finish(ctx.guid)
    elif record := image.record:
        _finish_pdb(ctx, lambda digest: record.guid, record.age)
    if ctx.options.stripped:
        _write_stripped_pdb(ctx, ctx.options.stripped)


def commit(ctx: Context) -> None:
    """Stage the reports, and put every output in place. A report's times end just before the renames."""
    session, options = ctx.session, ctx.options
    with session.phase("commit"):
        session.stage_depfile(options.depfile, options.output)
        if options.json is not None:
            from typemerge._link.result import result_of

            session.stage_json(options.json, result_of(ctx).as_json)
        session.commit(ctx.after_commit)


def _build_tables(ctx: Context, publics: SymbolRecords, others: Sequence[NamedTask], size: int) -> None:
    """The tables of symbols are made side by side with the `others`, which read `size` bytes."""
    size += sum(len(memoryview(records)) for records in (publics, ctx.entries.globals))
    ctx.session.run_side_by_side("tables", [*others, *symbol_tasks(ctx, publics)], ("build", "add", "write"), size)


def _finish_pdb(ctx: Context, choose_guid: Callable[[bytes], bytes], age: int = 1) -> None:
    with ctx.session.phase("write PDB"):
        ctx.guid = ctx.pdb.finish(choose_guid, age)
        ctx.file.close()
    if ctx.options.page_size is None and (needed := ctx.file.container.page_size) != USUAL_PAGE_SIZE:
        text = f"{ctx.options.output}: needs pages of {needed:,} bytes, which older debuggers lack"
        ctx.session.warn(Notice(WarningKind.LARGE_PAGES, text))


def _write_stripped_pdb(ctx: Context, path: str) -> None:
    """It is made from the finished PDB, just as `edit --keep publics` would."""
    from typemerge.pdb.reader import PdbReader
    from typemerge.pdb.strip import stage_stripped

    options, session = ctx.options, ctx.session
    with session.phase("write stripped PDB"):
        pdb = PdbReader(options.output, ctx.file.written())
        container = options.page_size, ctx.file.compressed, session.jobs
        stage_stripped(pdb, session.outputs, path, *container, options.as_link_exe)
