"""What lld prints under /verbose: a line `lld-link: Reading NAME` for each file and library member that it loads."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache

from typemerge._base.errors import InputError, faults_in
from typemerge._base.files import open_input
from typemerge._base.text import decode
from typemerge._placement.report import LoadedObject
from typemerge.coff._object import ObjectFile
from typemerge.coff.identify import FileKind

_READING = re.compile(rb"(?m)^([^:\n]+): Reading (.*?)\r?$")
_MEMBER = re.compile(r"(.+?\.\w+|[^(]+)\((.+)\)")  # As in `libc.a(puts.o)`. The library has only its base name.


class LldLog:
    def __init__(self, err: bytes, kind_of: Callable[[str], FileKind | None]) -> None:
        said: dict[bytes, list[bytes]] = {b"Reading": [], b"Loaded": [], b"Discarded": []}
        # For MinGW the log can have 100 MB of other lines, so it is searched once, for a pattern with a fixed start.
        for verb, text in re.findall(rb"\n[^:\n]+: (Reading|Loaded|Discarded) ([^\r\n]+)", b"\n" + err):
            said[verb].append(text)
        self._names = list(map(decode, said[b"Reading"]))
        # The members of a thin archive are named as loose objects are, but lld goes on to say why it loaded them.
        self._causes: dict[str, list[str]] = {}
        for member, _, cause in (decode(text).partition(" for ") for text in said[b"Loaded"]):
            self._causes.setdefault(member, []).append("" if cause == "<whole-archive>" else cause)
        self._kinds = {name: kind for name in self._names if (kind := kind_of(name))}
        self.removed = said[b"Discarded"]
        self.files = [path for path in self._kinds if path not in self._causes]  # But for libraries that it took whole.

    def objects(self, lazy: Collection[str]) -> list[str]:
        """In the order of the layout, with bitcode. `lazy` are the real paths of those behind /start-lib.

        lld names a lazy object when it first sees it, and again if it loads it. It does that in the middle of the
        object that needs it, which therefore takes its own place only afterwards.
        """
        order: list[str] = []
        unfinished: list[str] = []  # Each was loaded for the one before it.
        seen = set()
        externals = cache(self._externals)
        for name in self._names:
            is_lazy = bool(lazy) and name in self._kinds and os.path.realpath(name) in lazy
            while unfinished:
                if is_lazy and name in seen:
                    needer, loaded = externals(unfinished[-1]), externals(name)
                    if not (needer and loaded) and len(unfinished) > 1:
                        raise InputError(f"{name}: lld does not say in which order it loads bitcode behind /start-lib")
                    if not (needer and loaded) or needer[1] & loaded[0]:
                        break
                order.append(unfinished.pop())
            if (name in seen or not is_lazy) and self._kinds.get(name) not in (FileKind.ARCHIVE, FileKind.IMAGE):
                unfinished.append(name)
            seen.add(name)
        return [*order, *reversed(unfinished)]

    def describe(self, names: Iterable[str]) -> Iterator[LoadedObject]:
        causes = {name: iter(causes) for name, causes in self._causes.items()}
        for name in names:
            member = None if name in self._kinds else _MEMBER.fullmatch(name)
            cause = next(causes[name], "") if name in causes else ""
            yield LoadedObject(member[1], member[2], cause) if member else LoadedObject("", name)

    def _externals(self, name: str) -> tuple[set[bytes], ...] | None:
        """The symbols that a loose COFF object defines, and those that it needs."""
        with faults_in(name):
            return ObjectFile(open_input(name)[1]).externals() if self._kinds.get(name) is FileKind.OBJECT else None


def without_log(out: bytes, err: bytes) -> tuple[bytes, bytes]:
    """What lld would have printed without /verbose."""
    if name := _READING.search(err):
        # An empty line comes before whatever follows a message of several lines.
        err = re.sub(rb"(?m)^(\r?\n)?%s: (?!(\x1b\[[\d;]*m)*(warning|error): ).*\n" % re.escape(name[1]), b"", err)
    return re.sub(rb"(?m)^(Command line:|Discarded) .*\n", b"", out), err
