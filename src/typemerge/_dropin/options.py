"""What a linker's command line asks of the PDB."""

import os
import re

from typemerge._base.errors import UsageError
from typemerge._base.text import base_name
from typemerge._dropin.linker_kind import LinkerKind
from typemerge._link.options import LinkOptions
from typemerge._request import CommandLine, incremental_setting


def pdb_name(line: CommandLine, image: str) -> str:
    stem = os.path.splitext(image)[0]
    pdb = line.last("pdb") or f"{stem}.pdb"
    return pdb if base_name(pdb) else os.path.join(pdb, f"{base_name(stem)}.pdb")


def link_options(kind: LinkerKind) -> LinkOptions:
    line, image = kind.line, kind.image
    pdb = pdb_name(line, kind.files.images[1] or image)
    own = {"_pdb": base_name(pdb), "_ext": os.path.splitext(image)[1][1:]}

    def expand(variable: re.Match[str]) -> str:
        return own[variable[1].lower()] if variable[1].lower() in own else kind.expand_variable(variable[1])

    known = {name: [] if name in kind.unknown_options else line.values(name) for name in ("pdbstream", "pdbsourcepath")}
    options = LinkOptions(
        output=pdb,
        image=kind.linked_image,
        map=kind.map if kind.why_a_map else None,
        layout=kind.layout_rules,
        stamp=True,
        pdb_alt_path=re.sub("%([^%]*)%", expand, line.last("pdbaltpath") or "") or os.path.abspath(pdb),
        stripped=kind.stripped_pdb(pdb),
        stripped_names_statics=kind.stripped_names_statics,
        natvis=line.values("natvis"),
        source_links=line.values("sourcelink"),
        streams={name: path for name, _, path in (value.partition("=") for value in known["pdbstream"])},
        source_path=next(reversed(known["pdbsourcepath"]), "") or os.getcwd(),
        search_paths=[os.path.dirname(image) or "."],
        page_size=number_of(line, "pdbpagesize"),
        incremental=_is_incremental(line),
    )
    options.check()
    return options


def _is_incremental(line: CommandLine) -> bool:
    """Not under /Brepro, since the bytes of an incremental PDB depend on the links before it."""
    setting = incremental_setting()
    return line.is_on("incremental") and not line.values("brepro") if setting is None else setting


def number_of(line: CommandLine, option: str) -> int | None:
    value = line.last(option)
    try:
        return None if value is None else int(value, 0)
    except ValueError:
        raise UsageError(f"/{option}:{value} is not a number") from None
