"""The container: what is written reads back, wherever streams and the file happen to end."""

import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import typemerge
from typemerge._base.outputs import StagedFile
from typemerge._base.shared_file import SharedFile
from typemerge.pdb import limits
from typemerge.pdb.container.msf import MsfReader
from typemerge.pdb.container.msf_writer import MsfWriter

from support import records as r
from support.pdbs import Pdb, msf
from support.running import link, put, put_objects

PAGE = 512
near_page_ends = st.builds(
    lambda pages, more: max(pages * PAGE + more, 0), st.sampled_from([0, 1, 2, 3, 250, 509, 510]), st.integers(-2, 2)
)


def write(pieces, page_size):
    """Reserve each (stream, size) in order, and fill them in the reverse order."""
    file = StagedFile("x.pdb")
    writer = MsfWriter(SharedFile(file, "x.pdb"), page_size)
    streams = [writer.add_stream(str(number)) for number in range(3)]
    contents, writes = [b""] * 3, []
    for seed, (number, size) in enumerate(pieces):
        data = random.Random(seed).randbytes(size)
        contents[number] += data
        writes.append((streams[number], streams[number].reserve(size), data))
    for stream, offset, data in reversed(writes):
        stream.write(offset, data)
    assert writer.fits(page_size)
    writer.finish()
    file.close()
    data = Path("x.pdb").read_bytes()
    Path("x.pdb").unlink()
    return data, contents


def check(data, contents):
    pdb, reader = Pdb(data), MsfReader(data)
    assert [pdb.stream(n) for n in range(3)] == [bytes(reader.stream(n)) for n in range(3)] == contents
    owned = sorted([*sum(pdb.pages, []), *pdb.directory_pages, *pdb.list_pages])  # noqa: RUF017
    assert owned == [page for page in range(1, pdb.page_count) if page % pdb.page_size not in (1, 2)]


@given(st.lists(st.tuples(st.integers(0, 2), near_page_ends), max_size=8))
def test_streams_read_back(pieces):
    check(*write(pieces, PAGE))


@pytest.mark.parametrize("pages", range(4086, 4098))
def test_no_stream_owns_a_free_page_map_page(pages):
    check(*write([(0, pages * 4096), (1, 1)], 4096))


@pytest.mark.parametrize("page_size", [512, 1024, 65536])
def test_reads_any_page_size(page_size):
    streams = [b"", random.Random(1).randbytes(70_000)]
    assert MsfReader(msf(streams, page_size)).stream(1) == streams[1]


def test_reads_a_directory_that_several_pages_list():
    streams = [bytes([number % 251]) for number in range(9000)]
    reader = MsfReader(msf(streams, 512))
    assert len(reader.list_pages) > 1
    assert [reader.stream(number) for number in range(9000)] == streams


def large_object():
    return put_objects([r.string_id(f"{number:01000}") for number in range(200)])


def test_too_many_pages_choose_the_next_size_and_say_so(monkeypatch):
    usual = link(large_object())
    monkeypatch.setattr(limits, "PAGES", usual.page_count)
    assert link(large_object()).data == usual.data
    monkeypatch.setattr(limits, "PAGES", usual.page_count - 1)
    larger = link(large_object())
    assert (usual.page_size, larger.page_size, larger.result.page_size) == (4096, 8192, 8192)
    assert (larger.records, larger.guid) == (usual.records, usual.guid)
    assert "pages of 8,192 bytes" in larger.result.warnings[0]
    assert sorted(path.name for path in Path().iterdir()) == ["0.obj", "out.pdb"]


def test_a_page_size_that_was_asked_for_is_kept_or_refused(monkeypatch):
    assert link(large_object(), page_size=16384).page_size == 16384
    monkeypatch.setattr(limits, "PAGES", 50)
    put("out.pdb", "old")
    with pytest.raises(typemerge.LimitError, match="use --page-size 8192"):
        link(large_object(), page_size=4096)
    assert Path("out.pdb").read_text() == "old"
    with pytest.raises(typemerge.UsageError, match="must be one of"):
        link(large_object(), page_size=5000)
