"""Hashers that ship as `typemerge.hashers` entry points, the way anyone else's would."""

import hashlib

import xxhash


def xxh3(data: bytes) -> bytes:
    return xxhash.xxh3_64_digest(data)


def blake2b(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()
