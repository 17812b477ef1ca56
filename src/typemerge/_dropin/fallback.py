"""The link in which the linker writes the PDB. We still add the stripped PDB and Source Link, which lld lacks."""

import os
from contextlib import suppress

from typemerge._base.errors import InputError, TypemergeError
from typemerge._base.files import open_input
from typemerge._base.outputs import Outputs, refuse_overwriting, write_file
from typemerge._base.session import Session
from typemerge._dropin.command_files import CommandFiles
from typemerge._dropin.running import Runner
from typemerge._dropin.staging import scratch_folder, shortened
from typemerge._link.options import source_link_names
from typemerge._request import ENVIRONMENT_ARGUMENTS, Request


def fall_back(request: Request, files: CommandFiles, runner: Runner) -> int:
    line = request.line
    stripped = line.last("pdbstripped")
    if request.linker.is_microsofts or not (stripped or line.values("sourcelink")) or not (image := files.images[0]):
        return runner.link_as_given(request.as_given)
    try:
        refuse_overwriting(filter(None, (image, files.pdb, stripped)), files.files_read())
    except TypemergeError:
        stripped = None  # lld then says that it ignores the option.

    # lld has no /sourcelink, but can embed the same streams.
    links = line.values("sourcelink")
    dropped = ("sourcelink", "pdbstripped") if stripped else ("sourcelink",)
    arguments = [argument.text for argument in line.arguments if argument.option not in dropped]
    with scratch_folder() as scratch:
        for name, path in zip(source_link_names(len(links)), links, strict=True):
            arguments.append(f"/pdbstream:{name}={_in_utf8(path, os.path.join(scratch, name))}")
        with runner.link(shortened(arguments, scratch), ENVIRONMENT_ARGUMENTS, hold=False) as run:
            status = run.wait()
    if stripped and status == 0:
        try:
            _strip(files.pdb, stripped)
        except BaseException:
            os.unlink(image)  # Otherwise the build would treat the link as done.
            raise
    return status


def _in_utf8(source_link: str, copy: str) -> str:
    """The file itself, or else a copy in UTF-8."""
    from typemerge._link.attachments import read_source_link

    with suppress(InputError):  # Such a file is left to the linker.
        if (content := read_source_link(Session(), source_link)) != open_input(source_link)[1]:
            write_file(copy, content)
            return copy
    return source_link


def _strip(pdb: str, stripped: str) -> None:
    from typemerge.pdb.reader import PdbReader
    from typemerge.pdb.strip import stage_stripped

    with Outputs() as outputs:
        stage_stripped(PdbReader(pdb, open_input(pdb)[1]), outputs, stripped)
        outputs.commit()
