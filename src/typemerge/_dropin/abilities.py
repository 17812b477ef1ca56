"""What an lld can do. It is asked once, and its answer is kept in the user's cache folder until its file changes."""

import os
import re
import zlib
from contextlib import suppress
from typing import NamedTuple

from typemerge._base.errors import InputError, TypemergeError
from typemerge._base.outputs import write_file
from typemerge._dropin.running import Runner

_FORMAT = 1
_OLDEST = 14
# lld warns of each flag that it lacks, and ends at --version before it acts on any.
_QUESTION = ("-lldsavetemps:prelink", "--version")


class Abilities(NamedTuple):
    version: int
    saves_lto_objects: bool  # /lldsavetemps:prelink

    @property
    def combines_debug_options(self) -> bool:
        """Before lld 18, only the last /debug counted, it took one word, and there was no `nosymtab`."""
        return self.version >= 18


def abilities_of(runner: Runner) -> Abilities:
    path, heading = _entry(runner.linker.path)
    with suppress(OSError), open(path, "rb") as file:
        if (kept := file.read()).startswith(heading) and (known := _parse(kept[len(heading) :])):
            return known
    run = runner.ask([*runner.flavor, *_QUESTION])
    answer = run.err + run.out
    if not (known := _parse(answer)):
        raise InputError(f"{runner.linker.path}: its --version names no lld {_OLDEST} or later")
    with suppress(OSError, TypemergeError):  # Then it is asked again the next time.
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write_file(path, heading + answer)
    return known


def forget_abilities(linker: str) -> None:
    """The linker may be a script, which can start another lld while its own file stays the same."""
    with suppress(OSError):
        os.unlink(_entry(linker)[0])


def _parse(answer: bytes) -> Abilities | None:
    version = re.search(rb"\bLLD (\d{1,4})\.", answer)
    if version is None or int(version[1]) < _OLDEST:
        return None
    return Abilities(int(version[1]), b"lldsavetemps" not in answer)


def _entry(linker: str) -> tuple[str, bytes]:
    """The file for this linker, and the line that it must start with."""
    real, status = os.fsencode(os.path.realpath(linker)), os.stat(linker)
    home = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    heading = b"%d %d %d %d %s\n" % (_FORMAT, status.st_size, status.st_mtime_ns, status.st_ctime_ns, real)
    return os.path.join(home, "typemerge", "linkers", f"{zlib.crc32(real):08x}"), heading
