"""`typemerge verify`: checks PDBs, objects and libraries, and changes nothing."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from typemerge._base.errors import InputError, UsageError
from typemerge._base.files import StrPath, open_input
from typemerge._base.pipeline import Task
from typemerge._base.session import Session
from typemerge._inputs.objects import InputObject, thin_member_path
from typemerge._inputs.paths import expand_inputs
from typemerge._tools.verify.dia import check_with_dia
from typemerge._tools.verify.findings import Log, VerifyResult, first_findings, reading
from typemerge._tools.verify.object_file import check_object
from typemerge._tools.verify.pdb_file import check_pdb
from typemerge.coff import archive
from typemerge.coff.identify import FileKind, identify
from typemerge.coff.image import Image, read_image


class _Subject(NamedTuple):
    """A file, or a member of an archive."""

    obj: InputObject | None  # None if there is nothing more to check.
    log: Log

    @property
    def name(self) -> str:
        return self.log.name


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
    wanted = None if image is None else _read_image(os.fspath(image), given.paths, session)
    files = {path: list(_subjects(path, session)) for path in dict.fromkeys(given.paths)}
    subjects = list(chain.from_iterable(files.values()))
    size = sum(subject.obj.size for subject in subjects if subject.obj)
    session.run("verify", subjects, partial(_check, wanted), ("check",), size)
    logs = [[subject.log for subject in file] for file in files.values()]
    logs += ([log] for log in check_with_dia(files)) if dia else ()
    return VerifyResult(
        files=tuple(files),
        findings=tuple(chain.from_iterable(map(first_findings, logs))),
        errors=sum(log.total("error") for log in chain(*logs)),
        warnings=sum(log.total("warning") for log in chain(*logs)),
        strict=strict,
        files_read=tuple(session.files_read),
    )


def _read_image(image: str, paths: Iterable[str], session: Session) -> Image:
    if not any(identify(open_input(path)[1]) is FileKind.PDB for path in paths):
        raise UsageError("--image needs a PDB among the files")
    session.has_read([image])
    if (found := read_image(image)).record is None:
        raise InputError(f"{image}: the image names no PDB; link it with /DEBUG")
    return found


def _subjects(path: str, session: Session) -> Iterator[_Subject]:
    file, data = open_input(path)
    if identify(data) is not FileKind.ARCHIVE:
        yield _Subject(InputObject(file, 0, file.size, path), Log(path))
        return
    own = _Subject(None, Log(path))
    yield own
    with reading(own.log.at(""), "file-format"):
        for member in archive.members(data):
            if member.special:
                continue
            obj = InputObject(file, member.offset, member.size, member.name, path)
            if archive.is_thin(data):
                try:
                    obj.file, _ = open_input(thin_member_path(path, member.name))
                except InputError as error:
                    own.log.at("").error("file-format", member.header, f"a member cannot be read: {error}")
                    continue
                obj.offset, obj.size = 0, obj.file.size
                session.has_read([obj.file.path])
            yield _Subject(obj, Log(obj.name))


def _check(image: Image | None, subject: _Subject) -> Task:
    if subject.obj:
        data = subject.obj.view()
        kind = identify(data)
        if kind is FileKind.OBJECT:
            check_object(data, subject.log)
        elif kind is FileKind.PDB and not subject.obj.library:
            check_pdb(data, image, subject.log)
        elif kind is FileKind.IMAGE:
            subject.log.at("").error("file-format", 0, "the file is a linked image; pass its PDB, and it as --image")
        elif kind not in (FileKind.IMPORT, FileKind.RESOURCE):
            subject.log.at("").error("file-format", 0, f"the file is {kind.value}")
    yield from ()
