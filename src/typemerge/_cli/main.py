"""The `typemerge` command."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import NoReturn

import click

from typemerge._base.errors import UsageError
from typemerge._base.version import VERSION
from typemerge._cli import commands
from typemerge._cli.process import exit_status, run_process
from typemerge._response import expand_response_files, sources_of


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        import pkgutil

        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = f"{commands.__name__}.{cmd_name.replace('-', '_')}"
        is_name = all(word.isalpha() for word in cmd_name.split("-"))
        return import_module(module).command if is_name and find_spec(module) else None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(VERSION, message="typemerge %(version)s")
def typemerge() -> None:
    """Merge the CodeView debug info of COFF objects into a PDB.

    Given only objects, the PDB holds types and no addresses. Given also the image and the linker's map, it holds
    all that a debugger needs to step through the program.

    \b
    Examples:
      typemerge link a.obj b.obj -o out.pdb
      typemerge link @objs.rsp --image app.exe --map app.map --stamp -o app.pdb
    """


def main(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status."""
    return exit_status(lambda: _dispatch(arguments))


def _dispatch(arguments: Sequence[str]) -> int:
    expanded = expand_response_files(arguments)
    try:
        status = typemerge.main(expanded, "typemerge", standalone_mode=False, obj=sources_of(*expanded))
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        message = " ".join(error.format_message().split()).rstrip(".")
        command = error.ctx.command_path if error.ctx else "typemerge"
        raise UsageError(f"{message[:1].lower()}{message[1:]} (see '{command} --help')") from None
    return status if isinstance(status, int) else 0


def run() -> NoReturn:
    run_process(lambda: main(sys.argv[1:]))
