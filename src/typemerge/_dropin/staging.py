"""A folder beside the image, in which lld writes all its outputs under their own base names.

They take their places together with the PDB. So a link that is killed leaves no new image beside an old PDB, and one
that falls back has changed no input, not even a library that its own import library replaces.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from typemerge._base.errors import OutputError
from typemerge._base.outputs import Outputs, write_file, writing_to
from typemerge._base.temporary import temporaries
from typemerge._base.text import encode
from typemerge._dropin.running import is_long
from typemerge._response import quote_argument


@contextmanager
def scratch_folder(image: str = "", is_beside: bool = False) -> Iterator[str]:
    """In the system's temporary folder, or beside the image. If we are killed, the image's next link removes it."""
    folder = os.path.dirname(image)
    if not is_beside:
        import tempfile  # It and `shutil` take long to import, and lld would wait for that.

        folder = tempfile.gettempdir()
    with temporaries(folder, os.path.abspath(image) if image else None) as (outer, _):
        # A linker that has outlived a killed link must not find its folder again.
        scratch = os.path.join(outer.path, os.urandom(3).hex())
        with writing_to(image if is_beside else folder):
            os.mkdir(outer.path, 0o777 if is_beside else 0o700)
            os.mkdir(scratch)
        yield scratch


def shortened(arguments: list[str], scratch: str) -> list[str]:
    """For lld: a response file in place of a long command."""
    if not is_long(arguments):
        return arguments
    write_file(path := os.path.join(scratch, "arguments.rsp"), encode("\n".join(map(quote_argument, arguments))))
    return [f"@{path}"]


class Staging:
    def __init__(self, scratch: str, image: str) -> None:
        self.scratch = scratch
        self._folders: dict[str, str] = {}  # Our folder for each of the user's, both with a final separator.
        self._import_library = ""
        self._copied: object = None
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

    def redirect_import_library(self, path: str) -> str:
        """lld leaves one alone that is up to date, so that nothing is linked again for it. So it gets a copy."""
        self._import_library = self.redirect(path)
        if os.path.isfile(path):
            import shutil

            shutil.copy2(path, self._import_library)
            self._copied = state_of(self._import_library)
        return self._import_library

    def stage_side_outputs(self, outputs: Outputs) -> None:
        """All that the linker wrote but the image, including what it named after the image, such as a manifest."""
        import shutil

        for folder, ours in self._folders.items():
            for name in sorted(os.listdir(ours)):
                if (path := ours + name) != self.image and self._copied != state_of(path):
                    # lld replaces a symbolic link with an import library, but writes a text through it.
                    real = folder + name if path == self._import_library else os.path.realpath(folder + name)
                    with writing_to(folder + name), open(path, "rb") as file:
                        shutil.copyfileobj(file, outputs.stage(real))

    def with_real_names(self, message: bytes) -> bytes:
        for folder, ours in self._folders.items():
            message = message.replace(os.fsencode(ours), os.fsencode(folder))
        return message


def state_of(path: str) -> object:
    """A value that changes when the file is written or replaced."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None
