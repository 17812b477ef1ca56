"""The maps from an input's own type indices to merged ones. indices.pxd describes the entries."""

from typing import NamedTuple

from typemerge._base.files import Buffer
from typemerge.codeview._kinds import NOT_TRANSLATED

ENTRY_SIZE = 4
DROPPED_ENTRY = (NOT_TRANSLATED << 1).to_bytes(ENTRY_SIZE, "little")


class Space(NamedTuple):
    """One run of indices: first the entries borrowed from a precompiled header's object, then the input's own."""

    borrowed: Buffer
    own: Buffer


class IndexMap(NamedTuple):
    """An object numbers types and ids together, so its two spaces are one. A PDB with an IPI has two."""

    types: Space
    items: Space


NO_TYPES = IndexMap(Space(b"", b""), Space(b"", b""))
