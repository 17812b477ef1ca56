"""The real linker, as a file: which it is, and how to call it."""

import os
from collections.abc import Iterator

from typemerge._base.errors import InputError
from typemerge._inputs.response import quote_argument

_GUARD = "TYPEMERGE_LINK_RUNNING"  # Set for the linker, in case that is the drop-in again.
_UNICODE_HANDLE = "VS_UNICODE_OUTPUT"  # Under MSBuild link.exe prints to this handle, which it would not inherit.
_LLD_NAMES = ("lld-link", "rust-lld", "lld")
_LARGEST_COREUTILS = 1 << 20  # Its `link` is far smaller.


class RealLinker:
    """TYPEMERGE_LINKER, or else the first lld on the PATH, or else link.exe."""

    def __init__(self, mingw: bool) -> None:
        chosen = os.environ.get("TYPEMERGE_LINKER")
        names = [chosen] if chosen else ["ld.lld", *_LLD_NAMES] if mingw else _LLD_NAMES
        if not (chosen or mingw) and (os.name == "nt" or "VCToolsInstallDir" in os.environ):
            names = [*names, "link"]
        if _GUARD in os.environ:
            raise InputError(f"{names[0]} is typemerge-link itself; set TYPEMERGE_LINKER to the real linker")
        impostor = None
        for path in (path for name in names for path in _executables(name)):
            self.path = path
            self.name = os.path.basename(path)
            self.is_microsofts = os.path.splitext(self.name)[0].lower() == "link"
            if not (self.is_microsofts and _is_coreutils(path)):
                return
            impostor = impostor or path
        if impostor and chosen:
            raise InputError(
                f"{impostor}: this is the `link` of coreutils, as Git Bash has, and no linker;"
                " set TYPEMERGE_LINKER to the full path of Microsoft's link.exe"
            )
        raise InputError(f"{names[0]}: no such linker; put lld-link or link.exe on the PATH, or set TYPEMERGE_LINKER")

    def flavor(self, wanted: str) -> list[str]:
        """The first arguments that make lld be lld-link ("link") or ld.lld ("gnu"), if its name does not."""
        parts = self.name.lower().removesuffix(".exe").split("-")
        if wanted == "gnu":
            return [] if "ld.lld" in parts else ["-flavor", wanted]
        return ["-flavor", wanted] if "link" not in parts and ("lld" in parts or "ld.lld" in parts) else []

    def environment(self, without: tuple[str, ...] = ()) -> dict[str, str]:
        dropped = (*without, _UNICODE_HANDLE)
        return {name: value for name, value in os.environ.items() if name not in dropped} | {_GUARD: "1"}

    def become(self, arguments: list[str]) -> None:
        """End with the linker's status. Windows cannot put one program in another's place, so there we wait for it."""
        if os.name != "nt":
            os.execve(self.path, [self.path, *arguments], self.environment())
        os.unsetenv(_UNICODE_HANDLE)
        os.putenv(_GUARD, "1")
        # Importing `subprocess` would take longer than many an incremental link.
        os._exit(os.spawnv(os.P_WAIT, self.path, list(map(quote_argument, (self.path, *arguments)))))


def _executables(name: str) -> Iterator[str]:
    """As `shutil.which`, which takes longer to import than a link that is passed on may take."""
    suffixes = [""]
    if os.name == "nt":
        known = os.environ.get("PATHEXT", ".exe").lower().split(";")
        suffixes = suffixes if os.path.splitext(name)[1].lower() in filter(None, known) else known
    for folder in [""] if os.path.dirname(name) else os.get_exec_path():
        for suffix in suffixes:
            if os.path.isfile(path := os.path.join(folder, name + suffix)) and os.access(path, os.X_OK):
                yield path if os.path.dirname(path) else os.path.join(os.curdir, path)


def _is_coreutils(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return os.path.getsize(path) < _LARGEST_COREUTILS and b"coreutils" in file.read()
    except OSError:
        return False
