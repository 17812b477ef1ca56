"""Dependency files, in the part of Make's syntax that Ninja and CMake also read."""

import os
import re
from collections.abc import Callable, Iterable

from typemerge._base.errors import OutputError
from typemerge._base.text import some

# The readers have no escape for these, or disagree on it.
_UNWRITABLE = re.compile(r"[\t\r\n]|[\\:]\Z")
# Ninja ends a name at each of these and has no escape for them. It then misses a file, and so always runs the rule.
_BEYOND_NINJA = re.compile(r"""[&'";|<>^`*?\0-\x1f\x7f]""")
# Make takes these for a member of an archive, or for a home folder.
_BEYOND_MAKE = re.compile(r"\(.*\)\Z|\A~")
_BEFORE_ESCAPE = re.compile(r"(\\*)([ |])")


def pack_depfile(path: str, target: str, inputs: Iterable[str], warn: Callable[[str], None]) -> bytes:
    """One rule, which says that `target` must be made again when one of `inputs` changes."""
    names = [target, *dict.fromkeys(inputs)]
    if unwritable := next(filter(_UNWRITABLE.search, names), None):
        raise OutputError(f"{path}: a depfile cannot hold the name {unwritable}")
    if odd := list(filter(_BEYOND_NINJA.search, names)):
        warn(f"{path}: Ninja cannot read the name {some(odd)} in a depfile, and will run the rule every time")
    # An equals sign in the first two names makes the line an assignment, and a percent sign makes the target a pattern.
    # Ninja would take Make's escapes for them as part of the name.
    odd = [name for n, name in enumerate(names) if _BEYOND_MAKE.search(name) or (n < 2 and "=" in name)]
    if odd := [target] if "%" in target else odd:
        warn(f"{path}: Make cannot read the name {some(odd)} in a depfile")
    first, *rest = map(_escape, names)
    return os.fsencode(" \\\n  ".join([f"{first}:", *rest]) + "\n")


def _escape(name: str) -> str:
    # Windows takes either separator, and a slash cannot be mistaken for an escape. A drive's colon must stay bare.
    drive, rest = os.path.splitdrive(name.replace(os.sep, "/"))
    escaped = (drive + rest.replace(":", "\\:")).replace("#", "\\#").replace("$", "$$")
    escaped = escaped.replace(";", "?")  # Make has no escape for it, but finds the file by this wildcard.
    # Backslashes are plain unless a character that needs an escape follows them.
    return _BEFORE_ESCAPE.sub(r"\1\1\\\2", escaped)
