"""What the commands share in writing reports: `--json`, and the care that a report replaces nothing of value."""

import os
import sys

import click

from typemerge._base.errors import OutputError
from typemerge._base.files import open_input
from typemerge._base.outputs import refuse_overwriting, write_file
from typemerge._base.results import Result
from typemerge._base.text import json_text
from typemerge.coff.identify import FileKind, identify

_REPLACEABLE = (FileKind.TEXT, FileKind.EMPTY, FileKind.UNKNOWN)


def spare_build_outputs(context: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    """A callback for an option that names a report. "--json *.obj" lacks its FILE, and must not cost an object."""
    if path and path != "-" and os.path.isfile(path) and identify(open_input(path)[1]) not in _REPLACEABLE:
        option = parameter.opts[-1]
        raise OutputError(f"{path}: refusing to overwrite a build's output; {option} takes the file to write")
    return path


json_option = click.option(
    "--json",
    "json_path",
    metavar="FILE",
    callback=spare_build_outputs,
    help="Also write the report as JSON; - prints only that.",
)


def wrote_json(path: str | None, report: Result, *written: str | None) -> bool:
    """Write the JSON if it was asked for, and return whether it has taken the place of the text.

    `written` are the command's other outputs.
    """
    if path == "-":
        sys.stdout.write(json_text(report.as_json()))
    elif path is not None:
        refuse_overwriting([path, *filter(None, written)], ())
        refuse_overwriting([path], report.files_read)
        write_file(path, json_text(report.as_json()).encode())
    return path == "-"


def json_file(path: str | None) -> str | None:
    """For a job that stages the JSON with its other outputs, and leaves only "-" to the command."""
    return None if path == "-" else path


def printed_json(path: str | None, report: Result) -> bool:
    return path == "-" and wrote_json(path, report)
