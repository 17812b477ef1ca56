"""Pairs each /Zi object with its type server, and each /Yu object with the /Yc object that holds its first types."""

import os
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TypeAlias

from typemerge._base.files import InputFile, StrPath, path_list
from typemerge._base.session import Session
from typemerge._base.text import base_name, counted, some
from typemerge._base.warning_kinds import Notice, WarningKind
from typemerge._inputs.objects import InputObject, Scan, scan_inputs
from typemerge._inputs.paths import expand_inputs
from typemerge._inputs.servers import NotFound, Server, ServerFinder, is_distinctive, parts_from_last
from typemerge.codeview.references import PrecompReference, ServerReference

_Location: TypeAlias = tuple[str | None, str]  # An object's library and folder.

# On Windows a compiler may still hold its PDB open, and then nothing else can read it. In seconds.
_WAITS_FOR_COMPILER = (0.05, 0.15, 0.5, 1.3) if os.name == "nt" else ()


class Dependencies:
    """The /Yc objects and type servers that some objects need, and which object needs which."""

    def __init__(self) -> None:
        self.precompiled: dict[InputObject, None] = {}  # In the order of merging, as are the servers.
        self.servers: dict[Server, None] = {}
        self.server_of: dict[InputObject, Server] = {}
        self.pch_object_of: dict[InputObject, InputObject] = {}


def resolve_dependencies(
    objects: Sequence[InputObject],
    pdbs: Iterable[InputFile],
    pch_objects: Iterable[InputObject],
    finder: ServerFinder,
    warn: Callable[[str], None],
) -> Dependencies:
    """`pch_objects` are the objects that may serve as a /Yc object. What is missing gets one warning per file."""
    found = Dependencies()
    found.precompiled = dict.fromkeys(obj for obj in objects if obj.precompiled)
    found.servers = dict.fromkeys(map(finder.add_input, pdbs))
    _match_precompiled(found, objects, pch_objects, warn)
    _find_servers(found, objects, finder, warn)
    return found


def gather(
    session: Session, inputs: StrPath | Iterable[StrPath], search_paths: StrPath | Iterable[StrPath]
) -> tuple[Scan, Dependencies]:
    """The whole first pass in one call, for jobs that take every archive member and write no PDB."""
    given = expand_inputs(inputs)
    scan = scan_inputs(given.paths)
    finder = ServerFinder(None, path_list(search_paths))
    dependencies = resolve_dependencies(scan.objects, scan.pdbs, scan.objects, finder, session.warn)
    session.has_read([*given.response_files, *scan.files, *(server.name for server in dependencies.servers)])
    return scan, dependencies


def _find_servers(
    found: Dependencies, objects: Sequence[InputObject], finder: ServerFinder, warn: Callable[[str], None]
) -> None:
    failures: list[tuple[InputObject, ServerReference, NotFound]] = []
    guessed: dict[Server, dict[tuple[str, ...], str]] = {}  # The recorded paths that led to each without proof.
    if _WAITS_FOR_COMPILER:
        _wait_for_compilers(objects)
    for obj in objects:
        if isinstance(reference := obj.reference, ServerReference):
            result = finder.find(obj, reference)
            if isinstance(result, NotFound):
                failures.append((obj, reference, result))
                continue
            found.server_of[obj] = result
            found.servers[result] = None
            if not is_distinctive(reference.guid):
                guessed.setdefault(result, {})[parts_from_last(reference.path)] = reference.path
    for server, paths in guessed.items():
        if len(paths) > 1:
            warn(
                f"{server.name}: taken for {len(paths):,} type servers whose GUIDs do not tell them apart"
                f" ({some(list(paths.values()))}), so types may be wrong; put each beside its own objects"
            )
    finder.used |= {server.guid: server for server in found.servers if is_distinctive(server.guid)}
    _report_servers(found, failures, finder.used, warn)


def _wait_for_compilers(objects: Sequence[InputObject]) -> None:
    """Give them a moment to close the servers, at the recorded paths and beside the objects."""
    paths: set[str] = set()
    for obj in objects:
        if isinstance(reference := obj.reference, ServerReference):
            paths |= {reference.path, os.path.join(os.path.dirname(obj.file.path), base_name(reference.path))}
    for wait in _WAITS_FOR_COMPILER:
        if paths := set(filter(_is_locked, paths)):
            time.sleep(wait)


def _is_locked(path: str) -> bool:
    try:
        if os.path.isfile(path):
            open(path, "rb").close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _report_servers(
    found: Dependencies,
    failures: Iterable[tuple[InputObject, ServerReference, NotFound]],
    by_guid: Mapping[bytes, Server],
    warn: Callable[[str], None],
) -> None:
    # Objects may know one file by several spellings, and, if they are stale, by several GUIDs.
    path_of: dict[bytes | str, str] = {}
    missing: dict[str, dict[InputObject, NotFound]] = {}
    for obj, reference, failure in failures:
        if server := by_guid.get(reference.guid):  # It lies beside another of its objects.
            found.server_of[obj] = server
            found.servers[server] = None
            continue
        path = path_of.setdefault(reference.path.lower(), reference.path)
        if is_distinctive(reference.guid):
            path = path_of.setdefault(reference.guid, path)
        missing.setdefault(path, {})[obj] = failure
    for path, objs in missing.items():
        folders = list(dict.fromkeys(folder for failure in objs.values() for folder in failure.folders))
        passed_over = list(dict.fromkeys(file for failure in objs.values() for file in failure.passed_over))
        message = (
            f"{path}: type server not found, {_consequence(list(objs))}; looked at that path and in"
            f" {some(folders, 6)}{f'; passed over {some(passed_over)}' if passed_over else ''}"
            "; copy it to one of those places"
        )
        unreadable = any(not reason.endswith("from another build") for reason in passed_over)
        warn(Notice(WarningKind.OTHER if unreadable else _missing(objs), message, ", or use --search-path"))


def _match_precompiled(
    found: Dependencies, objects: Sequence[InputObject], pch_objects: Iterable[InputObject], warn: Callable[[str], None]
) -> None:
    by_key: dict[Hashable, InputObject] = {}
    by_name: dict[str, InputObject] = {}
    for pch_object in pch_objects:
        if pch_object.precompiled:
            for key in _match_keys(pch_object.precompiled, pch_object.member, _location_of(pch_object)):
                by_key.setdefault(key, pch_object)
            by_name.setdefault(base_name(pch_object.member).lower(), pch_object)

    @cache
    def closest(reference: PrecompReference, location: _Location) -> InputObject | None:
        keys = _match_keys((reference.signature, reference.records), reference.path, location)
        return next(filter(None, map(by_key.get, keys)), None)

    missing: dict[str, dict[InputObject, PrecompReference]] = {}
    for obj in objects:
        if isinstance(reference := obj.reference, PrecompReference):
            if chosen := closest(reference, _location_of(obj)):
                found.pch_object_of[obj] = chosen
                found.precompiled[chosen] = None
            else:
                missing.setdefault(reference.path.lower(), {})[obj] = reference
    for users in missing.values():
        reference = next(iter(users.values()))
        wanted = f"signature {reference.signature:#010x} and {counted(reference.records, 'record')}"
        if namesake := by_name.get(base_name(reference.path).lower()):
            cause = f"{reference.path}: the precompiled types in {namesake.name} are stale or another project's"
            advice = "rebuild them together, or add the right /Yc object"
        else:
            cause, advice = f"{reference.path}: no input holds these precompiled types", "add the /Yc object"
        message = f"{cause} (wanted {wanted}), {_consequence(list(users))}; {advice}"
        warn(message if namesake else Notice(_missing(users), message))  # lld goes by the name alone.


def _missing(objs: Iterable[InputObject]) -> WarningKind:
    return WarningKind.MISSING_LIBRARY_TYPES if all(obj.library for obj in objs) else WarningKind.MISSING_TYPES


def _location_of(obj: InputObject) -> _Location:
    return obj.library, os.path.dirname(obj.member)


def _match_keys(offer: tuple[int, int], path: str, location: _Location) -> Iterator[Hashable]:
    """What a /Yc object and its user may have in common, the most telling first.

    Signatures are nearly always unique. If not, the path and then the user's own place decide. A signature of 0 needs
    at least the name.
    """
    parts = parts_from_last(path)
    for shared in range(len(parts), -1 if offer[0] else 0, -1):
        for nearness in (location, location[:1], ()):
            yield offer, parts[:shared], nearness


def _consequence(objs: Sequence[InputObject]) -> str:
    return f"so the types of {counted(len(objs), 'object')} are missing ({some([obj.name for obj in objs])})"
