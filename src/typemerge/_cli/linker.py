"""The `typemerge-link` command. It takes a linker's command line, and so does not use click."""

from __future__ import annotations

import sys
from typing import NoReturn

from typemerge._base.session import Session
from typemerge._cli.console import print_phases
from typemerge._cli.process import exit_status, report, run_process
from typemerge._dropin.job import drop_in


def _print_time(session: Session) -> None:
    print_phases(session.timeline.totals())


def run() -> NoReturn:
    run_process(lambda: exit_status(lambda: drop_in(sys.argv[1:], report, _print_time)))
