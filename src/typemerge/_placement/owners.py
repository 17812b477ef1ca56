"""An object's *owner* name is what linkers call it in maps and logs: "util:a.obj" for a.obj in x/util.lib.

It is made of base names, so several objects can share one.
"""

import os
import re
from functools import lru_cache

from typemerge._base.text import base_name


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
