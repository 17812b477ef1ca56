"""What the name of a type says, and patterns that select names."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from typemerge._tools.explain.records import Tag
from typemerge.codeview._kinds import SCOPED

# MSVC quotes anonymous namespaces and enclosing functions with a backtick, and clang follows it for the former.
_PRIVATE_NAME = re.compile(
    r"`|<(lambda|unnamed-|anonymous-)|\((anonymous|lambda|unnamed) |(?<!\w)__unnamed(_[0-9a-f]+)?(?!\w)|^$|::$"
)
# An anonymous namespace, a numbered scope in a function, a lambda, or an address as a template argument.
_PRIVATE_MICROSOFT = re.compile(r"\?A0x|\?(\d|[A-P]+@)\?[?\w]|<lambda|\$[1E]\?")
# In Itanium's mangling, the pieces in which digits are not the length of an identifier: substitutions, template
# parameters, array bounds and literals.
_ITANIUM_PIECE = re.compile(r"[ST][0-9A-Z]*_|A\d*_|Dv\d+_|L[a-z]n?[0-9a-f]+E|U[tl]|(?P<length>\d{1,6})|.", re.DOTALL)


@lru_cache(maxsize=4096)
def is_private(tag: Tag) -> bool:
    """Whether another object may have a different type of this name: it is local, unnamed, or built from such types.

    clang names a local class that is a template argument as if it were global, so only the unique name can tell.
    """
    if tag.properties & SCOPED or _PRIVATE_NAME.search(tag.name):
        return True
    if tag.unique_name.startswith("_ZTS"):
        return _is_private_itanium(tag.unique_name, set(re.findall(r"\w{2,}", tag.name)))
    return bool(_PRIVATE_MICROSOFT.search(tag.unique_name))


def _is_private_itanium(name: str, spelled: set[str]) -> bool:
    at = len("_ZTS")
    while piece := _ITANIUM_PIECE.match(name, at):
        at = piece.end()
        if piece["length"]:
            identifier = name[at : at + int(piece["length"])]
            if identifier.startswith(("_GLOBAL__N", "$_")):
                return True
            # A number before E is an enum's value, unless the plain name has such an identifier.
            if not identifier.startswith("E") or identifier in spelled:
                at += len(identifier)
        elif piece[0] in ("Z", "Ut", "Ul"):  # Z starts the function around a local type, or an address.
            return True
    return False


def enclosing_name(name: str) -> str:
    """The named class in which an unnamed type is nested, or nothing."""
    return re.sub(r"(?:(?:^|::)<unnamed-[^<>:]*>)+$", "", name)


def matcher(patterns: str | Iterable[str]) -> Callable[[str], object]:
    """`*` and `?` are wildcards. Brackets are plain, since names hold them."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    return re.compile("|".join(fnmatch.translate(p.replace("[", "[[]")) for p in patterns) or "(?!)").match
