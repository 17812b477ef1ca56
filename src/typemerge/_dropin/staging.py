"""A folder beside the image, in which the linker writes all its outputs under their own base names.

They take their places together with the PDB. So a link that is killed leaves no new image beside an old PDB, and one
that falls back has changed no input, not even a library that its own import library replaces.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from typemerge._base.errors import OutputError
from typemerge._base.outputs import Outputs, Temporary, writing_to


@contextmanager
def scratch_folder(beside: str | None) -> Iterator[str]:
    """Beside a file, or else in the system's temporary folder, which may be too small for a map."""
    if beside is None:
        import tempfile

        scratch = Temporary(tempfile.gettempdir())
    else:
        scratch = Temporary(os.path.dirname(beside))
    try:
        with writing_to(beside or scratch.path):
            os.mkdir(scratch.path)
        yield scratch.path
    finally:
        scratch.remove()


class Staging:
    def __init__(self, scratch: str, image: str) -> None:
        self.scratch = scratch
        self._folders: dict[str, str] = {}  # Ours for each of the user's. Both end as a path does before its name.
        self._copied: dict[str, tuple[int, int]] = {}
        self.image = self.redirect(image)

    def redirect(self, path: str) -> str:
        """Where the linker is to write this output."""
        name = os.path.basename(path)
        folder = path.removesuffix(name)
        is_special = name in ("", "-") or (os.path.exists(path) and not os.path.isfile(path))
        if is_special or not (os.path.isdir(folder or ".") and os.access(folder or ".", os.W_OK)):
            raise OutputError(f"{path}: not a regular file in a folder that can be written to")
        if folder not in self._folders:
            self._folders[folder] = os.path.join(self.scratch, str(len(self._folders)), "")
            os.mkdir(self._folders[folder])
        return self._folders[folder] + name

    def redirect_with_copy(self, path: str) -> str:
        """Linkers leave an import library alone if it is up to date, so that nothing is linked again for it."""
        staged = self.redirect(path)
        if os.path.isfile(path):
            shutil.copy2(path, staged)
            self._copied[staged] = _state_of(staged)
        return staged

    def stage_side_outputs(self, outputs: Outputs) -> None:
        """All that the linker wrote but the image, including what it named after the image, such as a manifest."""
        for folder, ours in self._folders.items():
            for name in sorted(os.listdir(ours)):
                if (path := ours + name) != self.image and self._copied.get(path) != _state_of(path):
                    with writing_to(folder + name), open(path, "rb") as file:
                        shutil.copyfileobj(file, outputs.stage(folder + name))

    def with_real_names(self, message: bytes) -> bytes:
        """link.exe prints in the code page of the console, so there only our own part of a path may match."""
        for folder, ours in self._folders.items():
            message = message.replace(os.fsencode(ours), os.fsencode(folder))
            if os.path.dirname(self.scratch) == os.path.dirname(folder):
                message = message.replace(os.fsencode(ours[ours.index(os.path.basename(self.scratch)) :]), b"")
        return message


def _state_of(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_mtime_ns
