"""Links a random program through the drop-in, with no map, and judges our PDB by the linker's own."""

import json
import os
import subprocess
from pathlib import Path
from unittest.mock import patch

import pefile

import typemerge
from typemerge._dropin.job import DropIn
from typemerge._request import Request

from support.debug_info import DebugInfo
from support.random_links import Verdict, described_differences
from support.replay import neutral_folders, replaced
from support.running import put

_NEEDS_A_MAP = ("/opt:", "/order", "/wrap", "/functionpadmin")
_NOT_FOR_LINK_EXE = ("/delayload", "/driver", "/subsystem", "/align", "/filealign")


def judge_computed(seed, programs, linker):
    """Apart from the kinds of `Verdict`, "mapped" means that the drop-in needed a map or the linker's PDB."""
    link, is_lld = programs.draw(seed), "lld" in Path(linker).name
    flags = [flag for flag in link.flags if not flag.startswith(_NEEDS_A_MAP + (() if is_lld else _NOT_FOR_LINK_EXE))]
    flags += [f"/opt:{'ref' if '/opt:ref' in ' '.join(link.flags) else 'noref'},noicf"]
    flags += ["/debug"] if is_lld else ["/subsystem:console", "/incremental:no", "/debug", "/nologo"]
    threads = [put("tls.obj", programs.of(seed).threads.read_bytes())] if seed % 2 or not is_lld else []
    put("link.rsp", "\n".join([*link.inputs, *threads, *flags]))
    if subprocess.run([linker, "@link.rsp", "/out:its.exe"], capture_output=True, timeout=120).returncode:
        return Verdict("unlinked", [])
    settings = {"TYPEMERGE_LINKER": str(linker), "TYPEMERGE_LOG": "log", "XDG_CACHE_HOME": str(programs.folder)}
    with patch.dict(os.environ, settings), patch("typemerge._dropin.job.replay"):
        DropIn(Request(["@link.rsp", "/out:our.exe"]), lambda *_: None, print).run()
    log = json.loads(Path("log").read_text())
    if (log["addresses"], log["links"]) != ("computed", 1):
        return Verdict("mapped", [log["why_a_map"] or log["reason"]])
    if findings := typemerge.verify("our.pdb", image="our.exe", jobs=1).findings:
        return Verdict("unsound", list(map(str, findings)))
    wrong = [*described_differences("our.pdb", "its.pdb"), *differing_contributions("our.pdb", "its.pdb", is_lld)]
    return Verdict("wrong" if wrong else "same", wrong)


def differing_contributions(ours, theirs, is_lld=True):
    """Every section of an object must have the linker's address and module. Each PDB lies beside its image.

    The two images differ in the size of their debug records. So behind that record, only order and sizes must agree.
    """
    record = _image_of(theirs).OPTIONAL_HEADER.DATA_DIRECTORY[6].VirtualAddress
    mine, reference = (_contributions(path, record, is_lld) for path in (ours, theirs))
    for section in sorted(mine.keys() | reference.keys()):
        own, other = mine.get(section, []), reference.get(section, [])
        if own != other:
            first = next((pair for pair in zip(own, other, strict=False) if pair[0] != pair[1]), (len(own), len(other)))
            yield f"section {section}: we have {first[0]}, and the linker has {first[1]}"


def _image_of(pdb):
    return pefile.PE(data=Path(pdb).with_suffix(".exe").read_bytes(), fast_load=True)


def _contributions(pdb, record, is_lld):
    image, found = _image_of(pdb), {}
    for number, offset, size, _, module, _ in sorted(DebugInfo(pdb).contributions):
        section = image.sections[number - 1]
        is_moved = 0 <= record - section.VirtualAddress <= offset
        is_sorted = not is_lld and section.Name.startswith(b".pdata")  # link.exe's are from before it sorts the table.
        if size and module.lower().endswith((".obj", ".o")) and "typemerge-reserve" not in module and not is_sorted:
            name = os.path.abspath(module.replace("\\", "/").removeprefix("Z:"))  # As Wine spells a path.
            found.setdefault(number, []).append((None if is_moved else offset, size, replaced(name, neutral_folders())))
    return found
