"""Finds the type servers of /Zi objects.

A candidate counts only if its GUID is right; the age is ignored, since it hardly ever matches. Servers are told apart
by file and not by GUID, because compilers have shipped that gave every server the same one.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._base.files import InputFile, file_identity, open_input
from typemerge._base.text import base_name
from typemerge._inputs.units import Unit
from typemerge.codeview.references import ServerReference
from typemerge.pdb.reader import PdbReader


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
        self._beside_output = [] if output is None else [os.path.dirname(output)]
        self._search_paths = search_paths
        self._opened: dict[tuple[int, int] | None, Server | InputError] = {}
        self._given: list[Server] = []
        self._pdbs_in = cache(_list_folder)
        self._search = cache(self._search_uncached)

    def add_input(self, file: InputFile) -> Server:
        """A PDB that was given as an input may also be the server that an object is looking for."""
        server = self._open(file.path)
        if isinstance(server, InputError):
            raise server
        self._given.append(server)
        return server

    def find(self, unit: Unit, reference: ServerReference) -> Server | NotFound:
        homes = (unit.file.path, unit.library or unit.file.path)  # They differ for a thin archive's member.
        return self._search(reference, tuple(map(os.path.dirname, homes)))

    def _search_uncached(self, reference: ServerReference, homes: tuple[str, ...]) -> Server | NotFound:
        folders = tuple(dict.fromkeys(folder or "." for folder in (*homes, *self._beside_output, *self._search_paths)))
        passed_over: dict[str, None] = {}
        for path in self._by_name(reference, folders):
            found = self._open(path)
            if isinstance(found, InputError):
                passed_over[str(found)] = None
            elif found.guid == reference.guid:
                return found
            else:
                passed_over[f"{found.name}: from another build"] = None
        if is_distinctive(reference.guid):
            for found in self._under_any_name():
                if isinstance(found, Server) and found.guid == reference.guid:
                    return found
        return NotFound(folders, tuple(passed_over))

    def _by_name(self, reference: ServerReference, folders: Sequence[str]) -> Iterator[str]:
        recorded = reference.path if os.sep == "\\" else reference.path.replace("\\", "/")
        name = base_name(recorded).lower()
        beside = [path for folder in folders for path in self._pdbs_in(folder).get(name, ())]
        # The recorded path comes first only if nothing else could be meant by it.
        certain = os.path.isabs(recorded) and is_distinctive(reference.guid)
        given = [server.name for server in self._given if base_name(server.name).lower() == name]
        return filter(os.path.isfile, [recorded, *beside, *given] if certain else [*beside, recorded, *given])

    def _under_any_name(self) -> Iterator[Server | InputError]:
        yield from self._given
        for folder in self._search_paths:
            for name, paths in self._pdbs_in(folder).items():
                if name.endswith(".pdb"):
                    yield from map(self._open, filter(os.path.isfile, paths))

    def _open(self, path: str) -> Server | InputError:
        identity = file_identity(path)
        if identity not in self._opened:
            try:
                file, data = open_input(path)
                self._opened[identity] = Server(file, PdbReader(path, data).info.guid)
            except InputError as error:
                self._opened[identity] = InputError(str(error))  # The original's traceback would keep the mapping.
        return self._opened[identity]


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
