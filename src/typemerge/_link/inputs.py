"""The passes that look at the inputs, and list the PDB's modules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from typemerge._base.files import file_identity
from typemerge._link.context import Context
from typemerge._link.modules.module import LINKER_MODULE, Module, ModuleKind
from typemerge._placement.owners import split_owner
from typemerge.pdb import dbi

if TYPE_CHECKING:
    from typemerge._link.program import Program


def scan_inputs(ctx: Context) -> None:
    with ctx.session.phase("scan inputs"):
        given = ctx.linker.named_inputs()
        # The placer will tell which members of a library were used. With no image, all are.
        ctx.scan = ctx.scan_files(given.paths, not ctx.options.image)
        ctx.session.has_read([*given.response_files, *ctx.scan.files], (obj.file for obj in ctx.scan.objects))


def scan_more(ctx: Context, paths: Iterable[str]) -> None:
    """Add files that the linker found by itself."""
    opened = {obj.file.path: obj.file.identity for obj in ctx.scan.objects}
    known = {opened.get(path) or file_identity(path) for path in ctx.scan.files} if paths else set()
    if new := [path for path in paths if file_identity(path) not in known]:
        with ctx.session.phase("scan inputs"):
            more = ctx.scan_files(new, False)
            ctx.session.has_read(more.files)
        ctx.scan.objects += more.objects
        ctx.scan.unusable += more.unusable
        ctx.scan.imports += more.imports


def choose_modules(ctx: Context, program: Program | None) -> None:
    ctx.modules += map(Module.of, program.contents.objects if program else ctx.scan.objects)
    ctx.modules += (Module(ModuleKind.PDB, file.path) for file in ctx.scan.pdbs)
    if program:
        for owner in program.contents.not_passed:
            library, name = split_owner(owner)
            ctx.modules.append(Module(ModuleKind.NOT_PASSED, name, library or None, owner=owner))
        ctx.modules += (*program.imports.modules(), Module(ModuleKind.LINKER, LINKER_MODULE))
    dbi.check_module_count(len(ctx.modules))
