"""What Microsoft's reader finds in PDBs. The DLL is not ours to ship, so without it a test skips, in CI too.

ours, theirs = dia_facts("out.pdb", "lld.pdb")      each call takes a second or more, so pass all PDBs at once
assert not errors(ours) and not missing_facts(theirs, ours)
assert "imported" in names(ours, "Thunk by address")
"""

import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from typemerge._tools.dia.compare import missing_facts
from typemerge._tools.dia.facts import DLL_VARIABLE, PYTHON_VARIABLE, read_facts

__all__ = ["dia_facts", "dia_settings", "errors", "missing_facts", "names"]

HOME = Path.home() / ".cache" / "typemerge-dia"


def dia_settings():
    """The variables with which the product finds DIA."""
    defaults = {DLL_VARIABLE: HOME / "msdia140.dll"}
    if os.name != "nt":
        defaults[PYTHON_VARIABLE] = HOME / "python" / "python.exe"
    settings = {name: os.environ.get(name) or str(path) for name, path in defaults.items()}
    for name, path in settings.items():
        if not os.path.isfile(path):
            pytest.skip(f"set {name} for Microsoft's DIA")
    if os.name == "nt":
        pytest.importorskip("comtypes")
    elif not shutil.which("wine"):
        pytest.skip("install wine")
    elif HOME.is_dir():
        settings["WINEPREFIX"] = str(HOME / "prefix")
    return settings


def dia_facts(*pdbs, one_in=1):
    """A set of `Fact` for each PDB."""
    with mock.patch.dict(os.environ, dia_settings()):
        return list(read_facts(list(map(str, pdbs)), one_in))


def errors(facts):
    return sorted(fact for fact in facts if fact.topic == "error")


def names(facts, topic):
    return {fact.name for fact in facts if fact.topic == topic}
