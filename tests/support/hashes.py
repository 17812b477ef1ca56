"""Global type hashes as they are defined, computed with other people's hash functions."""

import hashlib
import os
from pathlib import Path

import blake3

from support import records as r
from support.objects import debug_h, types_object

# By the algorithm's number in .debug$H.
FUNCTIONS = [
    lambda data: hashlib.sha1(data).digest(),
    lambda data: hashlib.sha1(data).digest()[-8:],
    lambda data: blake3.blake3(data).digest(8),
]


def naive_digests(graph, algorithm=2, as_clang=False):
    """For a graph of `support.graphs`. clang hashes its odd vtable shapes as if they were MSVC's."""
    digests = []
    for (build, _, _), indices in graph:
        marks = [0xABCDEF00 + place if index >= r.FIRST else index for place, index in enumerate(indices)]
        data = build(*marks)
        for mark, index in zip(marks, indices, strict=True):
            if index >= r.FIRST:
                data = data.replace(r.words(mark), digests[index - r.FIRST])
        digests.append(FUNCTIONS[algorithm](r.vtshape(3, 0x50) if as_clang and data == r.vtshape(3, 0) else data))
    return digests


def hashed_object(records, digests, *header):
    return types_object(records, more=[debug_h(digests, *header)])


def pointers(*targets):
    """A graph of one pointer to each target."""
    return [((r.pointer, "type", ["type"]), [target]) for target in targets]


def sources(pdb):
    return [merged.hashes for merged in pdb.result.inputs]


def snapshot(folder="."):
    """What would show that any file in the folder was written or replaced."""
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {str(path): (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_ino) for path in files}


def rewrite_keeping_time(name, data):
    before = os.stat(name)
    assert len(data) == before.st_size
    Path(name).write_bytes(data)
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
