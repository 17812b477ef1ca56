"""Pairs each /Zi object with its type server, and each /Yu object with the /Yc object that holds its first types."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from operator import eq

from typemerge._base.files import InputFile
from typemerge._base.text import base_name, counted, some
from typemerge._inputs.servers import NotFound, Server, ServerFinder, is_distinctive
from typemerge._inputs.units import Unit
from typemerge.codeview.references import PrecompReference, ServerReference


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
    missing: dict[ServerReference, list[tuple[Unit, NotFound]]] = {}
    for unit in objects:
        if isinstance(unit.reference, ServerReference):
            result = finder.find(unit, unit.reference)
            if isinstance(result, NotFound):
                missing.setdefault(unit.reference, []).append((unit, result))
            else:
                found.server_of[unit] = result
                found.servers[result] = None
    by_guid = {server.guid: server for server in found.servers if is_distinctive(server.guid)}
    for reference, failures in missing.items():
        units = [unit for unit, _ in failures]
        if reference.guid in by_guid:  # It lies beside another of its objects.
            found.server_of.update(dict.fromkeys(units, by_guid[reference.guid]))
            continue
        folders = list(dict.fromkeys(folder for _, failure in failures for folder in failure.folders))
        passed_over = list(dict.fromkeys(file for _, failure in failures for file in failure.passed_over))
        warn(
            f"{reference.path}: type server not found, {_consequence(units)}; looked at that path and in"
            f" {some(folders, 6)}{f'; passed over {some(passed_over)}' if passed_over else ''}"
            "; name its folder with --search-path"
        )


def _match_precompiled(
    found: Dependencies, objects: Sequence[Unit], creators: Iterable[Unit], warn: Callable[[str], None]
) -> None:
    by_offer: dict[tuple[int, int], list[Unit]] = {}
    by_name: dict[str, Unit] = {}
    for creator in creators:
        if creator.precompiled:
            by_offer.setdefault(creator.precompiled, []).append(creator)
            by_name.setdefault(base_name(creator.member).lower(), creator)
    missing: dict[PrecompReference, list[Unit]] = {}
    for unit in objects:
        if isinstance(reference := unit.reference, PrecompReference):
            candidates = by_offer.get((reference.signature, reference.records), [])
            if creator_found := _closest(unit, reference, candidates):
                found.creator_of[unit] = creator_found
                found.precompiled[creator_found] = None
            else:
                missing.setdefault(reference, []).append(unit)
    for reference, units in missing.items():
        wanted = f"signature {reference.signature:#010x} and {counted(reference.records, 'record')}"
        if namesake := by_name.get(base_name(reference.path).lower()):
            cause, advice = f"{namesake.name}: stale precompiled types (wanted {wanted})", "rebuild them together"
        else:
            cause, advice = f"{reference.path}: no input holds these precompiled types ({wanted})", "add the /Yc object"
        warn(f"{cause}, {_consequence(units)}; {advice}")


def _closest(user: Unit, reference: PrecompReference, candidates: list[Unit]) -> Unit | None:
    """Signatures are nearly always unique. If not, the recorded path and then the user's own place decide."""
    if len(candidates) == 1 and reference.signature:
        return candidates[0]
    wanted = _parts_from_last(reference.path)

    def closeness(creator: Unit) -> tuple[int, bool, bool]:
        shared = sum(takewhile(bool, map(eq, wanted, _parts_from_last(creator.member))))
        same_folder = os.path.dirname(creator.member) == os.path.dirname(user.member)
        return shared, creator.library == user.library, same_folder

    best = max(candidates, key=closeness, default=None)
    return best if best and (reference.signature or closeness(best)[0]) else None


def _parts_from_last(path: str) -> list[str]:
    return path.lower().replace("\\", "/").split("/")[::-1]


def _consequence(units: Sequence[Unit]) -> str:
    return f"so the types of {counted(len(units), 'object')} are missing ({some([unit.name for unit in units])})"
