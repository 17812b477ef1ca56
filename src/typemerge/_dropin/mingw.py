"""Turns the command line of GNU ld into that of lld-link. lld's MinGW driver does the work, and prints it for -###."""

import os
import re
from collections.abc import Sequence

from typemerge._base.errors import InputError
from typemerge._base.outputs import write_file
from typemerge._dropin.running import Runner, is_long
from typemerge._dropin.staging import scratch_folder
from typemerge._response import quote_argument

# The printed arguments are joined by spaces with no quotes, so a space within one travels as this.
_SPACE = "\x1f"
_SEARCHED = re.compile(r"-[Ll]|--?library(-path)?(=|$)")
_COMMAND = re.compile(rb"^lld-link (.*?)\r?\n", re.MULTILINE)


def translate(runner: Runner, flavor: Sequence[str], arguments: Sequence[str]) -> tuple[list[str], bytes, bytes]:
    """The arguments for lld-link, and what else the driver printed on its two streams."""
    if any(re.search(f"[{_SPACE}\r\n]", argument) for argument in arguments):
        raise InputError("an argument holds a control character")
    masked, searched = [], set()
    for before, argument in zip(["", *arguments], arguments, strict=False):
        # The driver looks for libraries itself, so their names and folders must reach it as they are.
        if flag := _SEARCHED.match(argument):
            searched.add(argument[flag.end() :].removeprefix(":"))
        elif flag := _SEARCHED.fullmatch(before):
            searched.add(argument.removeprefix(":"))
        masked.append(argument if flag else argument.replace(" ", _SPACE))

    if is_long(masked):
        with scratch_folder() as scratch:
            write_file(path := os.path.join(scratch, "arguments.rsp"), os.fsencode("\n".join(map(_quote, masked))))
            run = runner.ask([*flavor, f"@{path}", "-###"])
    else:
        run = runner.ask([*flavor, *masked, "-###"])
    if run.wait() or not (command := _COMMAND.search(run.err)):
        raise InputError(f"{runner.linker.name} -### printed no command for lld-link")

    text = os.fsdecode(command[1])
    for name in sorted((name for name in searched if " " in name), key=len, reverse=True):
        text = text.replace(name, name.replace(" ", _SPACE))
    is_verbose = {"--verbose", "-verbose"}.intersection(arguments)  # That prints the command too.
    err = run.err if is_verbose else run.err.replace(command[0], b"")
    return [word.replace(_SPACE, " ") for word in text.split(" ")], run.out, err.replace(_SPACE.encode(), b" ")


def _quote(argument: str) -> str:
    return quote_argument(argument) if os.name == "nt" else re.sub(r"""([\\"' \t])""", r"\\\1", argument)
