"""The compressed container, and ranged reads of both containers."""

import random
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from typemerge._base.errors import Malformed
from typemerge._base.outputs import Outputs
from typemerge.pdb.container import msfz_output
from typemerge.pdb.container.msf_output import MsfOutput
from typemerge.pdb.container.msfz import MsfzReader
from typemerge.pdb.reader import read_container

from support.msfz import CHUNK, DEFLATE, STORED, ZSTD, compress, msfz, read_msfz
from support.pdbs import Pdb, msf

STREAMS = [b"", b"info" * 9, None, *(random.Random(size).randbytes(size) for size in (3, 70, 2500, 1000, 512))]
PLAIN = [stream or b"" for stream in STREAMS]


def with_pages_swapped():
    """Two pages from the middle of stream 5 change places, in the file and in the directory."""
    data = bytearray(msf(PLAIN, 512))
    first, second = Pdb(bytes(data)).pages[5][1:3]
    data[first * 512 : (second + 1) * 512] = data[second * 512 :][:512] + data[first * 512 :][:512]
    return bytes(data).replace(struct.pack("<II", first, second), struct.pack("<II", second, first))


FILES = [with_pages_swapped(), *(msfz(STREAMS, 300, method, method) for method in (STORED, ZSTD, DEFLATE))]


@given(st.sampled_from(FILES), st.integers(0, len(STREAMS)), st.integers(0, 2600), st.none() | st.integers(0, 2600))
def test_any_range_of_any_stream_is_read(data, number, offset, size):
    reader, whole = read_container(data), [*PLAIN, b""][number]
    assert reader.sizes == list(map(len, PLAIN))
    assert reader.stream(number) == whole
    assert reader.stream(number, offset, size) == whole[offset:][:size]


def written(output, order):
    for number in order:
        stream = STREAMS[number]
        output.put(number, stream and [stream[:50], stream[50:]])
    output.close()


def test_the_writer_keeps_every_stream_whatever_the_threads(monkeypatch):
    monkeypatch.setattr(msfz_output, "CHUNK_SIZE", 256)
    with Outputs() as outputs:
        for jobs in (1, 5):
            written(msfz_output.MsfzOutput(outputs, f"{jobs}.pdb", jobs), reversed(range(len(STREAMS))))
        written(MsfOutput(outputs, "paged first.pdb", compress=True), range(len(STREAMS)))
        written(MsfOutput(outputs, "paged.pdb"), range(len(STREAMS)))
        outputs.commit()
    data = Path("1.pdb").read_bytes()
    assert data == Path("5.pdb").read_bytes()
    assert read_msfz(data) == read_msfz(Path("paged first.pdb").read_bytes()) == STREAMS
    assert len(data) == 16384 and STREAMS[1] in data and STREAMS[3] in data
    assert read_container(data).nil == read_container(Path("paged.pdb").read_bytes()).nil == {2}
    assert len(list(Path().iterdir())) == 4


SOUND = msfz(STREAMS)
DIRECTORY, TABLE = struct.unpack_from("<QQ", SOUND, 40)
CHUNKED_FRAGMENT = DIRECTORY + 4 + 12  # Stream 1's second.


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [
        (20, 0, "header is damaged"),
        (32, 1, "version 1 is unknown"),
        (40, 1 << 20, "cut short: the stream directory"),
        (48, 1 << 20, "cut short: the chunk table"),
        (56, 0, "not a possible number of streams"),
        (56, 99, "ends within stream 8"),
        (68, 1 << 30, "the stream directory claims 1,073,741,824 bytes"),
        (72, 1 << 30, "do not make a table"),
        (TABLE, 0, "two owners"),
        (TABLE + 8, 7, "unknown compression 7"),
        (TABLE + 12, 1 << 20, "cut short: chunk 0"),
        (TABLE + 16, 0xFFFFFFFF, "chunk 0 claims 4,294,967,295 bytes, and the limit is"),
        (TABLE + 16, 200 << 20, "cannot hold"),
        (TABLE + 16, 0, "cannot hold"),
        (CHUNKED_FRAGMENT, 1 << 30, "stream 1 ends after the last chunk"),
        (CHUNKED_FRAGMENT, 99, "decompressed chunks has two owners"),
        (CHUNKED_FRAGMENT + 8, 0xFFFFFFFF, "stream 1 ends after the last chunk"),
        (CHUNKED_FRAGMENT + 8, 1, "stream 1 ends after the file"),
    ],
)
def test_a_false_claim_is_refused_on_opening(offset, value, cause):
    with pytest.raises(Malformed, match=cause):
        read_container(SOUND[:offset] + struct.pack("<I", value) + SOUND[offset + 4 :])


@pytest.mark.parametrize("method", [ZSTD, DEFLATE])
@pytest.mark.parametrize("content", [None, b"short", bytes(1 << 20)], ids=["noise", "short", "long"])
def test_a_chunk_must_hold_what_it_claims(method, content):
    data = msfz([b"plain" + bytes(100)], method=method)
    stored = b"\xff" * 20 if content is None else compress(content, method)
    reader = read_container(data[: -CHUNK.size] + CHUNK.pack(len(data), method, len(stored), 100) + stored)
    assert reader.stream(0, 0, 5) == b"plain"
    with pytest.raises(Malformed, match="the compressed data"):
        reader.stream(0)


def test_hopping_between_chunks_does_not_expand_them_without_end(monkeypatch):
    reader, expand, calls = read_container(msfz([bytes(1005)], 100)), MsfzReader._expand, []
    monkeypatch.setattr(MsfzReader, "_expand", lambda self, chunk: calls.append(chunk) or expand(self, chunk))
    for step in range(1000):
        assert reader.stream(0, 5 + step % 10 * 100, 1) == b"\0"
    assert len(calls) <= 40
