"""`typemerge link`: objects in, one PDB out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence

from typemerge._base.errors import LimitError
from typemerge._base.files import StrPath
from typemerge._base.session import Session
from typemerge._base.text import counted, some
from typemerge._inputs.dependencies import resolve_dependencies
from typemerge._inputs.paths import expand_inputs
from typemerge._inputs.servers import ServerFinder
from typemerge._inputs.units import Unit, scan_inputs
from typemerge._jobs.digest_sources import DigestSources
from typemerge._jobs.link_result import LinkResult
from typemerge._jobs.merge import TypeMerge
from typemerge.ghash.hashers import AUTO, HashFunction
from typemerge.pdb.dbi import Module, check_module_count
from typemerge.pdb.info import format_guid
from typemerge.pdb.msf import USUAL_PAGE_SIZE
from typemerge.pdb.writer import writing_pdb


def link(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    hasher: str | HashFunction = AUTO,
    exact: bool = False,
    cache: StrPath | None = None,
    search_paths: Iterable[StrPath] = (),
    page_size: int | None = None,
    strict: bool = False,
    jobs: int | None = None,
    time_trace: StrPath | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> LinkResult:
    """Merge the debug info of `inputs` into the PDB `output`. The options are those of `typemerge link`.

    Raises `TypemergeError`, and then leaves whatever was at `output` as it was.
    """
    output = os.fspath(output)
    session = Session(jobs, strict, on_warning, on_progress)
    sources = DigestSources(hasher, cache)
    with session.job("link", time_trace):
        session.will_write(output)
        with session.phase("scan inputs"):
            given = expand_inputs(inputs)
            scan = scan_inputs(given.paths)
            check_module_count(len(scan.objects) + len(scan.pdbs))
        with session.phase("find dependencies"):
            finder = ServerFinder(output, [os.fspath(folder) for folder in search_paths])
            dependencies = resolve_dependencies(scan.objects, scan.pdbs, scan.objects, finder, session.warn)
            session.has_read([*given.response_files, *scan.files, *(server.name for server in dependencies.servers)])
        with writing_pdb(output, page_size) as pdb:
            merge = TypeMerge(session, (pdb.tpi, pdb.ipi), pdb.names, sources, exact)
            pdb.dbi.machine = _check_objects(session, scan.objects)
            with session.phase("merge types"):
                try:
                    merge.merge(scan.objects, dependencies)
                except LimitError as error:
                    largest = sorted(merge.inputs, key=lambda merged: -merged.new_bytes)[:3]
                    shares = [f"{merged.name} ({merged.new_bytes:,} bytes)" for merged in largest]
                    raise LimitError(f"{error}; the largest contributors are {some(shares)}") from None
            if not pdb.tpi.count and not pdb.ipi.count:
                session.warn("no input holds CodeView types; compile with /Z7 or /Zi, or with clang's -gcodeview")
            with session.phase("write PDB"):
                for unit in scan.objects:
                    pdb.dbi.add_module(Module(unit.member, unit.library or unit.member))
                for file in scan.pdbs:
                    pdb.dbi.add_module(Module(file.path, file.path))
                pdb.finish()
        if page_size is None and pdb.msf.page_size != USUAL_PAGE_SIZE:
            session.warn(f"{output}: needs pages of {pdb.msf.page_size:,} bytes, which older debuggers cannot read")
    return LinkResult(
        output=output,
        output_bytes=pdb.msf.page_count * pdb.msf.page_size,
        page_size=pdb.msf.page_size,
        guid=format_guid(pdb.guid),
        objects=len(scan.objects),
        type_servers=len(dependencies.servers),
        tpi_records=pdb.tpi.count,
        tpi_bytes=pdb.tpi.size,
        ipi_records=pdb.ipi.count,
        ipi_bytes=pdb.ipi.size,
        hasher=sources.hasher.name,
        collisions=merge.collisions,
        jobs=session.jobs,
        warnings=tuple(session.warnings),
        inputs=tuple(merge.inputs),
        files_read=tuple(session.files_read),
        _timeline=session.timeline,
    )


def _check_objects(session: Session, objects: Sequence[Unit]) -> int:
    """Warn of objects that do not belong here, and return the machine."""
    if dwarf := [unit.name for unit in objects if unit.dwarf_only]:
        session.warn(
            f"{some(dwarf)}: only DWARF debug info in {counted(len(dwarf), 'object')}, which a PDB cannot hold;"
            " compile with -gcodeview"
        )
    return next((unit.machine for unit in objects if unit.machine), 0)
