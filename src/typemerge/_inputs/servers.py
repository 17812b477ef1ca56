"""Finds the type servers of /Zi objects.

A candidate counts only if its GUID is right. Its age hardly ever equals the object's, but a copy that is older than the
object lacks its types, and is used only if no other is found. Servers are told apart by file and not by GUID, because
compilers have shipped that gave every server the same one.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._base.files import InputFile, file_identity, nameable, open_input
from typemerge._base.text import base_name
from typemerge._inputs.objects import InputObject
from typemerge.codeview.references import ServerReference
from typemerge.coff.identify import FileKind, identify

_MOST_NAMED = 20  # Files that a warning may name as passed over.
_MOST_PARTS = 8  # Of a path, when it is compared with another.


class Server(NamedTuple):
    file: InputFile
    guid: bytes
    age: int
    is_pack: bool

    @property
    def name(self) -> str:
        return self.file.path


class NotFound(NamedTuple):
    folders: tuple[str, ...]
    passed_over: tuple[str, ...]  # Each file of the right name, with what is wrong with it.


class _Candidates:
    """Servers by GUID and by each ending of their paths, so that a thousand vc143.pdb are searched as fast as one."""

    def __init__(self, opened: Iterable[Server | InputError]) -> None:
        self.all = list(opened)
        self._by_ending: dict[tuple[bytes, tuple[str, ...]], list[Server]] = {}
        for server in self.all:
            if isinstance(server, Server):
                parts = parts_from_last(os.path.abspath(server.name))
                for shared in range(len(parts) + 1):
                    self._by_ending.setdefault((server.guid, parts[:shared]), []).append(server)

    def matching(self, reference: ServerReference) -> Iterator[Server]:
        """Those with the right GUID, starting with the one whose path ends most like the recorded path."""
        parts = parts_from_last(reference.path)
        for shared in range(len(parts), -1, -1):
            yield from self._by_ending.get((reference.guid, parts[:shared]), ())


class ServerFinder:
    """Tries the recorded path and the object's folder, then the output's, the search paths and the inputs."""

    def __init__(self, output: str | None, search_paths: Sequence[str]) -> None:
        folders = [*([] if output is None else [os.path.dirname(output)]), *search_paths]
        self.used: dict[bytes, Server] = {}  # Those of all batches of objects so far, by their distinctive GUIDs.
        self._far_folders = [folder or "." for folder in folders]
        self._opened: dict[tuple[int, int] | None, Server | InputError] = {}
        self._given: dict[Server, None] = {}
        self._files_in = cache(_list_folder)
        self._far_files = cache(self._list_far_files)
        self._far_named = cache(self._open_far_named)
        self._far_any = cache(lambda: self._open_pdbs(self._far_files()))
        self._given_any = cache(lambda: _Candidates(self._given))
        self._near_any = cache(lambda folder: self._open_pdbs(self._files_in(folder)))
        self._search = cache(self._search_uncached)

    def add_input(self, file: InputFile) -> Server:
        """A PDB that was given as an input may also be the server that an object is looking for. Add all first."""
        server = self._open(file.path)
        if isinstance(server, InputError):
            raise server
        self._given[server] = None
        return server

    def find(self, obj: InputObject, reference: ServerReference) -> Server | NotFound:
        homes = (obj.file.path, obj.library or obj.file.path)  # They differ for a thin archive's member.
        return self._search(reference, tuple(os.path.dirname(home) or "." for home in homes))

    def _search_uncached(self, reference: ServerReference, homes: tuple[str, ...]) -> Server | NotFound:
        too_old, others = [], []
        for found in self._candidates(reference, homes):
            if isinstance(found, InputError) or found.guid != reference.guid:
                others.append(found)
            elif found.age >= reference.age or not is_distinctive(reference.guid):
                return found
            else:
                too_old.append(found)
        if too_old:
            return max(too_old, key=lambda server: server.age)
        others += self._far_named(base_name(nameable(reference.path)).lower()).all[:_MOST_NAMED]
        reasons = (f"{other.name}: from another build" if isinstance(other, Server) else str(other) for other in others)
        return NotFound(tuple(dict.fromkeys((*homes, *self._far_folders))), tuple(dict.fromkeys(reasons)))

    def _candidates(self, reference: ServerReference, homes: Sequence[str]) -> Iterator[Server | InputError]:
        """The most likely first. Later ones are opened only if they are asked for."""
        recorded = nameable(reference.path).replace("\\", os.sep)
        name = base_name(recorded).lower()
        near = [path for folder in homes for path in self._files_in(folder).get(name, ())]
        if not os.path.isabs(recorded):  # The compiler's working folder is unknown.
            paths = [*(os.path.normpath(os.path.join(folder, recorded)) for folder in homes), *near, recorded]
        else:  # Where the GUID proves nothing, place must: a copied tree keeps a server beside its objects.
            paths = [recorded, *near] if is_distinctive(reference.guid) else [*near, recorded]
        yield from map(self._open, filter(os.path.isfile, paths))
        yield from self._far_named(name).matching(reference)
        if is_distinctive(reference.guid):  # It may have been renamed.
            yield from self._given_any().matching(reference)
            for folder in homes:
                yield from self._near_any(folder).matching(reference)
            yield from self._far_any().matching(reference)

    def _list_far_files(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for folder in self._far_folders:
            for name, found in self._files_in(folder).items():
                paths.setdefault(name, []).extend(found)
        for server in self._given:
            paths.setdefault(base_name(server.name).lower(), []).append(server.name)
        return paths

    def _open_far_named(self, name: str) -> _Candidates:
        return _Candidates(map(self._open, filter(os.path.isfile, self._far_files().get(name, ()))))

    def _open_pdbs(self, files: dict[str, list[str]]) -> _Candidates:
        paths = [path for name, paths in files.items() if ".pdb" in name for path in paths]
        return _Candidates(map(self._open, filter(os.path.isfile, paths)))

    def _open(self, path: str) -> Server | InputError:
        identity = file_identity(path)
        if identity not in self._opened:
            try:
                self._opened[identity] = _open_server(path)
            except InputError as error:
                self._opened[identity] = error.detached()
        return self._opened[identity]


def _open_server(path: str) -> Server:
    from typemerge.pdb.reader import PdbReader

    file, data = open_input(path)
    if (kind := identify(data)) in (FileKind.OLD_PDB, FileKind.LFS_POINTER):
        raise InputError(f"{path}: the file is {kind.value}")
    pdb = PdbReader(path, data)
    if pdb.info.is_fastlink:
        raise InputError(f"{path}: written by /DEBUG:FASTLINK, which leaves the types in the objects; pass those")
    return Server(file, pdb.info.guid, pdb.info.age, is_pack=pdb.info.by_typemerge)


def parts_from_last(path: str) -> tuple[str, ...]:
    """The end of a path that was recorded on any system, in any letter case."""
    return tuple(path.lower().replace("\\", "/").rsplit("/", _MOST_PARTS)[: -_MOST_PARTS - 1 : -1])


def is_distinctive(guid: bytes) -> bool:
    return len(set(guid)) > 1


def _list_folder(folder: str) -> dict[str, list[str]]:
    """The paths in a folder by lower-case name, as some compilers record only that."""
    try:
        names = sorted(os.listdir(folder))
    except (OSError, ValueError):
        return {}
    paths: dict[str, list[str]] = {}
    for name in names:
        paths.setdefault(name.lower(), []).append(name if folder == "." else os.path.join(folder, name))
    return paths
