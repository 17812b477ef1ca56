"""`typemerge link`: objects in, one PDB out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping

from typemerge._base.files import StrPath, path_list
from typemerge._base.session import Session
from typemerge._merge.digest_sources import DigestSources
from typemerge._link.options import LinkOptions
from typemerge._link.context import Link, scan
from typemerge._link.result import LinkResult
from typemerge.ghash.hashers import AUTO, HashFunction
from typemerge.pdb._gsi import SymbolRecords
from typemerge.pdb.dbi import check_module_count
from typemerge.pdb.writer import writing_pdb


def link(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    image: StrPath | None = None,
    map: StrPath | None = None,
    stamp: bool = False,
    pdb_alt_path: str | None = None,
    stripped: StrPath | None = None,
    types_only: bool = False,
    natvis: Iterable[StrPath] = (),
    source_links: Iterable[StrPath] = (),
    streams: Mapping[str, StrPath] | None = None,
    source_path: StrPath | None = None,
    search_paths: Iterable[StrPath] = (),
    hasher: str | HashFunction = AUTO,
    exact: bool = False,
    cache: StrPath | None = None,
    page_size: int | None = None,
    depfile: StrPath | None = None,
    strict: bool = False,
    jobs: int | None = None,
    time_trace: StrPath | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> LinkResult:
    """Merge the debug info of `inputs` into the PDB `output`. The options are those of `typemerge link`.

    Raises `TypemergeError`, and then leaves whatever was at `output` as it was.
    """
    options = LinkOptions(
        output=os.fspath(output),
        image=_path(image),
        map=_path(map),
        stamp=stamp,
        pdb_alt_path=pdb_alt_path,
        stripped=_path(stripped),
        types_only=types_only,
        natvis=path_list(natvis),
        source_links=path_list(source_links),
        streams={name: os.fspath(path) for name, path in (streams or {}).items()},
        source_path=_path(source_path),
        exact=exact,
        search_paths=path_list(search_paths),
        page_size=page_size,
    )
    options.check()
    session = Session(jobs, strict, on_warning, on_progress)
    sources = DigestSources(hasher, cache)
    with session.job("link", time_trace):
        session.will_write(*path_list(path for path in (output, stripped, depfile) if path is not None))
        if options.image:
            from typemerge._link.driver import link_image

            done = link_image(session, options, inputs, sources)
        else:
            done = _link_types(session, options, inputs, sources)
        if depfile is not None:
            from typemerge._base.depfile import write_depfile

            write_depfile(os.fspath(depfile), options.output, session.files_read)
    return done.result()


def _link_types(
    session: Session, options: LinkOptions, inputs: StrPath | Iterable[StrPath], sources: DigestSources
) -> Link:
    """A link with no image: the types, and the symbols that need no address."""
    found = scan(session, inputs, every_member=True)
    check_module_count(len(found.objects) + len(found.pdbs))
    with writing_pdb(options.output, options.page_size) as pdb:
        link = Link(session, options, sources, pdb)
        link.attach_files()
        pdb.dbi.machine = next((obj.machine for obj in found.objects if obj.machine), 0)
        with_symbols = not options.types_only and any(obj.symbols for obj in found.objects)
        link.merge_types(found.objects, found.pdbs, found.objects, link.modules.add_unplaced if with_symbols else None)
        link.warn_of_missing_types()
        for obj in () if with_symbols else found.objects:
            link.modules.add_empty(obj.member, obj.library)
        for file in found.pdbs:
            link.modules.add_empty(file.path)
        link.modules.finish(session.warn)
        link.write_symbol_tables(SymbolRecords())
        link.finish()
    return link


def _path(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)
