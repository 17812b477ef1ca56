"""`typemerge cmake-dir`."""

import os
from pathlib import Path

import click


@click.command("cmake-dir")
def command() -> None:
    """Print the folder of the CMake module.

    \b
    Example:
      cmake -B build "-DCMAKE_PROJECT_INCLUDE=$(typemerge cmake-dir)/UseTypemerge.cmake"
    """
    # CMake takes a backslash for an escape, and reads UTF-8 whatever the console's code page.
    click.echo(os.fsencode((Path(__file__).parents[1] / "cmake").as_posix()))
