"""The passes that find out what is linked: they scan the inputs, and ask a placer which of them are in the image."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._base.files import file_identity
from typemerge._base.text import some
from typemerge._inputs.objects import InputObject
from typemerge._link.context import Context
from typemerge._link.modules.imports import Imports
from typemerge._link.modules.module import LINKER_MODULE, Module, ModuleKind
from typemerge._placement.owners import key_of_name, owner_key, split_owner
from typemerge._placement.placer import ImageContents, LinkedImage, Placer
from typemerge.coff._layout import ImageLayout
from typemerge.coff.directories import Directories
from typemerge.coff.identify import MACHINES, compile_time
from typemerge.coff.image import PROCESSORS, ImageSection, read_image
from typemerge.coff.stamp import Stamp
from typemerge.pdb import dbi

_LIBRARIES = (".lib", ".a")
_SECOND = 10**9
_COPYING_TIME = 3 * _SECOND


class Program(NamedTuple):
    """The image, and what is known of it. The image stays mapped as long as this lives."""

    linked: LinkedImage
    sections: list[ImageSection]  # As they will be once the image is stamped.
    stamp: Stamp | None
    placer: Placer
    contents: ImageContents
    imports: Imports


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


def find_program(ctx: Context) -> Program | None:
    """None for a type library."""
    options, session = ctx.options, ctx.session
    if not options.image:
        return None
    with session.phase("read image"):
        session.has_read(filter(None, [options.image, options.map]))
        image = read_image(options.image)
        if image.machine not in PROCESSORS:
            raise InputError(
                f"{image.name}: an image for {_name(image.machine)}; only x64, x86 and ARM64 are supported"
            )
        stamp = ctx.linker.plan_stamp(image, options.recorded_path) if options.stamp else None
        if not (stamp or (image.record and image.record.path)):
            raise InputError(f"{image.name}: no debug record names a PDB; pass --stamp to give the image one")
        sections = stamp.sections if stamp else image.sections
        linked = LinkedImage(image, ImageLayout(image), Directories(image), len(sections))
    scan_more(ctx, ctx.linker.other_inputs())
    report = ctx.linker.load_report()
    placer: Placer  # Each takes some milliseconds to import, so only the one that is needed is.
    if options.layout and report:
        from typemerge._placement.computed.placer import ComputedPlacer

        placer = ComputedPlacer(session, linked, options.layout, report, ctx.kept_ahead, ctx.recall)
        ctx.kept_ahead = None  # It comes to hold the image's mapping, which must not outlive the `Program`.
    else:
        from typemerge._placement.from_map.placer import MapPlacer

        assert options.map
        placer = MapPlacer(session, linked, options.map, report, ctx.linker.report_gap, partial(scan_more, ctx))
        if options.search_paths and not report:
            scan_more(ctx, _libraries_on_search_paths(ctx, placer.owners()))
    with session.phase("choose objects"):
        contents = placer.choose(ctx.scan)
        for obj in contents.objects:
            if obj.machine not in (0, image.machine):
                raise InputError(
                    f"{obj.name}: compiled for {_name(obj.machine)}, but {image.name} is {_name(image.machine)}"
                )
        if options.map and not report:
            _warn_of_newer(ctx, contents.objects, max(image.file.modified, os.stat(options.map).st_mtime_ns))
        return Program(linked, sections, stamp, placer, contents, Imports(linked, contents))


def choose_modules(ctx: Context, program: Program | None) -> None:
    ctx.modules += map(Module.of, program.contents.objects if program else ctx.scan.objects)
    ctx.modules += (Module(ModuleKind.PDB, file.path) for file in ctx.scan.pdbs)
    if program:
        for owner in program.contents.not_passed:
            library, name = split_owner(owner)
            ctx.modules.append(Module(ModuleKind.NOT_PASSED, name, library or None, owner=owner))
        ctx.modules += (*program.imports.modules(), Module(ModuleKind.LINKER, LINKER_MODULE))
    dbi.check_module_count(len(ctx.modules))
    linked = set(ctx.objects)
    if wrong := next((obj for obj in ctx.index_maps if obj.library and obj not in linked), None):
        raise InputError(f"{wrong.name}: the linker's log seemed to name it, but it is not in the image")


def _libraries_on_search_paths(ctx: Context, owners: Iterable[str]) -> Iterator[str]:
    """For each library that the map names and that was not passed, the first file of its name."""
    wanted = {split_owner(key_of_name(owner))[0] for owner in owners}
    wanted -= {split_owner(owner_key(path, ""))[0] for path in ctx.scan.files if path.lower().endswith(_LIBRARIES)}
    for folder in ctx.options.search_paths:
        with suppress(OSError, ValueError):
            for name in sorted(os.listdir(folder), reverse=True):  # So util.lib comes before util.a.
                if name.lower().endswith(_LIBRARIES) and (library := split_owner(owner_key(name, ""))[0]) in wanted:
                    wanted.remove(library)
                    yield os.path.join(folder, name)


def _name(machine: int) -> str:
    return MACHINES.get(machine, f"machine {machine:#x}")


def _warn_of_newer(ctx: Context, chosen: Iterable[InputObject], linked: int) -> None:
    """An object that was compiled again may differ in its debug info alone, which no look at the image reveals.

    Files that were copied together get their times in any order. So a little is forgiven, except to an object whose
    header says that it was compiled when its file was written.
    """

    def is_newer(obj: InputObject) -> bool:
        if not linked < obj.file.modified <= linked + _COPYING_TIME:
            return obj.file.modified > linked
        return abs(compile_time(obj.view()) * _SECOND - obj.file.modified) <= _COPYING_TIME

    if newer := list(dict.fromkeys(obj.file.path for obj in chosen if is_newer(obj))):
        ctx.session.warn(
            f"{some(newer)}: newer than {ctx.options.image} and its map, so the PDB may give lines and types that the"
            " program does not have; link the image again"
        )
