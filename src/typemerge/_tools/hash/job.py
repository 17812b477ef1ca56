"""The passes of `typemerge hash`."""

import os
from collections.abc import Callable, Iterable, Sequence

from typemerge._base.errors import UsageError
from typemerge._base.files import StrPath
from typemerge._base.session import Session
from typemerge._tools.hash.batch import Batch, real_path
from typemerge._tools.hash.files import Mode, ScannedFile
from typemerge._tools.hash.result import HashResult
from typemerge._tools.hash.sections import SectionWork, refresh_thin_archive
from typemerge._tools.hash.sidecars import Bases, SidecarWork
from typemerge.coff.identify import FileKind
from typemerge.ghash.debug_h import ALGORITHMS
from typemerge.ghash.hashers import AUTO, BLAKE3, Hasher, find_hasher
from typemerge.ghash.sidecar import SUFFIX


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
    batch = Batch(session)
    with session.job("hash", time_trace):
        with session.phase("scan inputs"):
            files = batch.scan(batch.expand(inputs))
            thin_archives = []
            if not (sidecar or check or output is not None):
                thin_archives = [scanned for scanned in files if scanned.thin]
                files = _with_thin_members_loose(files) if thin_archives else files
            paths = [scanned.file.path for scanned in files]
            outputs = {} if output is None else _outputs_under(os.fspath(output) or os.curdir, paths)
            session.will_write(*outputs.values(), *(path + SUFFIX for path in paths if sidecar))
        if sidecar:
            bases = Bases(() if strip else files, session.warn)
            batch.run(files, lambda scanned: SidecarWork(scanned, mode, chosen, bases))
        else:
            batch.run(files, lambda scanned: SectionWork(scanned, mode, chosen, outputs.get(scanned.file.path)))
        for scanned in thin_archives:
            with batch.isolating():
                batch.changed += filter(None, [refresh_thin_archive(scanned.file.path, chosen)])
    return HashResult(
        errors=tuple(batch.errors),
        warnings=tuple(session.warnings),
        inputs=tuple(batch.inputs),
        files_read=tuple(session.files_read),
        files_changed=tuple(batch.changed),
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


def _with_thin_members_loose(files: Iterable[ScannedFile]) -> list[ScannedFile]:
    """Each member's file once, since it must not be replaced twice."""
    loose: dict[str, ScannedFile] = {}
    for scanned in files:
        objs = [(part.obj, part._replace(member=None)) for part in scanned.parts if part.obj and scanned.thin]
        members = [ScannedFile(obj.file, FileKind.OBJECT, False, [part]) for obj, part in objs]
        for file in members if scanned.thin else [scanned]:
            loose.setdefault(real_path(file.file.path), file)
    return list(loose.values())


def _outputs_under(folder: str, paths: Sequence[str]) -> dict[str, str]:
    """Each file keeps its name. If two share one, all keep their paths below the folder that they have in common."""
    names = [os.path.basename(path) for path in paths]
    if len({name.lower() for name in names}) < len(names):
        whole = [os.path.splitdrive(os.path.abspath(path))[1] for path in paths]
        common = os.path.commonpath([os.path.dirname(path) for path in whole])
        names = [os.path.relpath(path, common) for path in whole]
    return {path: os.path.join(folder, name) for path, name in zip(paths, names, strict=True)}
