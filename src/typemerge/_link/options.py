"""The options of a link, as its passes see them. `typemerge.link` documents them."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from typemerge._base.errors import UsageError
from typemerge._placement.report import LayoutRules


class LinkOptions(NamedTuple):
    """`typemerge.link` takes any kind of path. Here each is a string."""

    output: str
    image: str | None = None
    map: str | None = None
    layout: LayoutRules | None = None  # In place of a map. Only the drop-in gives it.
    stamp: bool = False
    pdb_alt_path: str | None = None
    stripped: str | None = None
    as_link_exe: bool = False  # Relative paths of sources stay relative, and the stripped PDB names static functions.
    types_only: bool = False
    natvis: Sequence[str] = ()
    source_links: Sequence[str] = ()
    streams: Mapping[str, str] = {}
    source_path: str | None = None
    exact: bool = False
    search_paths: Sequence[str] = ()
    page_size: int | None = None
    compress: bool = False
    incremental: bool = False
    depfile: str | None = None
    json: str | None = None

    @property
    def recorded_path(self) -> str:
        """The PDB's name in the image."""
        return self.pdb_alt_path or os.path.abspath(self.output)

    def check(self) -> None:
        for option, given, needed, present in (
            ("--image", self.image, "--map", self.map or self.layout),
            ("--map", self.map, "--image", self.image),
            ("--stamp", self.stamp, "--image", self.image),
            ("--stripped", self.stripped, "--image", self.image),
            ("--pdb-alt-path", self.pdb_alt_path, "--stamp", self.stamp),
        ):
            if given and not present:
                raise UsageError(f"{option} needs {needed}")
        if self.types_only and self.image:
            raise UsageError("--types-only and --image exclude each other")
        for name in self.streams:
            if not name or "\0" in name or name == "/names":
                raise UsageError(f"a stream cannot be called '{name}'")


def source_link_names(count: int) -> list[str]:
    """The streams in which debuggers look for so many Source Link files."""
    return [f"sourcelink${number}" for number in range(1, count + 1)]
