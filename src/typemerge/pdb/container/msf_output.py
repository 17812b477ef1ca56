"""An MSF file as one of a job's outputs, with the page size that it turns out to need."""

from __future__ import annotations

from typemerge._base.errors import LimitError, UsageError
from typemerge._base.outputs import Outputs
from typemerge._base.shared_file import SharedFile
from typemerge.pdb import limits
from typemerge.pdb.container.msf import USUAL_PAGE_SIZE, WRITABLE_PAGE_SIZES
from typemerge.pdb.container.msf_writer import MsfWriter


class MsfOutput:
    """Fill `container`, `close` it, and commit the outputs. With no `page_size`, the smallest that fits is used."""

    def __init__(self, outputs: Outputs, path: str, page_size: int | None = None) -> None:
        if page_size not in (None, *WRITABLE_PAGE_SIZES):
            raise UsageError(f"the page size must be one of {', '.join(map(str, WRITABLE_PAGE_SIZES))}")
        self._outputs = outputs
        self._path = path
        self._asked_size = page_size
        self._file = outputs.stage(path)
        self.container = MsfWriter(SharedFile(self._file, path), page_size or USUAL_PAGE_SIZE)

    @property
    def size(self) -> int:
        return self.container.page_count * self.container.page_size

    def close(self) -> None:
        """Streams are written before their total is known. The rare file that outgrows its pages is copied here."""
        first = self.container
        needed = next((size for size in WRITABLE_PAGE_SIZES if size >= first.page_size and first.fits(size)), None)
        if needed is None or self._asked_size not in (None, needed):
            advice = f"; use --page-size {needed}, or leave the option out" if needed else ""
            raise LimitError(
                f"the PDB does not fit pages of {self._asked_size or WRITABLE_PAGE_SIZES[-1]:,} bytes: the limit is"
                f" {limits.PAGES:,} pages, and a directory that one page can list{advice}"
            )
        if needed != first.page_size:
            smaller, self._file = self._file, self._outputs.stage(self._path)
            self.container = MsfWriter(SharedFile(self._file, self._path), needed)
            first.copy_to(self.container)
            self._outputs.discard(smaller)
        self.container.finish()
