"""The whole first pass in one call, for jobs that take every archive member and write no PDB."""

from collections.abc import Iterable

from typemerge._base.files import StrPath, path_list
from typemerge._base.session import Session
from typemerge._inputs.dependencies import Dependencies, resolve_dependencies
from typemerge._inputs.objects import Scan, scan_inputs
from typemerge._inputs.paths import expand_inputs
from typemerge._inputs.servers import ServerFinder


def gather(
    session: Session, inputs: StrPath | Iterable[StrPath], search_paths: StrPath | Iterable[StrPath]
) -> tuple[Scan, Dependencies]:
    given = expand_inputs(inputs)
    scan = scan_inputs(given.paths)
    finder = ServerFinder(None, path_list(search_paths))
    dependencies = resolve_dependencies(scan.objects, scan.pdbs, scan.objects, finder, session.warn)
    session.has_read([*given.response_files, *scan.files, *(server.name for server in dependencies.servers)])
    return scan, dependencies
