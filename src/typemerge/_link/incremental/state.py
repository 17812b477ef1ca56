"""What an incremental link remembers. Each class is a row of the state file's index."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from typemerge._link.incremental.state_file import Piece
from typemerge.ghash.merger import Families

_Value = TypeVar("_Value")


class FileVersion(NamedTuple):
    """Tells whether a file is still the same."""

    status: list[int]  # Its size, its times and its number.
    hash: int | None  # Of its content, if it was so new that another edit might not change its times.


class SavedFile(NamedTuple):
    version: FileVersion
    objects: list[Any] | None  # What the first pass found in it, if that need not be repeated.


class SavedModule(NamedTuple):
    """An object whose module can be used again."""

    hash: int | None  # Of a library's member.
    needs: str | None  # The type server's path, or the key of the /Yc object.
    stream: int  # In the PDB.
    symbol_bytes: int
    line_bytes: int
    used_types: Piece
    addresses: Piece  # What the placer saved, and the module's externals.
    parts: Piece  # See `modules.py`.

    @property
    def pieces(self) -> tuple[Piece, Piece, Piece]:
        return self.used_types, self.addresses, self.parts


class SavedServer(NamedTuple):
    version: FileVersion
    records: Piece  # Its merged records, as runs.
    map_sizes: list[int]  # Of the index maps of its TPI and IPI, in bytes.
    map_hash: int


class State(NamedTuple):
    settings: list[Any]  # All that must be the same for anything to be used again.
    pdb_checksum: str  # Tells the PDB that was written with it from any other.
    files: dict[str, SavedFile]
    modules: dict[str, SavedModule]
    servers: dict[str, SavedServer]
    families: Families
    keys: list[Piece]  # The digest table.
    live: list[Piece]  # A byte for each type, and for each id.
    typedefs: Piece
    blanked: list[Piece]  # See `Relink`.

    def pieces(self) -> list[Piece]:
        modules = (piece for module in self.modules.values() for piece in module.pieces)
        servers = (server.records for server in self.servers.values())
        return [*self.keys, *self.live, self.typedefs, *self.blanked, *modules, *servers]


def read_state(index: Any) -> State:
    """Raises TypeError or ValueError unless each value is of its type."""
    settings, pdb, files, modules, servers, families, keys, (types, items), typedefs, (old_types, old_items) = index
    salts, folding, first_salt = families
    return State(
        list(settings),
        str(pdb),
        _each(files, lambda version, objects: SavedFile(_version(*version), objects)),
        _each(modules, _module),
        _each(servers, _server),
        Families(
            [(str(name), bool(odd), number(salt)) for name, odd, salt in salts],
            {name: bool(folded) for name, folded in dict(folding).items()},
            first_salt and number(first_salt),
        ),
        list(map(_piece, keys)),
        [_piece(types), _piece(items)],
        _piece(typedefs),
        [_piece(old_types), _piece(old_items)],
    )


def number(value: Any) -> int:
    if type(value) is not int or value >> 64:
        raise ValueError(value)
    return value


def _each(rows: Any, read: Callable[..., _Value]) -> dict[str, _Value]:
    return {key: read(*row) for key, row in dict(rows).items()}


def _piece(row: Any) -> Piece:
    return Piece._make(map(number, row))


def _version(status: Any, hash: Any) -> FileVersion:
    return FileVersion(list(status), hash)


def _module(hash: Any, needs: Any, *rest: Any) -> SavedModule:
    stream, symbol_bytes, line_bytes = map(number, rest[:3])
    return SavedModule(hash, needs, stream, symbol_bytes, line_bytes, *map(_piece, rest[3:]))


def _server(version: Any, records: Any, map_sizes: Any, map_hash: Any) -> SavedServer:
    types, items = map(number, map_sizes)
    return SavedServer(_version(*version), _piece(records), [types, items], map_hash)
