"""Takes the objects in load order, and collects the sections that each keeps. That needs no image."""

from array import array
from collections.abc import Generator, Sequence

from typemerge._base.errors import faults_in
from typemerge._inputs.objects import InputObject
from typemerge._placement.computed._arrangement import Arrangement
from typemerge._placement.computed._selection import Comdats, Flavor, Selection
from typemerge._placement.computed._summaries import groups_of, summarize
from typemerge._placement.computed.linker_made import MINGW_LISTS
from typemerge._placement.report import LayoutRules

STEPS = ("read", "compete", "summarize", "add")  # Of a task that calls `summarize`, yields, and calls `add`.


class KeptSections:
    """Loose objects are loaded first, so theirs can be collected while the linker is still at work."""

    def __init__(self, rules: LayoutRules, removed: Sequence[bytes] = ()) -> None:
        self.arrangement = Arrangement()
        self.positions: dict[InputObject, int] = {}
        self.summaries: list[bytes] = []
        self.groups: dict[tuple[bytes, int], int] = {}  # The number of each, by its name and flags.
        flavor = Flavor.LINK_EXE if rules.lld_version is None else Flavor.LLD_MINGW if rules.is_mingw else Flavor.LLD
        self._rules = flavor, rules.removes_code
        self._comdats = Comdats(removed)
        for name in MINGW_LISTS if rules.is_mingw else ():
            self.arrangement.override(name)
            self.arrangement.override(b"_" + name)

    def summarize(self, obj: InputObject, earlier: bytes | None) -> Generator[None, None, bytes]:
        """An `earlier` summary of the object serves again if it wins the same COMDATs. Then it is not opened."""
        with faults_in(obj.name):
            selection = None if earlier else Selection(obj.open(), *self._rules)
            yield
            is_same = earlier and self._comdats.accepts(earlier, *self._rules)
            if not is_same:
                selection = selection or Selection(obj.open(), *self._rules)
                selection.compete(self._comdats)
            yield
            return summarize(selection) if selection else earlier or b""

    def add(self, obj: InputObject, summary: bytes) -> None:
        self.positions[obj] = len(self.summaries)
        self.summaries.append(summary)
        numbers = [self.groups.setdefault(group, len(self.groups)) for group in groups_of(summary)]
        self.arrangement.add(summary, array("I", numbers))

    def summary_of(self, obj: InputObject) -> bytes | None:
        return self.summaries[self.positions[obj]] if obj in self.positions else None
