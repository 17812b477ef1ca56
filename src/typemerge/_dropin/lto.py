"""The native objects that lld makes of bitcode, and saves under /lldsavetemps:prelink.

They have the names that the map gives them. For the image `out/app.exe`, full LTO makes `out/app.exe.lto.obj`. ThinLTO
makes `x/app.exe.lto.a.obj` of `x/a.obj`, and `x/app.exe.lto.p.libb.obj` of the member `b.obj` of `x/p.lib`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from typemerge._base.errors import InputError
from typemerge._base.files import file_identity
from typemerge._base.outputs import move_file, writing_to
from typemerge._base.text import base_name
from typemerge._dropin.command_line import CommandLine
from typemerge._dropin.locks import lock_file
from typemerge._dropin.lto_cache import LtoCache
from typemerge._dropin.survey import Found, survey
from typemerge.coff.identify import FileKind

BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_SET_ASIDE = ".typemerge-kept"


class LtoObjects(ExitStack):
    """Finds them after the link, and removes them at the end of the `with` block unless the user asked for them."""

    def __init__(self, line: CommandLine, image: str, staged_image: str) -> None:
        super().__init__()
        self._line = line
        self._image = image
        self._staged_folder = os.path.dirname(staged_image)
        self._prefix = f"{os.path.basename(image)}.lto."
        self._are_wanted = bool({"", "prelink"}.intersection(line.words("lldsavetemps")))
        self._folders: dict[str, str] = {}  # In which they may appear, by real path.
        self._sources: dict[tuple[str, str], tuple[object, str]] = {}  # By folder and the name of the saved object.
        self._cache: LtoCache | None = None

    @property
    def is_expected(self) -> bool:
        return bool(self._sources)

    def expect(self, bitcode: Found) -> None:
        folder = self._add_folder(os.path.dirname(bitcode.path))
        stem = os.path.splitext(os.path.basename(bitcode.path) + base_name(bitcode.member or ""))[0]
        identity = file_identity(bitcode.path), bitcode.offset
        first_identity, first = self._sources.setdefault((folder, stem), (identity, bitcode.name))
        if first_identity != identity:
            raise InputError(f"{first} and {bitcode.name}: lld would save their native objects under one name")

    def claim_folders(self) -> None:
        """Wait for any other link of an image of this name that shares a folder. All take the folders in one order."""
        if not self.is_expected:
            return
        self._add_folder(os.path.dirname(self._image))
        if any(base_name(name).startswith(self._prefix) for name in self._line.file_names()):
            raise InputError("an input is named like the objects of link-time optimization")
        for _, folder in sorted(self._folders.items()):
            with writing_to(folder or "."):
                self.enter_context(lock_file(os.path.join(folder, f"{self._prefix}lock")))
            if not self._are_wanted:
                for path in self._saved_in(folder):  # By a link that did ask for them.
                    move_file(path, path + _SET_ASIDE)
                    self.callback(move_file, path + _SET_ASIDE, path)
                self.callback(self._remove_from, folder)
        if cache := self._line.last("lldltocache"):
            self._cache = self.enter_context(LtoCache(cache))
            self._cache.take_turn()

    def collect(self, files_read: Iterable[str], map_path: str | None) -> list[str]:
        """After the link. There is no map if that has failed."""
        claimed = set(self._folders)
        by_folder: dict[str, list[str]] = {}
        for path in files_read:
            by_folder.setdefault(os.path.dirname(path), []).append(path)
        for folder, paths in by_folder.items():  # A library that only an object names was not seen before the link.
            if os.path.realpath(folder) not in claimed and self._saved_in(folder):
                for found in survey(filter(os.path.isfile, paths), only=BITCODE_MAGICS):
                    if found.kind is FileKind.BITCODE:
                        self._add_folder(os.path.dirname(found.path))
        # Under its real name, as the PDB records that.
        for path in self._saved_in(self._staged_folder):
            self._add_folder(folder := os.path.dirname(self._image))
            move_file(path, os.path.join(folder, os.path.basename(path)))
        for real, folder in self._folders.items():
            if real not in claimed and not self._are_wanted:
                self.callback(self._remove_from, folder)

        paths = [path for folder in self._folders.values() for path in self._saved_in(folder)]
        if map_path and (empty := [path for path in paths if not os.path.getsize(path)]):
            if self._cache is None:
                raise InputError(f"{empty[0]}: lld saved it empty")
            self._cache.fill(empty, map_path)
        if self._cache:
            self._cache.close()  # The next link need not wait for our PDB.
        return paths

    def _add_folder(self, folder: str) -> str:
        self._folders.setdefault(real := os.path.realpath(folder), folder)
        return real

    def _saved_in(self, folder: str) -> list[str]:
        try:
            names = sorted(os.listdir(folder or "."))
        except OSError:
            return []
        return [os.path.join(folder, name) for name in names if name.startswith(self._prefix) and name.endswith(".obj")]

    def _remove_from(self, folder: str) -> None:
        for path in self._saved_in(folder):
            with suppress(OSError):
                os.unlink(path)
