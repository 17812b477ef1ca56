"""What a link reports. The drop-in has no use for it, and so is spared the import of `dataclasses`."""

from dataclasses import field

from typemerge._base.results import TimedResult
from typemerge._link.context import Context, Incremental
from typemerge._merge.types import MergedInput
from typemerge.pdb.info import format_guid


class LinkResult(TimedResult):
    """The figures of a finished link."""

    output: str
    output_bytes: int
    page_size: int
    guid: str  # As debuggers show it: 8-4-4-4-12 hexadecimal digits.
    objects: int
    type_servers: int
    tpi_records: int
    tpi_bytes: int
    ipi_records: int
    ipi_bytes: int
    hasher: str  # The one that computed whatever digests were not stored.
    collisions: int  # Counted only when records are compared.
    jobs: int
    incremental: Incremental | None = None
    inputs: tuple[MergedInput, ...] = field(repr=False)

    _IN_JSON = (
        "output", "output_bytes", "page_size", "guid", "objects", "type_servers", "input_records", "input_bytes",
        "tpi_records", "tpi_bytes", "ipi_records", "ipi_bytes", "hasher", "hashes", "collisions", "jobs", "incremental",
        "warnings", "phases",
    )  # fmt: skip

    @property
    def input_records(self) -> int:
        return sum(merged.records for merged in self.inputs)

    @property
    def input_bytes(self) -> int:
        return sum(merged.bytes for merged in self.inputs)

    @property
    def hashes(self) -> dict[str, int]:
        """How many inputs had their hashes stored, in a sidecar or cache, or computed."""
        return {source: sum(m.hashes == source for m in self.inputs) for source in ("stored", "sidecar", "computed")}


def result_of(ctx: Context) -> LinkResult:
    pdb, session = ctx.pdb, ctx.session
    return LinkResult(
        output=ctx.options.output,
        output_bytes=ctx.file.size,
        page_size=ctx.file.container.page_size,
        guid=format_guid(ctx.guid),
        objects=len(ctx.objects),
        type_servers=ctx.server_count,
        tpi_records=pdb.tpi.count,
        tpi_bytes=pdb.tpi.size,
        ipi_records=pdb.ipi.count,
        ipi_bytes=pdb.ipi.size,
        hasher=ctx.digests.computing.name,
        collisions=ctx.types.collisions,
        jobs=session.jobs,
        incremental=ctx.incremental,
        inputs=tuple(ctx.types.inputs),
        **session.outcome(),
        _timeline=session.timeline,
    )
