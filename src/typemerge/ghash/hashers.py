"""The hash functions: those in the kernel, those registered as entry points, and callables passed by a program."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from typemerge._base.errors import UsageError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

# Returns bytes, an integer of up to 64 bits, or an object with a `digest()` as those of hashlib have.
HashFunction: TypeAlias = Callable[[bytes], object]

AUTO = "auto"
KEY_WIDTH = 8
MOST_WIDTH = 32


class Hasher(NamedTuple):
    name: str
    width: int  # The bytes in a digest.
    function: str | Callable[[bytes], bytes]  # The name of a function in the kernel, or a callable.
    registered: bool = True  # Only a registered name means the same function in another process.


XXH64 = Hasher("xxh64", 8, "xxh64")
XXH3 = Hasher("xxh3", 8, "xxh3")
SHA1 = Hasher("sha1", 8, "sha1")
SHA1_20 = Hasher("sha1-20", 20, "sha1")
BLAKE3 = Hasher("blake3", 8, "blake3")
# What `_scanning` computes. It cannot hash plain bytes and is never stored beside an input, so it cannot be asked for.
WHILE_SCANNING = Hasher(AUTO, 8, AUTO)
_BUILT_IN = {hasher.name: hasher for hasher in (XXH64, XXH3, SHA1, SHA1_20, BLAKE3)}


def hasher_names() -> list[str]:
    return [*_BUILT_IN, *sorted(_entry_points().names - _BUILT_IN.keys())]


def find_hasher(choice: str | HashFunction) -> Hasher:
    """The hasher that computes digests for this choice."""
    if not isinstance(choice, str):
        return _adapt(getattr(choice, "__name__", "custom"), choice, registered=False)
    return XXH64 if choice == AUTO else _BUILT_IN.get(choice) or _load(choice)


@cache
def _entry_points() -> EntryPoints:
    from importlib.metadata import entry_points  # Costs as much as the rest of start-up.

    return entry_points(group="typemerge.hashers")


@cache
def _load(name: str) -> Hasher:
    if name not in _entry_points().names:
        raise UsageError(f"no hasher is called '{name}'; choose from {', '.join([AUTO, *hasher_names()])}")
    try:
        function = _entry_points()[name].load()
    except Exception as error:
        raise UsageError(f"the hasher '{name}' cannot be loaded: {error}") from error
    return _adapt(name, function, registered=True)


def _adapt(name: str, function: HashFunction, registered: bool) -> Hasher:
    width = 0

    def digest(data: bytes) -> bytes:
        try:
            value = function(data)
            result = (value if type(value) is bytes else _as_bytes(value))[:MOST_WIDTH]
        except Exception as error:
            raise UsageError(f"the hasher '{name}' failed: {type(error).__name__}: {error}") from error
        if not result or (width and len(result) != width):
            raise UsageError(f"the hasher '{name}' must return digests of one length, from 1 byte up")
        return result

    width = len(digest(b""))
    return Hasher(name, width, digest, registered)


def _as_bytes(value: object) -> bytes:
    if isinstance(value, int):
        return (value % (1 << 8 * KEY_WIDTH)).to_bytes(KEY_WIDTH, "little")
    if hasattr(value, "digest"):
        value = value.digest()
    if not isinstance(value, bytes | bytearray | memoryview):
        raise TypeError(f"it returned {type(value).__name__}, not bytes")
    return bytes(value)
