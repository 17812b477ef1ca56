"""What the passes of a link share."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from typemerge._base.session import Session
from typemerge._inputs.objects import InputObject, Scan, scan_inputs
from typemerge._inputs.servers import ServerFinder
from typemerge._link.linker_protocol import Linker
from typemerge._link.modules.module import Module
from typemerge._link.modules.writer import BuiltModule, ModuleWriter, TableEntries
from typemerge._link.options import LinkOptions
from typemerge._merge.digest_sources import DigestSources
from typemerge._merge.types import TypeMerge
from typemerge._placement.computed.kept import KeptSections
from typemerge.codeview.index_map import IndexMap
from typemerge.ghash.merger import MemoryStream
from typemerge.pdb.container.msf_output import MsfOutput
from typemerge.pdb.tpi import TpiWriter
from typemerge.pdb.writer import PdbWriter


class Incremental(NamedTuple):
    """What an incremental link did with the modules of its objects."""

    reused: int
    rebuilt: int
    reason: str | None  # Why it linked in full, if it did.


class Context:
    """The state of one link. Each group of fields is filled by the pass that its comment names."""

    def __init__(self, session: Session, options: LinkOptions, linker: Linker, digests: DigestSources) -> None:
        session.will_write(options.output, options.stripped, options.depfile, options.json)
        session.outputs.can_be_remade = True
        self.session = session
        self.options = options
        self.linker = linker
        self.digests = digests
        self.file = MsfOutput(session.outputs, options.output, options.page_size, options.compress, session.jobs)
        self.pdb = PdbWriter(self.file.container)

        # scan_inputs. `scan_files` takes paths, and whether a member that cannot be used is an error at once.
        self.scan_files: Callable[[list[str], bool], Scan] = partial(scan_inputs, keep_small=True)
        self.scan = Scan()
        self.servers = ServerFinder(options.output, options.search_paths)

        # work_ahead. `recall` gives what the last link's placer saved of an object that has not changed since.
        self.recall: Callable[[InputObject], bytes | None] = lambda obj: None
        self.kept_ahead: KeptSections | None = None
        self.built_ahead: dict[InputObject, BuiltModule] = {}

        # choose_modules
        self.modules: list[Module] = []

        # merge_types. With an image, the ids wait in memory for `write_ids`.
        self.ids: MemoryStream | TpiWriter = MemoryStream() if options.image else self.pdb.ipi
        self.types = TypeMerge(session, (self.pdb.tpi, self.ids), self.pdb.names, digests, options.exact)
        self.index_maps: dict[InputObject, IndexMap | None] = {}  # Each is dropped when its module is built.
        self.on_index_map: Callable[[InputObject, IndexMap], None] = lambda obj, index_map: None  # On any thread.
        self.server_count = 0

        # build_modules
        self.entries = TableEntries()
        self.module_writer = ModuleWriter(self.pdb, self.entries, options)

        # write_outputs
        self.guid = b""

        # stage_relink and save_state
        self.incremental: Incremental | None = None
        self.after_commit: Callable[[], None] | None = None  # If it fails, the old outputs are put back.

    @property
    def objects(self) -> list[InputObject]:
        """Those that have become modules."""
        return [module.obj for module in self.modules if module.obj]
