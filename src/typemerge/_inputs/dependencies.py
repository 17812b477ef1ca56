"""Pairs each /Zi object with its type server, and each /Yu object with the /Yc object that holds its first types."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import TypeAlias

from typemerge._base.files import InputFile
from typemerge._base.text import base_name, counted, some
from typemerge._inputs.servers import NotFound, Server, ServerFinder, is_distinctive, parts_from_last
from typemerge._inputs.units import Unit
from typemerge.codeview.references import PrecompReference, ServerReference

_Place: TypeAlias = tuple[str | None, str]  # An object's library and folder.


class Dependencies:
    def __init__(self) -> None:
        self.precompiled: dict[Unit, None] = {}  # In the order of merging, as are the servers.
        self.servers: dict[Server, None] = {}
        self.server_of: dict[Unit, Server] = {}
        self.creator_of: dict[Unit, Unit] = {}


def resolve_dependencies(
    objects: Sequence[Unit],
    pdbs: Iterable[InputFile],
    creators: Iterable[Unit],
    finder: ServerFinder,
    warn: Callable[[str], None],
) -> Dependencies:
    """`creators` are the objects that may serve as a /Yc object. What is missing gets one warning per file."""
    found = Dependencies()
    found.precompiled = dict.fromkeys(unit for unit in objects if unit.precompiled)
    found.servers = dict.fromkeys(map(finder.add_input, pdbs))
    _match_precompiled(found, objects, creators, warn)
    _find_servers(found, objects, finder, warn)
    return found


def _find_servers(
    found: Dependencies, objects: Sequence[Unit], finder: ServerFinder, warn: Callable[[str], None]
) -> None:
    failures: list[tuple[Unit, ServerReference, NotFound]] = []
    guessed: dict[Server, dict[tuple[str, ...], str]] = {}  # The recorded paths that led to each without proof.
    for unit in objects:
        if isinstance(reference := unit.reference, ServerReference):
            result = finder.find(unit, reference)
            if isinstance(result, NotFound):
                failures.append((unit, reference, result))
                continue
            found.server_of[unit] = result
            found.servers[result] = None
            if not is_distinctive(reference.guid):
                guessed.setdefault(result, {})[parts_from_last(reference.path)] = reference.path
    for server, paths in guessed.items():
        if len(paths) > 1:
            warn(
                f"{server.name}: taken for {len(paths):,} type servers whose GUIDs do not tell them apart"
                f" ({some(list(paths.values()))}), so types may be wrong; put each beside its own objects"
            )
    _report_servers(found, failures, warn)


def _report_servers(
    found: Dependencies, failures: Iterable[tuple[Unit, ServerReference, NotFound]], warn: Callable[[str], None]
) -> None:
    by_guid = {server.guid: server for server in found.servers if is_distinctive(server.guid)}
    # Objects may know one file by several spellings, and, if they are stale, by several GUIDs.
    path_of: dict[bytes | str, str] = {}
    missing: dict[str, dict[Unit, NotFound]] = {}
    for unit, reference, failure in failures:
        if reference.guid in by_guid:  # It lies beside another of its objects.
            found.server_of[unit] = by_guid[reference.guid]
            continue
        path = path_of.setdefault(reference.path.lower(), reference.path)
        if is_distinctive(reference.guid):
            path = path_of.setdefault(reference.guid, path)
        missing.setdefault(path, {})[unit] = failure
    for path, units in missing.items():
        folders = list(dict.fromkeys(folder for failure in units.values() for folder in failure.folders))
        passed_over = list(dict.fromkeys(file for failure in units.values() for file in failure.passed_over))
        warn(
            f"{path}: type server not found, {_consequence(list(units))}; looked at that path and in"
            f" {some(folders, 6)}{f'; passed over {some(passed_over)}' if passed_over else ''}"
            "; name its folder with --search-path"
        )


def _match_precompiled(
    found: Dependencies, objects: Sequence[Unit], creators: Iterable[Unit], warn: Callable[[str], None]
) -> None:
    by_clue: dict[Hashable, Unit] = {}
    by_name: dict[str, Unit] = {}
    for creator in creators:
        if creator.precompiled:
            for clue in _clues(creator.precompiled, creator.member, _place_of(creator)):
                by_clue.setdefault(clue, creator)
            by_name.setdefault(base_name(creator.member).lower(), creator)

    @cache
    def closest(reference: PrecompReference, place: _Place) -> Unit | None:
        clues = _clues((reference.signature, reference.records), reference.path, place)
        return next(filter(None, map(by_clue.get, clues)), None)

    missing: dict[str, dict[Unit, PrecompReference]] = {}
    for unit in objects:
        if isinstance(reference := unit.reference, PrecompReference):
            if creator_found := closest(reference, _place_of(unit)):
                found.creator_of[unit] = creator_found
                found.precompiled[creator_found] = None
            else:
                missing.setdefault(reference.path.lower(), {})[unit] = reference
    for users in missing.values():
        reference = next(iter(users.values()))
        wanted = f"signature {reference.signature:#010x} and {counted(reference.records, 'record')}"
        if namesake := by_name.get(base_name(reference.path).lower()):
            cause = f"{reference.path}: the precompiled types in {namesake.name} are stale or another project's"
            advice = "rebuild them together, or add the right /Yc object"
        else:
            cause, advice = f"{reference.path}: no input holds these precompiled types", "add the /Yc object"
        warn(f"{cause} (wanted {wanted}), {_consequence(list(users))}; {advice}")


def _place_of(unit: Unit) -> _Place:
    return unit.library, os.path.dirname(unit.member)


def _clues(offer: tuple[int, int], path: str, place: _Place) -> Iterator[Hashable]:
    """What a /Yc object and its user may have in common, the most telling first.

    Signatures are nearly always unique. If not, the path and then the user's own place decide. A signature of 0 needs
    at least the name.
    """
    parts = parts_from_last(path)
    for shared in range(len(parts), -1 if offer[0] else 0, -1):
        for nearness in (place, place[:1], ()):
            yield offer, parts[:shared], nearness


def _consequence(units: Sequence[Unit]) -> str:
    return f"so the types of {counted(len(units), 'object')} are missing ({some([unit.name for unit in units])})"
