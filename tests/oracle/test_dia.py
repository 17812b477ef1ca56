"""`verify --dia` and `diff --dia`, with Microsoft's reader."""

import json
from pathlib import Path, PureWindowsPath

import pytest

import typemerge

from support.debug_info import DebugInfo, name_at
from support.dia import dia_facts, dia_settings, errors, names
from support.running import cli, link, put
from support.tools import FIXTURES


@pytest.fixture
def pdb(monkeypatch):
    """The fixtures' PDB, in a folder whose name a command line or a code page could spoil."""
    for name, value in dia_settings().items():
        monkeypatch.setenv(name, value)
    objects = [FIXTURES / name for name in ("a.obj", "b.obj", "c.obj")]
    image = put("é 漢 & co/app.exe", (FIXTURES / "app.exe").read_bytes())
    link(objects, "é 漢 & co/a.pdb", image=image, map=FIXTURES / "app.map", stamp=True)
    return Path("é 漢 & co/a.pdb")


def with_kind(pdb, kind, name):
    """A copy in which the first local of c.obj has another kind."""
    local = next(record for record in DebugInfo(pdb).modules[2][1] if record[2:4] == b"\x3e\x11")
    data = bytearray(pdb.read_bytes())
    at = data.index(local)
    data[at + 2 : at + 4] = kind.to_bytes(2, "little")
    return put(name, data), name_at(local, 10)


def test_the_facts_are_the_pdbs(pdb):
    (facts,), info = dia_facts(pdb), DebugInfo(pdb)
    assert not errors(facts)
    functions = {(name, 0x1000 + offset) for _, name, _, offset, _ in info.procedures}
    for topic in ("Function by name", "Function by address", "line by address"):
        assert {(fact.name, fact.address) for fact in facts if fact.topic == topic} == functions
    assert names(facts, "line") == {f"{PureWindowsPath(file).name}:{line}" for file, line, _, _ in info.lines}
    assert names(facts, "PublicSymbol by name") == {name for name, _, _ in info.publics}
    assert {fact.name for fact in facts if fact.topic == "Data" and "memset" in fact.scope} == {"to", "byte", "size"}
    assert names(facts, "UDT") and any(fact.scope.startswith("type ") for fact in facts)


def test_verify_reports_what_only_dia_refuses(pdb):
    refused, _ = with_kind(pdb, 0x1176, "refused.pdb")
    assert typemerge.verify(refused).ok
    status, out, _ = cli("verify", "--dia", pdb, refused, put("cut.pdb", pdb.read_bytes()[:5000]), "--json", "-")
    findings = [(f["file"], f["part"], f["message"]) for f in json.loads(out)["findings"] if f["rule"] == "dia"]
    assert (status, findings[0][:2]) == (1, ("refused.pdb", "module c.obj"))
    assert findings[0][2] == "DIA cannot list the symbols: it calls the PDB corrupt (0x806d000e)"
    assert findings[1][0] == "cut.pdb" and findings[1][2].startswith("DIA cannot read the file") and len(findings) == 2


def test_diff_lists_what_dia_finds_only_in_the_first(pdb):
    less, local = with_kind(pdb, 0x0007, "less.pdb")
    result = typemerge.diff(pdb, less, dia=True)
    assert result.dia_facts > result.dia_missing > 0
    assert {(d.name, d.module) for d in result.differences if d.kind == "DIA Data"} == {(local, "c.obj")}
    status, out, _ = cli("diff", "--dia", pdb, pdb)
    assert status == 0 and "and 0 of them not in" in out


def test_a_file_that_is_not_dia(pdb, monkeypatch):
    monkeypatch.setenv("TYPEMERGE_DIA", put("other.dll", "text"))
    status, _, err = cli("verify", "--dia", pdb)
    assert status == 1 and "other.dll: cannot be loaded by" in err
