"""`typemerge link`: objects in, one PDB out."""

import os
from collections.abc import Callable, Iterable, Mapping

from typemerge._base.files import StrPath, path_list
from typemerge._base.session import Session
from typemerge._link.context import Context
from typemerge._link.driver import run_link
from typemerge._link.linker_protocol import Linker
from typemerge._link.options import LinkOptions
from typemerge._link.result import LinkResult, result_of
from typemerge._merge.digest_sources import DigestSources
from typemerge.ghash.hashers import AUTO, HashFunction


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
    compress: bool = False,
    incremental: bool = False,
    depfile: StrPath | None = None,
    json: StrPath | None = None,
    strict: bool = False,
    jobs: int | None = None,
    time_trace: StrPath | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> LinkResult:
    """Merge the debug info of `inputs` into the PDB `output`.

    Args:
        inputs: Objects, libraries and PDBs, with wildcards and `@file` as on the command line.
        output: The PDB to write.
        image: The EXE or DLL that was linked from the inputs. Without it the PDB is a type library.
        map: The map that the linker wrote with the image.
        stamp: Give the image the debug record that names the PDB.
        pdb_alt_path: The name to stamp; by default the PDB's full path.
        stripped: Also write a PDB with public symbols only.
        types_only: Leave typedefs, constants and compiler records out of a type library.
        natvis: Visualizer files to embed.
        source_links: Source Link files to embed.
        streams: Files to embed, by the name of their stream.
        source_path: Record relative paths of sources and objects as being under this folder.
        search_paths: More folders in which to look for type servers, and for libraries that only the map names.
        hasher: A hasher's name, or a function from bytes to a digest. The PDB is the same with each.
        exact: Trust no hash: compare the records, and count collisions.
        cache: A folder that keeps hashes between links.
        page_size: The PDB's page size; by default 4096, or more if it needs that.
        compress: Write Microsoft's compressed container, MSFZ, which not every reader knows.
        incremental: Keep a state beside the PDB, and with it redo only what has changed since the last such link.
        depfile: List every file that was read here, for Make or Ninja.
        json: Write the result's `as_json()` here, together with the other outputs.
        strict: Make any warning an `InputError`.
        jobs: The most threads to use; by default one for each core.
        time_trace: Write every phase and step here, as Chrome trace JSON.
        on_warning: Called with each warning, from any thread. What it raises ends the link and reaches the caller.
        on_progress: Called likewise with a phase's name, the inputs that it has begun, and their total.

    Raises `TypemergeError`, and then leaves every output as it was.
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
        compress=compress,
        incremental=incremental,
        depfile=_path(depfile),
        json=_path(json),
    )
    options.check()
    session = Session(jobs, strict, on_warning, on_progress)
    sources = DigestSources(hasher, cache)
    with session.job("link", time_trace):
        context = Context(session, options, Linker(session, path_list(inputs)), sources)
        run_link(context)
        return result_of(context)


def _path(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)
