"""What a linker's command line asks of the PDB."""

from __future__ import annotations

import os
import re

from typemerge._base.errors import UsageError
from typemerge._base.text import base_name
from typemerge._dropin.command_line import CommandLine
from typemerge._link.options import LinkOptions


def link_options(line: CommandLine, image: str, scratch: str) -> LinkOptions:
    stem, extension = os.path.splitext(image)
    pdb = line.last("pdb") or f"{stem}.pdb"
    if not base_name(pdb):
        pdb = os.path.join(pdb, f"{base_name(stem)}.pdb")
    variables = {"%_pdb%": base_name(pdb), "%_ext%": extension[1:]}
    alt_path = re.sub("%_(pdb|ext)%", lambda m: variables[m[0].lower()], line.last("pdbaltpath") or "", flags=re.I)
    user_map = line.last("map")
    options = LinkOptions(
        output=pdb,
        image=image,
        map=os.path.join(scratch, "image.map") if user_map is None else user_map or f"{stem}.map",
        stamp=True,
        pdb_alt_path=alt_path or os.path.abspath(pdb),
        stripped=line.last("pdbstripped"),
        natvis=line.values("natvis"),
        source_links=line.values("sourcelink"),
        streams={name: path for name, _, path in (value.partition("=") for value in line.values("pdbstream"))},
        source_path=line.last("pdbsourcepath") or os.getcwd(),
        search_paths=[os.path.dirname(image) or "."],
        page_size=number_of(line, "pdbpagesize"),
        warn_of_missing_files="4099" not in line.words("ignore"),
    )
    options.check()
    return options


def number_of(line: CommandLine, option: str) -> int | None:
    value = line.last(option)
    try:
        return None if value is None else int(value, 0)
    except ValueError:
        raise UsageError(f"/{option}:{value} is not a number") from None
