"""What a linker tells of a link, and what it calls the objects. The linker waits for this import, so keep it light.

An object's *owner* name is what linkers call it in maps and logs: "util:a.obj" for a.obj in x/util.lib. It is made of
base names, so several objects can share one.
"""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from typemerge._base.errors import InputError
from typemerge._base.text import base_name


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


@lru_cache(1 << 10)  # The thousands of members of an import library share one.
def owner_name(library: str | None, member: str) -> str:
    stem = os.path.splitext(base_name(library or ""))[0]
    return f"{stem}:{base_name(member)}" if stem else base_name(member)


def split_owner(name: str) -> tuple[str, str]:
    """The library, which is empty for a loose object, and the object."""
    library, colon, member = name.partition(":")
    return (library, member) if colon else ("", name)


@lru_cache(1 << 16)  # A link asks several times for each object.
def owner_key(library: str | None, member: str) -> str:
    return key_of_name(owner_name(library, member))


def key_of_name(name: str) -> str:
    """Equal for all spellings of one owner."""
    library, member = split_owner(name.strip())
    key = f"{library}:{base_name(member)}"
    # link.exe spells many characters outside ASCII alike, so names that differ only in those count as one.
    return (key if key.isascii() else re.sub(r"[^\0-\x7f]+", "?", key)).lower()
