"""What the drop-in tells a placer of the link. It is imported before the linker starts, so keep its imports few."""

from collections.abc import Sequence
from typing import NamedTuple

from typemerge._base.errors import InputError


class LayoutRules(NamedTuple):
    """Whose layout to compute, for a link that is made with no map."""

    lld_version: int | None  # None for link.exe.
    is_mingw: bool
    removes_code: bool  # As under /opt:ref.
    options: bytes  # The command's /merge, /alternatename and /aligncomm, as an object's directives would have them.


class LayoutMismatch(InputError):
    """The image is not laid out as was computed. A link with a map may still succeed."""


class LoadedObject(NamedTuple):
    """An object that the linker has loaded."""

    library: str  # Empty for a loose object.
    name: str
    cause: str = ""  # For a member, the linker's words that name the symbol for which it was loaded.


class LoadReport(NamedTuple):
    """What the drop-in knows of a link that it has just run."""

    loaded: Sequence[LoadedObject]  # In load order.
    lazy: Sequence[str]  # The paths of loose objects that the linker treats as members of a library.
    whole: Sequence[str]  # Those of the libraries of which it takes every member.
    reorders_code: bool  # As under /order. Otherwise the functions lie in the image in load order.
    removed: Sequence[bytes] = ()  # The names of the COMDATs that /opt:ref has removed.
