"""Embeds source files. The PDB may come from anywhere, so none of its paths may lead out of the given folders."""

import hashlib
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from typemerge._base.errors import InputError, UsageError
from typemerge._base.files import StrPath, nameable, path_list
from typemerge._base.session import Session
from typemerge._base.text import counted, some
from typemerge._link.attachments import open_attachment
from typemerge.pdb.editor import PdbEditor
from typemerge.pdb.injected import stream_name
from typemerge.pdb.sources import SourceFile, source_files

# cl.exe lists these among the sources: its binary precompiled header, and text that is built into the compiler.
_NO_SOURCES = (".pch", "(compiler internal)")


class Root(NamedTuple):
    prefix: str  # As the PDB records it.
    folder: str  # Where those files are now.


def source_roots(given: StrPath | Iterable[StrPath] | Mapping[str, StrPath]) -> list[Root]:
    if isinstance(given, Mapping):
        roots = [Root(os.fspath(prefix), os.fspath(folder)) for prefix, folder in given.items()]
    else:
        roots = [Root(prefix, prefix) for prefix in path_list(given)]
    for prefix, folder in roots:
        if not prefix or not folder:
            raise UsageError("--embed-sources needs a folder, and was given an empty name")
        if not os.path.isdir(folder):
            raise InputError(f"{folder}: no such folder; if the sources have moved, pass --embed-sources PREFIX=DIR")
    return roots


def embed_sources_under(session: Session, editor: PdbEditor, roots: Sequence[Root]) -> list[str]:
    """Return the recorded paths of the files that were embedded."""
    recorded = source_files(editor.pdb) if roots else []
    entries = cache(_entries_by_lower_case)
    embedded: dict[bytes, tuple[str, bytes]] = {}  # By stream: the recorded path, and a digest of the content.
    used: set[Root] = set()
    missing, outside, unchecked = [], [], []
    for path, versions in groupby(recorded, lambda file: file.path):
        under = {root: rest for root in roots if (rest := _parts_under(path, root))}
        used.update(under)
        if not under or path.lower().endswith(_NO_SOURCES):
            continue
        root = min(under, key=lambda root: len(under[root]))  # The longest prefix decides.
        found = _find(root.folder, under[root], entries)
        if not Path(os.path.realpath(found)).is_relative_to(os.path.realpath(root.folder)):
            outside.append(path)
        elif not os.path.isfile(found):
            missing.append(path)
        else:
            content = bytes(open_attachment(session, found).view())
            if not _check(found, content, versions):
                unchecked.append(path)
            digest = hashlib.sha256(content).digest()
            if (other := embedded.get(stream_name(path))) is None:
                editor.embed(path, content)
                embedded[stream_name(path)] = path, digest
            elif other[1] != digest:
                raise InputError(f"{found}: a PDB ignores letter case, and cannot hold both this file and {other[0]}")
    for root in roots:
        if root not in used:
            example = f"; it has {some([file.path for file in recorded], 1)}" if recorded else ""
            raise InputError(f"{editor.pdb.path}: no source file is recorded under {root.prefix}{example}")
    for paths, outcome in (
        (missing, "not found, and not embedded"),
        (outside, "not embedded, as a link leads out of the folder"),
        (unchecked, "embedded with no checksum to compare"),
    ):
        if paths:
            session.warn(f"{counted(len(paths), 'source file')} {outcome}: {some(paths)}")
    return [path for path, _ in embedded.values()]


def _parts(path: str) -> list[str]:
    """Of a path from any system, with ".." resolved. The first part of an absolute one is empty, or a drive."""
    normal = posixpath.normpath(path.replace("\\", "/"))
    return [] if normal == "." else normal.rstrip("/").split("/")


def _parts_under(path: str, root: Root) -> list[str]:
    """The rest of `path` after the prefix, or nothing. A relative prefix also stands for its absolute form."""
    parts = _parts(path)
    fold: Callable[[str], str] = str if path.startswith("/") else str.lower
    for prefix in map(_parts, (root.prefix, os.path.abspath(root.prefix))):
        rest = parts[len(prefix) :]
        starts_so = list(map(fold, parts[: len(prefix)])) == list(map(fold, prefix))
        if starts_so and not any(part in ("", "..") or part[1:2] == ":" for part in rest):
            return rest
    return []


def _find(folder: str, parts: Sequence[str], entries: Callable[[str], dict[str, str]]) -> str:
    """Microsoft's compiler records some paths in lower case."""
    for part in map(nameable, parts):
        exact = os.path.join(folder, part)
        folder = exact if os.path.lexists(exact) else os.path.join(folder, entries(folder).get(part.lower(), part))
    return folder


def _entries_by_lower_case(folder: str) -> dict[str, str]:
    with suppress(OSError, ValueError):
        return {name.lower(): name for name in sorted(os.listdir(folder))}
    return {}


def _check(path: str, content: bytes, versions: Iterable[SourceFile]) -> bool:
    """Refuse a file that is not what every compile saw. Return whether there was a checksum."""
    checked = [version for version in versions if version.algorithm]
    for _, algorithm, checksum in checked:
        if _checksum(algorithm, content) != checksum:
            unix = content.replace(b"\r\n", b"\n")
            endings = checksum in (_checksum(algorithm, text) for text in (unix, unix.replace(b"\n", b"\r\n")))
            cause = "has other line endings than the one that" if endings else "is not the one that"
            raise InputError(
                f"{path}: the file {cause} was compiled: its {algorithm} checksum differs from the recorded one"
            )
    return bool(checked)


def _checksum(algorithm: str, content: bytes) -> str:
    return hashlib.new(algorithm, content, usedforsecurity=False).hexdigest()
