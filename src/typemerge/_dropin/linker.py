"""The real linker, as a process."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from typemerge._base.errors import InputError, describe
from typemerge._base.text import base_name, encode
from typemerge._dropin.command_line import ENVIRONMENT_ARGUMENTS
from typemerge._inputs.response import quote_argument

_GUARD = "TYPEMERGE_LINK_RUNNING"
_LONGEST_COMMAND = 8000  # cmd.exe's limit, should the linker be a script.


class Linker:
    def __init__(self, scratch: str) -> None:
        name = os.environ.get("TYPEMERGE_LINKER") or "lld-link"
        if _GUARD in os.environ:
            raise InputError(f"{name} is typemerge-link itself; set TYPEMERGE_LINKER to the real linker")
        path = shutil.which(name)
        if path is None:
            raise InputError(f"{name}: no such linker; put lld-link on the PATH, or set TYPEMERGE_LINKER")
        self.path = path
        self.is_microsofts = os.path.splitext(base_name(path))[0].lower() == "link"
        self._scratch = scratch

    def run_as_given(self, arguments: Sequence[str]) -> int:
        with self._process(arguments, dict(os.environ), None, None) as process:
            return exit_status_of(process)

    @contextmanager
    def start(
        self, arguments: Sequence[str], out: IO[bytes] | None = None, err: IO[bytes] | None = None
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Start it on arguments that already include those from the environment and from response files."""
        environment = {name: value for name, value in os.environ.items() if name not in ENVIRONMENT_ARGUMENTS}
        if sum(len(argument) + 3 for argument in arguments) > _LONGEST_COMMAND:
            text = "\n".join(map(quote_argument, arguments))
            with open(os.path.join(self._scratch, "arguments.rsp"), "wb") as file:
                file.write(text.encode("utf-16", "surrogatepass") if self.is_microsofts else encode(text))
            arguments = [f"@{file.name}"]
        with self._process(arguments, environment, out, err) as process:
            yield process

    @contextmanager
    def _process(
        self, arguments: Sequence[str], environment: dict[str, str], out: IO[bytes] | None, err: IO[bytes] | None
    ) -> Iterator[subprocess.Popen[bytes]]:
        sys.stderr.flush()
        try:
            process = subprocess.Popen([self.path, *arguments], env=environment | {_GUARD: "1"}, stdout=out, stderr=err)
        except OSError as error:
            raise InputError(f"{self.path}: cannot run the linker: {describe(error)}") from error
        try:
            yield process
        finally:
            # Not `kill`: when asked to stop, lld removes the temporary file that it writes the image to.
            process.terminate()
            process.wait()


def exit_status_of(process: subprocess.Popen[bytes]) -> int:
    """A signal becomes the status that a shell would give."""
    status = process.wait()
    return 128 - status if status < 0 else status
