"""Which objects the linker loaded, and in what order. A map shows neither for certain, so the linker is asked."""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache

from typemerge._base.files import file_identity
from typemerge._base.text import encode
from typemerge._inputs.objects import InputObject
from typemerge._placement.owners import owner_key
from typemerge._placement.report import LoadReport


class LoadOrder:
    """The linker's report, matched with the inputs. With no report, nothing is known."""

    def __init__(self, objects: Sequence[InputObject], report: LoadReport | None) -> None:
        self.positions: dict[InputObject, int] = {}
        self.is_reported = report is not None
        self.keeps_code_in_order = report is not None and not report.reorders_code
        identity = cache(file_identity)
        lazy = set(map(identity, report.lazy)) if report else set()
        # Those that the linker takes only if it needs them.
        self.optional = {obj for obj in objects if obj.library or (lazy and obj.file.identity in lazy)}

        by_key: dict[str, list[InputObject]] = {}
        for obj in objects if report else ():
            by_key.setdefault(owner_key(obj.library, obj.member), []).append(obj)
            if obj.library and obj.file.path != obj.library:  # lld names a thin archive's member as a loose object.
                by_key.setdefault(owner_key(None, obj.member), []).append(obj)
        by_file = cache(lambda key: {obj.file.identity: obj for obj in by_key[key]})
        whole = set(map(identity, report.whole)) if report else set()
        definitions = cache(lambda obj: obj.externals().defined)
        unclear: Counter[str] = Counter()
        for position, (library, name, cause) in enumerate(report.loaded if report else ()):
            if group := by_key.get(key := owner_key(library, name)):
                found = group[0] if len(group) == 1 else None if library else by_file(key).get(identity(name))
                if not found and library:
                    left = [obj for obj in group if obj not in self.positions]
                    found = _loaded_for(cause, {obj: definitions(obj) for obj in left}) if cause else None
                    # A library that is taken whole gives its members in their order.
                    found = found or next((o for o in left if not cause and identity(o.library or "") in whole), None)
                if found:
                    self.positions.setdefault(found, position)
                else:
                    unclear[key] += 1
        # A linker names a member by base names, so `util.lib(a.obj)` may be any of several. These are such groups, each
        # with how many of it were loaded.
        self.unclear = [(by_key[key], count) for key, count in unclear.items()]
        self.counts = Counter({obj: count for group, count in self.unclear for obj in group})

    def is_known(self, group: Sequence[InputObject]) -> bool:
        """Whether the report says of each of these if and when it was loaded."""
        return self.is_reported and all(
            obj in self.positions or (obj in self.optional and not self.counts[obj]) for obj in group
        )


def import_aliases(objects: Iterable[InputObject], dlls: Collection[str]) -> list[InputObject]:
    """For `open == _open` in a .def file, llvm-dlltool writes a member with one weak symbol and no contents.

    It is named after the DLL, as the imports are, so neither a map nor a log tells it from those.
    """
    return [obj for obj in objects if obj.library and not (obj.symbols or obj.types) and obj.member.lower() in dlls]


def _loaded_for(cause: str, members: Mapping[InputObject, set[bytes]]) -> InputObject | None:
    """The first member that defines the symbol which `cause` names.

    lld names a C++ symbol demangled, as `int Box::size(void)`. That is taken for the one symbol in whose mangled name
    most of those words occur.
    """
    words = {word.strip(b'"()') for word in encode(cause).split()}
    if exact := next((obj for obj, names in members.items() if not words.isdisjoint(names)), None):
        return exact
    words = set(re.findall(rb"\w+", encode(cause)))
    scores = {name: sum(len(word) for word in words if word in name) for names in members.values() for name in names}
    top = max(scores.values(), default=0)
    best = {name for name, score in scores.items() if score == top > 0}
    holders = [obj for obj, names in members.items() if names & best]
    return holders[0] if len(best) == 1 or len(holders) == 1 else None


def follow_references(
    objects: Sequence[InputObject], owner_of: Mapping[InputObject, int], referenced: Callable[[InputObject], list[int]]
) -> dict[InputObject, int]:
    """Estimate link.exe's load order, where it has not reported that.

    `referenced` gives the owners of the symbols that an object needs.

    link.exe goes round the libraries, and takes from each the members for the undefined symbols, in the order in which
    it met those. Members that no object asks for, as the entry point's, are put behind all others.
    """
    members = [obj for obj in objects if obj.library]
    unasked: dict[int, list[InputObject]] = {}
    for obj in members:
        unasked.setdefault(owner_of[obj], []).append(obj)
    asked: dict[str | None, deque[InputObject]] = {obj.library: deque() for obj in members}
    positions: dict[InputObject, int] = {}

    def ask_for(owners: Iterable[int]) -> None:
        for member in (member for owner in owners for member in unasked.pop(owner, ())):
            asked[member.library].append(member)

    def load(obj: InputObject) -> None:
        positions[obj] = len(positions)
        ask_for(referenced(obj) if unasked else ())

    for obj in objects:
        if not obj.library:
            load(obj)
    for owners in ([], *([owner] for owner in unasked)):
        ask_for(owners)
        while any(asked.values()):
            for queue in asked.values():
                while queue:
                    load(queue.popleft())
    return positions
