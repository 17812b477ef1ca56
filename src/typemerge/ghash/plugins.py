"""A hasher that ships as a `typemerge.hashers` entry point, the way anyone else's would."""

import hashlib


def blake2b(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()
