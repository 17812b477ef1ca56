"""Checks the container: its header and directory, and the pages and free page map of MSF or the chunks of MSFZ."""

from collections.abc import Iterator, Sequence

from typemerge._base.errors import Malformed
from typemerge._base.files import Buffer
from typemerge._tools.verify.findings import Place
from typemerge.pdb import limits
from typemerge.pdb.container.msf import MAGIC, MsfReader, is_reserved, pages_for
from typemerge.pdb.container.reader import BadDirectory, ContainerReader
from typemerge.pdb.reader import read_container

_OLD_DIRECTORY = 0
_ACTIVE_MAP_FIELD = len(MAGIC) + 4
_PAGE_COUNT_FIELD = len(MAGIC) + 8
_DIRECTORY_SIZE_FIELD = len(MAGIC) + 12
_USED, _FREE = b"01"


def open_container(data: Buffer, file: Place) -> ContainerReader | None:
    """None unless every stream can be read."""
    try:
        msf = read_container(data)
        msf.check()
    except Malformed as fault:
        file.error("msf-directory" if isinstance(fault, BadDirectory) else "msf-header", fault.offset, fault.cause)
        return None
    for owner, pages in _owners(msf) if isinstance(msf, MsfReader) else ():
        if pages and max(pages) >= msf.page_count:
            cause = f"{owner} has page {max(pages):,}, and there are {msf.page_count:,}"
            file.error("msf-header", _PAGE_COUNT_FIELD, cause)
            return None
    return msf


def check_container(msf: ContainerReader, file: Place) -> None:
    if not isinstance(msf, MsfReader):  # An MSFZ file that breaks a rule cannot be opened.
        return
    if msf.page_count > limits.PAGES:
        file.error("msf-header", _PAGE_COUNT_FIELD, f"{msf.page_count:,} pages pass the limit of {limits.PAGES:,}")
    needed = 4 * (1 + len(msf.sizes) + sum(pages_for(size, msf.page_size) for size in msf.sizes))
    if msf.directory_size != needed:
        cause = f"the directory has {msf.directory_size:,} bytes, and its streams take {needed:,}"
        file.error("msf-directory", _DIRECTORY_SIZE_FIELD, cause)
    if len(msf.sizes) > limits.STREAMS:
        cause = f"{len(msf.sizes):,} streams pass the limit of {limits.STREAMS:,}"
        file.error("msf-directory", msf.directory_pages[0] * msf.page_size, cause)
    owners = _check_owners(msf, file)
    if msf.active_map in (1, 2):
        _check_free_pages(msf, owners, file)
    else:
        file.error("msf-header", _ACTIVE_MAP_FIELD, f"the active free page map is {msf.active_map}, not 1 or 2")


def _owners(msf: MsfReader) -> Iterator[tuple[str, Sequence[int]]]:
    yield "the directory's page list", msf.list_pages
    yield "the directory", msf.directory_pages
    for stream in range(len(msf.sizes)):
        yield f"stream {stream}", msf.pages(stream)


def _check_owners(msf: MsfReader, file: Place) -> list[str]:
    """Return the owner of each page; "" for none."""
    owners = ["the superblock"] + [""] * (msf.page_count - 1)
    for first in (1, 2):
        owners[first :: msf.page_size] = ["a free page map"] * len(range(first, msf.page_count, msf.page_size))
    for owner, pages in _owners(msf):
        for page in pages:
            if owners[page]:
                report = file.departure if page > 2 and is_reserved(page, msf.page_size) else file.error
                report("page-owners", page * msf.page_size, f"{owner} has page {page:,}, which {owners[page]} has")
            owners[page] = owner
    return owners


def _check_free_pages(msf: MsfReader, owners: Sequence[str], file: Place) -> None:
    size = msf.page_size
    starts = [(interval * size + msf.active_map) * size for interval in range(pages_for(msf.page_count, 8 * size))]
    bitmap = b"".join(msf.data[start : start + size] for start in starts)
    states = f"{int.from_bytes(bitmap, 'little'):0{msf.page_count}b}"[::-1].encode()
    # Microsoft's library frees the previous directory in the very commit that lists it as stream 0.
    either = set(msf.pages(_OLD_DIRECTORY) if msf.sizes else ())
    for page, (owner, state) in enumerate(zip(owners, states, strict=False)):
        if state != (_USED if owner else _FREE) and page not in either:
            interval, bit = divmod(page, 8 * size)
            cause = f"is marked free, and {owner} has it" if owner else "is marked used, and nothing has it"
            file.error("free-pages", starts[interval] + bit // 8, f"page {page:,} {cause}")
