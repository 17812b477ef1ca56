"""An MSF file as one of a job's outputs, with the page size that it turns out to need."""

from collections.abc import Iterable

from typemerge._base.errors import LimitError, UsageError
from typemerge._base.files import Buffer
from typemerge._base.outputs import Outputs
from typemerge._base.shared_file import SharedFile
from typemerge.pdb import limits
from typemerge.pdb.container.msf import NIL_SIZE, USUAL_PAGE_SIZE, WRITABLE_PAGE_SIZES
from typemerge.pdb.container.msf_writer import MsfWriter
from typemerge.pdb.container.reader import PIECE, FileSlices


class MsfOutput:
    """Fill `container`, `close` it, and commit the outputs. With no `page_size`, the smallest that fits is used.

    With `compress`, closing turns the file into MSFZ on `jobs` threads. Until then it has pages, since a link writes
    to many streams at once and reads them back.
    """

    def __init__(
        self, outputs: Outputs, path: str, page_size: int | None = None, compress: bool = False, jobs: int = 1
    ) -> None:
        if page_size not in (None, *WRITABLE_PAGE_SIZES):
            raise UsageError(f"the page size must be one of {', '.join(map(str, WRITABLE_PAGE_SIZES))}")
        self._outputs = outputs
        self._path = path
        self._asked_size = page_size
        self.compressed = compress
        self._jobs = jobs
        self._nil: list[int] = []
        self._file = outputs.stage(path)
        self.container = MsfWriter(SharedFile(self._file, path), page_size or USUAL_PAGE_SIZE)

    @property
    def size(self) -> int:
        """Of the closed file."""
        return len(self._written)

    def written(self) -> FileSlices:
        """The closed file, until it is committed."""
        return self._written

    def put(self, number: int, pieces: Iterable[Buffer] | None) -> None:
        """Write a whole stream, for a caller that numbers them itself. With None, the stream is nil."""
        while len(self.container.streams) <= number:
            self.container.add_stream(f"number {len(self.container.streams)}")
        if pieces is None:
            self._nil.append(number)
        for piece in pieces or ():
            self.container.streams[number].append(piece)

    def close(self) -> None:
        self._written = self._close_compressed() if self.compressed else self._close_paged()

    def _close_compressed(self) -> FileSlices:
        from typemerge.pdb.container.msfz_output import MsfzOutput

        output = MsfzOutput(self._outputs, self._path, self._jobs)
        for stream in self.container.streams:
            pieces = (stream.read(at, min(PIECE, stream.size - at)) for at in range(0, stream.size, PIECE))
            output.put(stream.number, None if stream.number in self._nil else pieces)
        output.close()
        self._outputs.discard(self._file)
        return output.written()

    def _close_paged(self) -> FileSlices:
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
        for number in self._nil:
            self.container.streams[number].size = NIL_SIZE
        self.container.finish()
        return FileSlices(self._file, self._path)
