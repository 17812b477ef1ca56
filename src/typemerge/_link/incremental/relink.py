"""What the passes of an incremental link share."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from typemerge._base.errors import InputError, Malformed
from typemerge._base.files import Buffer
from typemerge._inputs.objects import InputObject
from typemerge._inputs.servers import Server
from typemerge._link.incremental._record_runs import TypedefPool
from typemerge._link.incremental.inputs import Inputs
from typemerge._link.incremental.state import FileVersion, SavedModule, State, StateReader, StateWriter, split_parts
from typemerge._link.modules.module import ModuleContent
from typemerge._placement._table import SectionTable
from typemerge.pdb.reader import PdbReader


class Previous(NamedTuple):
    """The last link's outputs, which are open."""

    state: State
    file: StateReader
    pdb: PdbReader

    @contextmanager
    def checking(self) -> Iterator[None]:
        """For a state whose hashes are right and whose content is not, which no link of ours leaves."""
        try:
            yield
        except Malformed as fault:
            raise InputError(f"{self.file.path}: does not fit {self.pdb.path}: {fault.cause}; delete it") from None


class OldModule(NamedTuple):
    content: ModuleContent
    files: Sequence[int]
    used_typedefs: bytes


class Relink:
    """The previous state, the plan that is made from it, and the new state as it grows."""

    def __init__(self, writer: StateWriter, previous: Previous | None, reason: str | None) -> None:
        # load_state
        self.writer = writer
        self.previous = previous  # None if the link is a full one,
        self.reason = reason  # and why it is.
        self.inputs = Inputs(previous.state.files if previous else {}, writer.now)

        # reuse_types
        self.string_offsets: set[int] = set()  # Those of the previous /names.

        # read_ahead
        self.old_modules: dict[InputObject, OldModule] = {}  # Each is dropped when it has been written.

        # plan_reuse
        self.reused: dict[InputObject, SectionTable | None] = {}  # Each table is dropped when it has been applied.
        self._addresses: dict[InputObject, tuple[bytes | None, bytes]] = {}
        self.needs: dict[InputObject, Server | InputObject] = {}
        self.server_versions: dict[Server, FileVersion] = {}

        # merge_types and drop_dead_types
        self.used_types: dict[InputObject, bytes] = {}  # As runs of records; see `_record_runs`.
        self.marked: set[InputObject] = set()  # The objects whose types `mark_ahead` has marked in `live`.
        self.live = bytearray(), bytearray()  # A byte for each type, and for each id.
        self.blanked = b"", b""  # The types and ids that were left out for a type server's old definitions.

        # build_modules
        self.modules: dict[str, SavedModule] = {}
        self.typedefs = TypedefPool()
        self.used_typedefs: list[Buffer] = []  # For each module, as runs of the pool's records.

    def checking(self) -> AbstractContextManager[None]:
        return self.previous.checking() if self.previous else nullcontext()

    def saved(self, obj: InputObject) -> SavedModule | None:
        """What the last link saved of the object, unless the object has changed."""
        saved = self.previous.state.modules.get(self.inputs.keys[obj]) if self.previous else None
        return saved if saved and self.inputs.is_same(obj, saved.hash) else None

    def saved_addresses(self, obj: InputObject) -> tuple[bytes | None, bytes]:
        """What the placer saved of an object that has not changed, and its module's externals."""
        if obj not in self._addresses and self.previous and (saved := self.saved(obj)):
            with self.checking():
                placers, externals = split_parts(self.previous.file.read(saved.addresses), 2)
            self._addresses[obj] = bytes(placers), bytes(externals)
        return self._addresses.get(obj, (None, b""))

    def key_of_need(self, obj: InputObject) -> str | None:
        needed = self.needs.get(obj)
        return self.inputs.keys[needed] if isinstance(needed, InputObject) else needed and needed.name
