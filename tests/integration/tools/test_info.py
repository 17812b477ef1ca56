"""`typemerge info`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import typemerge
from typemerge.pdb.container.reader import FileSlices

from support import records as r
from support import symbols as s
from support.full_pdb import GUID, STREAMS, FullPdb, image
from support.pdbs import Pdb, server_pdb
from support.running import cli, put

KEY = "030201000504070608090A0B0C0D0E0F2"  # With the DBI's age, and not the info stream's 3.


def test_a_pdb_and_its_image_are_described():
    full = FullPdb()
    full.modules[1].symbols[:0] = [s.objname("* Linker *"), s.compile3("Microsoft (R) LINK")]
    full.edit("dbi", lambda dbi: dbi.replace(b"b.obj\0b.obj\0", b"* Linker *\0\0"))
    files = put("app.pdb", full.build()), put("app.exe", image())
    status, out, _ = cli("info", *files, "--sources", "--modules", "--streams", "--json", "info.json")
    assert status == 0 and all(text in out for text in (KEY, "yes: app.pdb", "header.h", "module a.obj", "frame data"))
    report = json.loads(Path("info.json").read_text())
    (pdb,), (exe,) = report["pdbs"], report["images"]
    facts = [pdb[name] for name in ("key", "age", "container", "page_size", "machine", "writer", "stripped")]
    assert facts == [KEY, 2, "MSF", 512, "x64", "Microsoft (R) LINK 19.0.0", False]
    counts = {part["name"]: part["items"] for part in pdb["contents"]}
    assert [counts[name] for name in ("types", "ids", "modules", "globals", "publics")] == [4, 5, 2, 3, 3]
    assert sum(part["bytes"] for part in pdb["contents"]) == sum(Pdb("app.pdb").sizes)
    assert [source["path"] for source in pdb["sources"]] == ["a.cpp", "b.cpp", "header.h"]
    assert [module["files"] for module in pdb["modules"]] == [2, 1]
    assert len(pdb["streams"]) == len(STREAMS) and "(unknown)" not in out
    assert exe["key"] == "000000002000" and report["match"]
    assert exe["pdb"] == {"path": "app.pdb", "guid": pdb["guid"], "age": 2, "key": KEY}


@pytest.mark.parametrize("wanted", [{"age": 3}, {"guid": bytes(16)}, {"guid": None}])
def test_another_image_does_not_match(wanted):
    exe = put("app.exe", image(**wanted))
    status, out, _ = cli("info", put("app.pdb", FullPdb().build()), exe)
    assert status == 1 and out.split()[-2:] == ["match", "no"]
    assert cli("info", exe).status == 0 and typemerge.info(exe).match is None


def test_a_type_server_has_the_age_of_its_info_stream():
    (pdb,) = typemerge.info(put("x.pdb", server_pdb(GUID, [r.pointer(r.INT)], age=26)), sources=True).pdbs
    assert (pdb.key, pdb.machine, pdb.sources) == (KEY[:-1] + "1a", "", ())


def test_the_summary_reads_little(monkeypatch):
    full = FullPdb()
    for stream in ("tpi", "ipi", "dbi", "records", "names", "publics", "a.obj"):
        full.edit(stream, lambda data: data + bytes(100_000))
    read, sizes = FileSlices.__getitem__, []
    monkeypatch.setattr(FileSlices, "__getitem__", lambda f, part: sizes.append(len(read(f, part))) or read(f, part))
    typemerge.info(put("app.pdb", full.build()))
    assert 0 < sum(sizes) < 10_000


def test_extracted_bytes_are_exact():
    content = bytes(range(256)) + b"\r\n"
    typemerge.edit(put("app.pdb", FullPdb().build()), "app.pdb", streams={"blob": put("blob", content)})
    command = [sys.executable, "-m", "typemerge", "info", "app.pdb", "--extract", "blob"]
    assert subprocess.run(command, capture_output=True).stdout == content
    assert cli("info", "app.pdb", "--extract", "blob", "-o", "copy") == (0, "", "")
    assert Path("copy").read_bytes() == content


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["app.pdb", "--extract", "absent"], 1, "no stream or embedded file is called absent"),
        (["app.pdb", "--extract", "/names", "-o", "app.pdb"], 1, "refusing to overwrite"),
        (["app.pdb", "--extract", "/names", "--json", "-"], 2, "both need standard output"),
        (["app.exe", "--extract", "/names"], 2, "exactly one PDB"),
        (["app.pdb", "-o", "x"], 2, "needs --extract"),
        (["notes.txt"], 1, "not a PDB, an EXE or a DLL: the file is a text file"),
        (["cut.pdb"], 1, "cut short"),
    ],
)
def test_refusals(arguments, status, message):
    data = FullPdb().build()
    for file in (("app.pdb", data), ("cut.pdb", data[:-600]), ("app.exe", image()), ("notes.txt", "text")):
        put(*file)
    outcome = cli("info", *arguments)
    assert outcome.status == status and message in outcome.err


def test_names_cannot_drive_the_terminal():
    full = FullPdb()
    full.strings = full.strings.replace(b"a.cpp", b"\x1b[2J\xff")
    assert "\\x1b[2J\\xff" in cli("info", put("app.pdb", full.build()), "--sources").out
