"""Dependency files, in the part of Make's syntax that Ninja and CMake also read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from typemerge._base.errors import OutputError
from typemerge._base.files import write_file

# The readers have no escape for these, or disagree on it.
_UNWRITABLE = re.compile(r"[\t\r\n]|[\\:]\Z")
_SPACE = re.compile(r"(\\*) ")


def write_depfile(path: str, target: str, inputs: Iterable[str]) -> None:
    """Write one rule, which says that `target` must be made again when one of `inputs` changes."""
    names = [target, *dict.fromkeys(inputs)]
    if unwritable := next(filter(_UNWRITABLE.search, names), None):
        raise OutputError(f"{path}: a depfile cannot hold the name {unwritable}")
    first, *rest = map(_escape, names)
    write_file(path, os.fsencode(" \\\n  ".join([f"{first}:", *rest]) + "\n"))


def _escape(name: str) -> str:
    # Windows takes either separator, and a slash cannot be mistaken for an escape. A drive's colon must stay bare.
    drive, rest = os.path.splitdrive(name.replace(os.sep, "/"))
    escaped = (drive + rest.replace(":", "\\:")).replace("#", "\\#").replace("$", "$$")
    # Backslashes are plain unless a space follows them.
    return _SPACE.sub(r"\1\1\\ ", escaped)
