"""The native objects that lld makes of bitcode, and saves under /lldsavetemps:prelink.

They have the names that the map gives them. For the image `out/app.exe`, full LTO makes `out/app.exe.lto.obj`. ThinLTO
makes `x/app.exe.lto.a.obj` of `x/a.obj`, and `x/app.exe.lto.p.libb.obj` of the member `b.obj` of `x/p.lib`.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress

from typemerge._base.errors import InputError
from typemerge._base.files import file_identity
from typemerge._base.locks import lock_file
from typemerge._base.outputs import move_file, writing_to
from typemerge._base.text import base_name
from typemerge._dropin.command_files import CommandFiles
from typemerge._dropin.survey import Found, survey
from typemerge.coff.identify import FileKind

BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_SET_ASIDE = ".typemerge-kept"


class LtoObjects(ExitStack):
    """Finds the objects after the link. The end of the `with` block removes them, unless the user asked for them."""

    def __init__(self, files: CommandFiles, image: str, staged_image: str) -> None:
        super().__init__()
        self._files = files
        self._image = image
        self._staged_folder = os.path.dirname(staged_image)
        self._prefix = f"{os.path.basename(image)}.lto."
        self._are_wanted = bool({"", "prelink"}.intersection(files.line.words("lldsavetemps")))
        self._folders: dict[str, str] = {}  # Where lld may save objects, by real path.
        # The bitcode's identity and name, by the folder and the name of the saved object.
        self._sources: dict[tuple[str, str], tuple[tuple[object, int], str]] = {}
        self._merged: list[str] = []  # Those of full LTO.
        self._saved_as: dict[str, set[str]] = {}  # By `_key` of lld's name for the bitcode.

    @property
    def has_bitcode(self) -> bool:
        return bool(self._sources)

    def add_bitcode(self, bitcode: Found) -> None:
        folder = self._add_folder(os.path.dirname(bitcode.path))
        stem = os.path.splitext(os.path.basename(bitcode.path) + base_name(bitcode.member or ""))[0]
        saved = os.path.join(self._folders[folder], f"{self._prefix}{stem}.obj")
        name = bitcode.path if bitcode.member is None else f"{base_name(bitcode.path)}({base_name(bitcode.member)})"
        self._saved_as.setdefault(_key(name), set()).add(saved)
        identity = file_identity(bitcode.path), bitcode.offset
        first_identity, first = self._sources.setdefault((folder, stem), (identity, bitcode.name))
        if first_identity != identity:
            raise InputError(f"{first} and {bitcode.name}: lld would save their native objects under one name")

    def claim_folders(self) -> None:
        """Wait for other links of this image name that share a folder. One order of locking avoids deadlock."""
        if not self.has_bitcode:
            return
        self._add_folder(os.path.dirname(self._image))
        if any(base_name(name).startswith(self._prefix) for name in self._files.names()):
            raise InputError("an input is named like the objects of link-time optimization")
        for _, folder in sorted(self._folders.items()):
            with writing_to(folder or "."):
                self.enter_context(lock_file(os.path.join(folder, f"{self._prefix}lock")))
            for path in self._saved_in(folder):  # An earlier link's must not pass for this one's.
                move_file(path, path + _SET_ASIDE)
                self.callback(_put_back, path)
            if not self._are_wanted:
                self.callback(self._remove_from, folder)

    def find_more(self, files_read: Iterable[str]) -> None:
        """After the link. A library that only an object names was not seen before it."""
        claimed = set(self._folders)
        seen = {identity for (identity, _), _ in self._sources.values()}
        by_folder: dict[str, list[str]] = {}
        for path in files_read:
            by_folder.setdefault(os.path.dirname(path), []).append(path)
        for folder, paths in by_folder.items():
            unseen = (path for path in paths if file_identity(path) not in seen) if self._saved_in(folder) else ()
            for found in survey(unseen, only=BITCODE_MAGICS, heads=True):
                if found.kind is FileKind.BITCODE:
                    self.add_bitcode(found)
        for path in sorted(self._saved_in(self._staged_folder), key=lambda path: (len(path), path)):
            self._add_folder(folder := os.path.dirname(self._image))
            self._merged.append(os.path.join(folder, os.path.basename(path)))  # The PDB records this name.
            move_file(path, self._merged[-1])
        for real, folder in self._folders.items():
            if real not in claimed and not self._are_wanted:
                self.callback(self._remove_from, folder)

    def replace_bitcode(self, loaded: Sequence[str]) -> tuple[list[str], list[str]]:
        """Of lld's names for what it loaded, those that are not bitcode; and the objects that it made of the rest.

        It lays out those of full LTO first, and then those of ThinLTO in the order in which it loaded their bitcode.
        """
        others, made = [], dict.fromkeys(self._merged)
        for name in loaded:
            saved = self._saved_as.get(_key(name)) if self._saved_as else None
            paths = list(filter(os.path.exists, saved or ()))
            if len(paths) > 1:
                raise InputError(f"{name}: lld has this one name for the members of two libraries")
            if paths and not os.path.getsize(paths[0]):
                raise InputError(f"{name}: bitcode, and under /lldltocache lld does not save its objects")
            made.update(dict.fromkeys(paths))
            others += [] if saved else [name]
        return others, list(made)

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


def _key(name: str) -> str:
    return os.path.normcase(os.path.realpath(name)) if os.path.isfile(name) else name


def _put_back(path: str) -> None:
    """Restore an earlier link's object, unless this link has saved a new one for the user."""
    if os.path.exists(path):
        os.unlink(path + _SET_ASIDE)
    else:
        move_file(path + _SET_ASIDE, path)
