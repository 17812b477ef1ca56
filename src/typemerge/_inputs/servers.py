"""Finds the type servers of /Zi objects.

A candidate counts only if its GUID is right; the age is ignored, since it hardly ever matches. Servers are told apart
by file and not by GUID, because compilers have shipped that gave every server the same one.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from itertools import chain, takewhile
from operator import eq
from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._base.files import InputFile, file_identity, nameable, open_input
from typemerge._base.text import base_name
from typemerge._inputs.objects import InputObject
from typemerge.codeview.references import ServerReference
from typemerge.coff.identify import FileKind, identify
from typemerge.pdb.reader import PdbReader

_MOST_PARTS = 8  # Of a path, when it is compared with another.


class Server(NamedTuple):
    file: InputFile
    guid: bytes

    @property
    def name(self) -> str:
        return self.file.path


class NotFound(NamedTuple):
    folders: tuple[str, ...]
    passed_over: tuple[str, ...]  # Each file of the right name, with what is wrong with it.


class ServerFinder:
    def __init__(self, output: str | None, search_paths: Sequence[str]) -> None:
        self._last_folders = [*([] if output is None else [os.path.dirname(output)]), *search_paths]
        self._opened: dict[tuple[int, int] | None, Server | InputError] = {}
        self._given_by_name: dict[str, list[str]] = {}
        self._given_by_guid: dict[bytes, Server] = {}
        self._files_in = cache(_list_folder)
        self._servers_in = cache(self._open_all)
        self._search = cache(self._search_uncached)

    def add_input(self, file: InputFile) -> Server:
        """A PDB that was given as an input may also be the server that an object is looking for."""
        server = self._open(file.path)
        if isinstance(server, InputError):
            raise server
        self._given_by_name.setdefault(base_name(file.path).lower(), []).append(file.path)
        self._given_by_guid.setdefault(server.guid, server)
        return server

    def find(self, obj: InputObject, reference: ServerReference) -> Server | NotFound:
        homes = (obj.file.path, obj.library or obj.file.path)  # They differ for a thin archive's member.
        return self._search(reference, tuple(os.path.dirname(home) or "." for home in homes))

    def _search_uncached(self, reference: ServerReference, homes: tuple[str, ...]) -> Server | NotFound:
        folders = tuple(dict.fromkeys(folder or "." for folder in (*homes, *self._last_folders)))
        passed_over: dict[str, None] = {}
        for path in filter(os.path.isfile, self._by_name(reference, homes, folders)):
            found = self._open(path)
            if isinstance(found, InputError):
                passed_over[str(found)] = None
            elif found.guid == reference.guid:
                return found
            else:
                passed_over[f"{found.name}: from another build"] = None
        if is_distinctive(reference.guid):
            for by_guid in chain([self._given_by_guid], map(self._servers_in, folders)):
                if reference.guid in by_guid:
                    return by_guid[reference.guid]
        return NotFound(folders, tuple(passed_over))

    def _by_name(self, reference: ServerReference, homes: Sequence[str], folders: Sequence[str]) -> list[str]:
        recorded = nameable(reference.path).replace("\\", os.sep)
        name = base_name(recorded).lower()
        near = [path for folder in homes for path in self._files_in(folder).get(name, ())]
        far = [path for folder in folders if folder not in homes for path in self._files_in(folder).get(name, ())]
        far += self._given_by_name.get(name, ())
        if not os.path.isabs(recorded):  # The compiler's working folder is unknown.
            near[:0] = [os.path.normpath(os.path.join(folder, recorded)) for folder in homes]
        elif is_distinctive(reference.guid):
            return [recorded, *near, *far]
        # Where the GUID proves nothing, place must: a copied tree keeps a server beside its objects, and its folders.
        return [*near, recorded, *sorted(far, key=lambda path: -_shared_ending(os.path.abspath(path), recorded))]

    def _open_all(self, folder: str) -> dict[bytes, Server]:
        paths = [path for name, paths in self._files_in(folder).items() if ".pdb" in name for path in paths]
        opened = map(self._open, filter(os.path.isfile, reversed(paths)))
        return {server.guid: server for server in opened if isinstance(server, Server)}

    def _open(self, path: str) -> Server | InputError:
        identity = file_identity(path)
        if identity not in self._opened:
            try:
                self._opened[identity] = _open_server(path)
            except InputError as error:
                self._opened[identity] = error.detached()
        return self._opened[identity]


def _open_server(path: str) -> Server:
    file, data = open_input(path)
    if (kind := identify(data)) in (FileKind.OLD_PDB, FileKind.COMPRESSED_PDB, FileKind.LFS_POINTER):
        raise InputError(f"{path}: the file is {kind.value}")
    pdb = PdbReader(path, data)
    if pdb.info.is_fastlink:
        raise InputError(f"{path}: written by /DEBUG:FASTLINK, which leaves the types in the objects; pass those")
    return Server(file, pdb.info.guid)


def parts_from_last(path: str) -> tuple[str, ...]:
    """The end of a path that was recorded on any system, in any letter case."""
    return tuple(path.lower().replace("\\", "/").rsplit("/", _MOST_PARTS)[: -_MOST_PARTS - 1 : -1])


def _shared_ending(first: str, second: str) -> int:
    return sum(takewhile(bool, map(eq, parts_from_last(first), parts_from_last(second))))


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
