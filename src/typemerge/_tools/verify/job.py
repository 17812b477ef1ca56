"""`typemerge verify`: checks PDBs, objects and libraries, and changes nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from typemerge._base.errors import InputError, UsageError
from typemerge._base.files import StrPath, open_input
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._inputs.objects import InputObject, thin_member_path
from typemerge._inputs.paths import expand_inputs
from typemerge._tools.dia.facts import Fact, read_facts
from typemerge._tools.verify.findings import Log, VerifyResult
from typemerge._tools.verify.object_file import check_object
from typemerge._tools.verify.pdb_file import check_pdb
from typemerge.coff import archive
from typemerge.coff.identify import FileKind, identify
from typemerge.coff.image import Image, read_image


def verify(
    inputs: StrPath | Iterable[StrPath],
    *,
    image: StrPath | None = None,
    dia: bool = False,
    strict: bool = False,
    jobs: int | None = None,
    on_progress: Callable[[str, int, int], None] | None = None,
) -> VerifyResult:
    """Check PDBs, objects and libraries.

    Args:
        inputs: Objects, libraries and PDBs, with wildcards and `@file` as on the command line.
        image: An EXE or DLL. Each PDB must also be the one that it asks for.
        dia: Also read each PDB through Microsoft's reader.
        strict: Let warnings, too, make the result not `ok`.
        jobs, on_progress: As for `link`.

    What is wrong inside a file becomes a finding. `TypemergeError` is raised only if a file cannot be opened, or if
    `image` cannot be used.
    """
    session = Session(jobs, on_progress=on_progress)
    given = expand_inputs(inputs)
    session.has_read([*given.response_files, *given.paths])
    logs = {path: Log(path) for path in given.paths}
    wanted = None if image is None else _read_image(os.fspath(image), logs, session)
    objects = [obj for log in logs.values() for obj in _objects(log, session)]
    session.run("verify", objects, partial(_check, wanted, logs), ("check", "report"), sum(obj.size for obj in objects))
    if dia:
        pdbs = _pdbs(logs, "--dia")
        for path, facts in zip(pdbs, read_facts(pdbs), strict=True):
            _check_facts(facts, logs[path])
    return VerifyResult(
        files=tuple(logs),
        findings=tuple(finding for log in logs.values() for finding in log.findings),
        errors=sum(log.total("error") for log in logs.values()),
        warnings=sum(log.total("warning") for log in logs.values()),
        strict=strict,
        files_read=tuple(session.files_read),
    )


def _pdbs(paths: Iterable[str], option: str) -> list[str]:
    if not (pdbs := [path for path in paths if identify(open_input(path)[1]) is FileKind.PDB]):
        raise UsageError(f"{option} needs a PDB among the files")
    return pdbs


def _read_image(image: str, paths: Iterable[str], session: Session) -> Image:
    _pdbs(paths, "--image")
    session.has_read([image])
    if (found := read_image(image)).record is None:
        raise InputError(f"{image}: the image names no PDB; link it with /DEBUG")
    return found


def _objects(log: Log, session: Session) -> Iterator[InputObject]:
    """The log's file, or the members if it is an archive."""
    file, data = open_input(path := log.name)
    if identify(data) is not FileKind.ARCHIVE:
        yield InputObject(file, 0, file.size, path)
        return
    with log.at().reading("file-format"):
        for member in archive.members(data):
            if member.special:
                continue
            obj = InputObject(file, member.offset, member.size, member.name, path)
            if archive.is_thin(data):
                try:
                    obj.file, _ = open_input(thin_member_path(path, member.name))
                except InputError as error:
                    log.at().error("file-format", member.header, f"a member cannot be read: {error}")
                    continue
                obj.offset, obj.size = 0, obj.file.size
                session.has_read([obj.file.path])
            yield obj


def _check(image: Image | None, logs: dict[str, Log], obj: InputObject) -> Task:
    log, data = Log(obj.name), obj.view()
    kind = identify(data)
    if kind is FileKind.OBJECT:
        check_object(data, log)
    elif kind is FileKind.PDB and not obj.library:
        check_pdb(data, image, log)
    elif kind is FileKind.IMAGE:
        log.at().error("file-format", 0, "the file is a linked image; pass its PDB, and it as --image")
    elif kind not in (FileKind.IMPORT, FileKind.RESOURCE):
        log.at().error("file-format", 0, f"the file is {kind.value}")
    del data  # The file need not stay mapped while this task waits for its turn.
    yield
    logs[obj.library or obj.name].take_in(log)


def _check_facts(facts: set[Fact], log: Log) -> None:
    """What Microsoft's own reader says of a PDB."""
    for fact in sorted(fact for fact in facts if fact.topic == "error"):
        log.at(fact.module and f"module {fact.module}").error("dia", 0, fact.error_text)
    for fact in sorted(fact for fact in facts if fact.topic in ("Function", "PublicSymbol") and not fact.scope):
        place = log.at(fact.module and f"module {fact.module}")
        for way in ("name", "address"):
            if fact._replace(topic=f"{fact.topic} by {way}", detail="") not in facts:
                place.warning("dia", 0, f"DIA does not find {fact.name} by its {way}")
