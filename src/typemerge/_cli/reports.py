"""What the commands that only report share: `--json`."""

from __future__ import annotations

from typing import Any, Protocol

import click

from typemerge._base.files import refuse_overwriting
from typemerge._cli.console import write_json

json_option = click.option(
    "--json", "json_path", metavar="FILE", help="Also write the report as JSON; - prints only that."
)


class Report(Protocol):
    @property
    def files_read(self) -> tuple[str, ...]: ...

    def as_json(self) -> dict[str, Any]: ...


def wrote_json(path: str | None, report: Report) -> bool:
    """Write the JSON if it was asked for, and return whether it has taken the place of the text."""
    if path is not None:
        refuse_overwriting([] if path == "-" else [path], report.files_read)
        write_json(path, report.as_json())
    return path == "-"
