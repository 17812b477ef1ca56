"""Builds and reads MSFZ files, from the specification and with nothing of the product's."""

import struct
import zlib

import zstandard

MAGIC = b"Microsoft MSFZ Container\r\n\x1aALD\0\0"
HEADER, CHUNK = struct.Struct("<32s3Q6I"), struct.Struct("<QIII")
STORED, ZSTD, DEFLATE = range(3)


def compress(data, method):
    return [bytes, zstandard.compress, lambda data: zlib.compress(data, wbits=-15)][method](data)


def msfz(streams, chunk_size=1000, method=ZSTD, directory_method=STORED):
    """With what our writer never does: fragments that span chunks, and chunks stored last first. None is nil.

    The first 5 bytes of each stream are left uncompressed. The file ends with the directory and then the chunk table.
    """
    body, joined, directory = bytearray(HEADER.size), bytearray(), b""
    for stream in streams:
        if stream:
            directory += struct.pack("<IQ", len(stream[:5]), len(body))
            body += stream[:5]
        if stream and stream[5:]:
            chunk, offset = divmod(len(joined), chunk_size)
            directory += struct.pack("<III", len(stream) - 5, offset, 1 << 31 | chunk)
            joined += stream[5:]
        directory += b"\xff" * 4 if stream is None else bytes(4)
    table = []
    for at in reversed(range(0, len(joined), chunk_size)):
        stored = compress(joined[at : at + chunk_size], method)
        table.insert(0, CHUNK.pack(len(body), method, len(stored), len(joined[at : at + chunk_size])))
        body += stored
    stored = compress(directory, directory_method)
    sizes = (directory_method, len(stored), len(directory), len(table), len(table) * CHUNK.size)
    body[: HEADER.size] = HEADER.pack(MAGIC, 0, len(body), len(body) + len(stored), len(streams), *sizes)
    return bytes(body) + stored + b"".join(table)


def read_msfz(data):
    """The streams of a file with zstd chunks and a plain directory. A fragment must lie within one chunk."""
    magic, version, at, table, count, directory_method, _, _, _, table_size = HEADER.unpack_from(data)
    assert (magic, version, directory_method) == (MAGIC, 0, STORED)
    entries = CHUNK.iter_unpack(data[table : table + table_size])
    chunks = [zstandard.decompress(data[offset : offset + size]) for offset, _, size, _ in entries]
    streams = []
    for _ in range(count):
        stream = b""
        while (size := struct.unpack_from("<I", data, at)[0]) not in (0, 0xFFFFFFFF):
            offset, chunk = struct.unpack_from("<II", data, at + 4)
            stream += (chunks[chunk & 0x7FFFFFFF] if chunk >> 31 else data)[offset : offset + size]
            at += 12
        streams.append(None if size else stream)
        at += 4
    return streams
