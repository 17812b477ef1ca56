"""From input arguments to the paths of files, whichever system's habits they were written in."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from typemerge._base.errors import InputError, UsageError
from typemerge._base.files import StrPath, exists, path_list
from typemerge._response import ENCODING_CURE, expand_response_files, sources_of
from typemerge.ghash.sidecar import SUFFIX


class InputPaths(NamedTuple):
    paths: list[str]
    response_files: list[str]


def expand_inputs(inputs: StrPath | Iterable[StrPath]) -> InputPaths:
    """Expand response files, and wildcards, which cmd.exe leaves to the program."""
    arguments = expand_response_files(path_list(inputs))
    paths: list[str] = []
    for argument in arguments:
        paths += (str(argument),) if exists(argument) else _interpret(argument)
    if not paths:
        raise UsageError("no input files")
    return InputPaths(without_sidecars(paths), sources_of(*arguments))


def without_sidecars(paths: list[str]) -> list[str]:
    """A wildcard, ours or the shell's, also matches the sidecars of the files that it is meant for."""
    sidecars = {path + SUFFIX for path in paths}
    return [path for path in paths if path not in sidecars]


def _interpret(argument: str) -> list[str]:
    for spelling in dict.fromkeys((str(argument), argument.replace("\\", "/"))):
        if os.path.exists(spelling):
            return [spelling]
        if matches := match_wildcards(spelling):
            return matches
    cause = "no file matches" if _has_wildcards(argument) else "no such file"
    if sources := sources_of(argument):
        has_raw_bytes = re.search("[\udc80-\udcff]", argument)
        cause += f" (named in {sources[-1]}{f': not text in UTF-8; {ENCODING_CURE}' if has_raw_bytes else ''})"
    raise InputError(f"{argument or repr('')}: {cause}")


def _has_wildcards(path: str) -> bool:
    return "*" in path or "?" in path


def match_wildcards(pattern: str) -> list[str]:
    """As on Windows, brackets are plain and letter case does not matter to a part that has wildcards."""
    if not _has_wildcards(pattern) or "\0" in pattern or len(pattern) > 4096:
        return []
    import glob

    def translate(part: str) -> str:
        part = part.replace("[", "[[]")
        return re.sub("[a-zA-Z]", lambda m: f"[{m[0]}{m[0].swapcase()}]", part) if _has_wildcards(part) else part

    drive, rest = os.path.splitdrive(pattern)
    try:
        matches = glob.glob(drive + "".join(map(translate, re.split(r"([/\\])", rest))), recursive=True)
    except RecursionError:
        return []
    return sorted(set(filter(os.path.isfile, matches)))
