"""What surrounds DIA: finding it, outliving its crashes, and comparing its answers. None of this needs the DLL."""

import os
import sys

import pytest

from typemerge._tools.dia import facts
from typemerge._tools.dia.compare import missing_facts
from typemerge._tools.dia.facts import Fact

from support.packs import struct_object, symbols_pdb
from support.running import cli, put

STAND_IN = """
import json, sys
print("a word from Wine\\n[]")
for path in json.load(sys.stdin)["pdbs"]:
    print(json.dumps(["Compiland", path[-5:], "", "", 0, ""]))
    if path.endswith("b.pdb"):
        sys.exit("access violation")
    print("[]")
"""


def test_a_crash_is_one_pdbs_error(monkeypatch):
    monkeypatch.setenv("TYPEMERGE_DIA", put("msdia140.dll", ""))
    monkeypatch.setattr(facts, "_find_python", lambda: [sys.executable, "-u", put("stand_in.py", STAND_IN)])
    answers = [sorted(f.module or f.error_text for f in one) for one in facts.read_facts(["a.pdb", "b.pdb", "c.pdb"])]
    assert answers == [["a.pdb"], ["DIA crashed: access violation", "b.pdb"], ["c.pdb"]]


def test_what_is_missing_is_named(monkeypatch):
    pdb = put("a.pdb", symbols_pdb([]))
    for name in ("TYPEMERGE_DIA", "TYPEMERGE_DIA_PYTHON", "VSINSTALLDIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PROGRAMFILES(X86)", os.getcwd())
    assert "set TYPEMERGE_DIA to msdia140.dll" in cli("verify", "--dia", pdb).err
    assert "--dia needs a PDB" in cli("verify", "--dia", put("a.obj", struct_object("S"))).err
    monkeypatch.setenv("TYPEMERGE_DIA", "gone.dll")
    status, _, err = cli("diff", "--dia", pdb, pdb)
    assert status == 2 and "gone.dll: no such file, although TYPEMERGE_DIA names it" in err


@pytest.mark.skipif(os.name != "nt", reason="Visual Studio is for Windows")
def test_the_developer_prompts_dll_is_the_default(monkeypatch):
    dlls = [os.path.abspath(put(f"vs/DIA SDK/bin/{folder}/msdia140.dll", "")) for folder in ("amd64", "arm64", ".")]
    monkeypatch.delenv("TYPEMERGE_DIA", raising=False)
    monkeypatch.setenv("VSINSTALLDIR", os.path.abspath("vs"))
    assert facts._find_dll() in dlls


def test_any_module_may_have_an_entry_of_pdata():
    group = Fact("section", "", "", ".pdata", 16, "24")
    assert not missing_facts({group, part("a.obj", 28, 12)}, {group, part("b.obj", 28, 12)})


def part(module, start, size):
    return Fact("contribution", module, "", "", start, str(size))


def public(name, address):
    return Fact("PublicSymbol", "", "", name, address, "")


@pytest.mark.parametrize(
    ("fact", "other", "is_missing"),
    [
        (part("a.obj", 4, 8), [part("a.obj", 0, 8), part("a.obj", 8, 4)], False),
        (part("a.obj", 4, 8), [part("a.obj", 0, 8), part("a.obj", 9, 4)], True),
        (part("a.obj", 4, 8), [part("b.obj", 4, 8)], True),
        (part("* Linker *", 4, 8), [part("b.obj", 4, 8)], False),
        (part("* Linker *", 4, 8), [], True),
        (public("alias", 4), [public("name", 4)], False),
        (public("moved", 4), [public("name", 4), public("moved", 8)], True),
        (public("lost", 8), [public("name", 4)], True),
        (Fact("CompilandEnv", "* Linker *", "", "cmd", 0, "value=/debug"), [], False),
        (Fact("CompilandEnv", "a.obj", "", "cmd", 0, "value=-O2"), [], True),
    ],
)
def test_what_counts_as_missing(fact, other, is_missing):
    assert missing_facts({fact}, set(other)) == [fact] * is_missing
