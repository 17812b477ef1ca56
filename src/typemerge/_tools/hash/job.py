"""The passes of `typemerge hash`."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from typing import get_args

from typemerge._base.errors import UsageError
from typemerge._base.files import InputFile, StrPath, open_input, path_list
from typemerge._base.results import TimedResult
from typemerge._base.session import Session
from typemerge._inputs.objects import InputObject, first_of_each, scan_inputs
from typemerge._inputs.paths import expand_inputs, without_sidecars
from typemerge._response import expand_response_files, sources_of
from typemerge._tools.hash.sections import SectionWork, refresh_thin_archive
from typemerge._tools.hash.sidecars import Bases, SidecarWork
from typemerge._tools.hash.work import STEPS, FileWork, HashedInput, Mode, Status, noting_error
from typemerge._tools.pieces import Piece, Source, cut_file, run_on_pieces
from typemerge.coff.identify import FileKind, identify
from typemerge.ghash.debug_h import ALGORITHMS
from typemerge.ghash.hashers import AUTO, BLAKE3, Hasher, find_hasher
from typemerge.ghash.sidecar import SUFFIX


class HashResult(TimedResult):
    errors: tuple[str, ...]  # One for each file that failed and is as it was. Its objects are not in `inputs`.
    inputs: tuple[HashedInput, ...] = field(repr=False)
    files_changed: tuple[str, ...] = field(repr=False)

    _IN_JSON = ("ok", "counts", "inputs", "files_changed", "errors", "warnings", "phases")

    @property
    def counts(self) -> dict[str, int]:
        """How many inputs were hashed, stripped, current, stale or skipped."""
        found = Counter(hashed.status for hashed in self.inputs)
        return {status: found[status] for status in get_args(Status)}

    @property
    def ok(self) -> bool:
        return not self.errors and not self.counts["stale"]


def add_hashes(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    hasher: str = AUTO,
    sidecar: bool = False,
    check: bool = False,
    strip: bool = False,
    strict: bool = False,
    jobs: int | None = None,
    time_trace: StrPath | None = None,
    on_warning: Callable[[str], None] | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> HashResult:
    """Add .debug$H to objects and libraries.

    Args:
        inputs: Those files, with wildcards and `@file` as on the command line.
        output: A folder for changed copies. Without it the inputs are changed in place.
        hasher: "blake3", "sha1" or "sha1-20", or for a sidecar any; by default blake3, or xxh64 for a sidecar.
        sidecar: Leave each input as it is, and keep its hashes in INPUT.ghash.
        check: Write nothing; recompute the stored hashes and name the stale ones.
        strip: Remove the stored hashes.
        strict, jobs, time_trace, on_warning, on_progress: As for `link`.

    A file that fails is left as it was and reported in the result's `errors`; see also its `ok`. `TypemergeError` is
    raised only for what concerns the whole call.
    """
    mode = _choose_mode(output is not None, hasher != AUTO, sidecar, check, strip)
    chosen = _choose_hasher(hasher, sidecar)
    session = Session(jobs, strict, on_warning, on_progress)
    errors: list[str] = []
    with session.job("hash", time_trace):
        with session.phase("scan inputs"):
            sources = _scan(session, inputs, errors)
            thin_archives = [] if sidecar or check or output is not None else [s for s in sources if s.thin]
            sources = _with_thin_members_loose(sources) if thin_archives else sources
            paths = [source.file.path for source in sources]
            outputs = {} if output is None else _outputs_under(os.fspath(output) or os.curdir, paths)
            session.will_write(*outputs.values(), *(path + SUFFIX for path in paths if sidecar))
        if sidecar:
            bases = Bases(() if strip else sources, session.warn)
            done = _run(session, sources, lambda s: SidecarWork(s, mode, chosen, bases), errors)
        else:
            done = _run(session, sources, lambda s: SectionWork(s, mode, chosen, outputs.get(s.file.path)), errors)
        changed = [work.changed for work in done]
        for source in thin_archives:
            with noting_error(errors):
                changed.append(refresh_thin_archive(_scan_file(source.file.path), chosen))
    return HashResult(
        errors=tuple(errors),
        inputs=tuple(hashed for work in done for hashed in work.inputs),
        **session.outcome(),
        files_changed=tuple(filter(None, changed)),
        _timeline=session.timeline,
    )


def _choose_mode(output: bool, hasher: bool, sidecar: bool, check: bool, strip: bool) -> Mode:
    conflicts = (
        (check and strip, "--check and --strip exclude each other"),
        (check and output, "--check writes nothing, so it takes no -o"),
        (sidecar and output, "a sidecar is found only beside its input, so --sidecar takes no -o"),
        (hasher and (check or strip), "--check and --strip work on whatever is stored, so they take no --hash"),
    )
    for conflict, message in conflicts:
        if conflict:
            raise UsageError(message)
    return "check" if check else "strip" if strip else "add"


def _choose_hasher(choice: str, sidecar: bool) -> Hasher:
    hasher = BLAKE3 if choice == AUTO and not sidecar else find_hasher(choice)
    if not hasher.registered:
        raise UsageError("only a hasher that is registered by name can be stored")
    if not sidecar and hasher not in ALGORITHMS:
        raise UsageError(f".debug$H can hold blake3, sha1 or sha1-20; {hasher.name} needs --sidecar")
    return hasher


def _scan(session: Session, inputs: StrPath | Iterable[StrPath], errors: list[str]) -> list[Source]:
    """A file that is named twice is scanned once."""
    arguments = expand_response_files(path_list(inputs))
    if not arguments:
        raise UsageError("no input files")
    paths: list[str] = []
    for argument in arguments:
        with noting_error(errors):
            paths += expand_inputs(argument).paths
    paths = without_sidecars(paths)
    sources = []
    for path in first_of_each(paths, _real_path):
        with noting_error(errors):
            sources.append(_scan_file(path))
    members = [piece.obj.file.path for source in sources for piece in source.pieces]
    session.has_read([*sources_of(*arguments), *paths, *members])
    return sources


def _scan_file(path: str) -> Source:
    file, data = open_input(path)
    if (kind := identify(data)) in (FileKind.PDB, FileKind.LTCG, FileKind.BITCODE):
        return Source(file, kind, [Piece(InputObject(file, 0, file.size, path))])
    source = cut_file(file, data, scan_inputs([path], every_member=False))
    for piece in source.pieces:
        if piece.unusable and identify(piece.obj.view()) is FileKind.OBJECT:  # A damaged one is not just skipped.
            raise piece.unusable
    return source


def _real_path(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _with_thin_members_loose(sources: Iterable[Source]) -> list[Source]:
    """Each member's file once, since it must not be replaced twice."""
    loose: list[Source] = []
    for source in sources:
        members = (Source(piece.obj.file, FileKind.OBJECT, [piece._replace(member=None)]) for piece in source.pieces)
        loose += members if source.thin else [source]
    return first_of_each(loose, lambda source: _real_path(source.file.path))


def _run(
    session: Session, sources: Iterable[Source], begin: Callable[[Source], FileWork], errors: list[str]
) -> list[FileWork]:
    """Return the work on those files that did not fail."""
    works: dict[InputFile, FileWork] = {}
    for source in sources:
        with noting_error(errors):
            works[source.file] = begin(source)
            session.resources.enter_context(works[source.file].unfinished)
    begun = [work.source for work in works.values()]
    run_on_pieces(session, "inputs", begun, lambda item: works[item.source.file].take_steps(item), STEPS)
    errors += (work.errors[0] for work in works.values() if work.errors)
    return [work for work in works.values() if not work.errors]


def _outputs_under(folder: str, paths: Sequence[str]) -> dict[str, str]:
    """Each file keeps its name. If two share one, all keep their paths below the folder that they have in common."""
    names = [os.path.basename(path) for path in paths]
    if len({name.lower() for name in names}) < len(names):
        whole = [os.path.splitdrive(os.path.abspath(path))[1] for path in paths]
        common = os.path.commonpath([os.path.dirname(path) for path in whole])
        names = [os.path.relpath(path, common) for path in whole]
    return {path: os.path.join(folder, name) for path, name in zip(paths, names, strict=True)}
