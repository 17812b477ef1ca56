"""Four readers of PDBs give the right answers for an image that was linked with no debug info and then stamped."""

import re
from pathlib import Path

import pytest

from support.program import INPUTS, SOURCES, build_objects, link_program
from support.running import link, put
from support.tools import llvm, run


def line_of(source, text):
    return next(number for number, line in enumerate(SOURCES[source].split("\n"), 1) if text in line)


def address_of(name):
    return int(re.search(rf" {re.escape(name)} +([0-9a-f]{{16}})", Path("app.map").read_text())[1], 16)


@pytest.fixture(autouse=True)
def stamped(own_folder):
    build_objects()
    link(INPUTS, "app.pdb", **link_program(), stamp=True, pdb_alt_path="app.pdb", stripped="public.pdb", strict=True)


def symbolize(address):
    words = run(llvm("llvm-symbolizer"), "--obj=app.exe", hex(address)).split()
    return [(function, Path(place).name) for function, place in zip(words[::2], words[1::2], strict=True)]


def inlined_address():
    start = address_of("inlines")
    return next(address for address in range(start, start + 64) if len(symbolize(address)) == 2)


def test_llvm_symbolizer_finds_inlined_frames():
    assert symbolize(address_of("inlines")) == [("inlines", f"main.cpp:{line_of('main.cpp', 'int inlines')}:0")]
    assert symbolize(inlined_address()) == [
        ("deep", f"shared.h:{line_of('shared.h', '*p * 3')}:0"),
        ("inlines", f"main.cpp:{line_of('main.cpp', 'deep(p)')}:0"),
    ]


def test_a_stripped_pdb_names_functions_and_holds_no_secrets():
    Path("public.pdb").replace("app.pdb")
    assert symbolize(address_of("inlines") + 2) == [("inlines", "??:0:0")]
    assert not re.search(rb"main\.cpp|hidden|second\0\xf1|once", Path("app.pdb").read_bytes())
    assert "Is stripped: true" in run(llvm("llvm-pdbutil"), "dump", "-summary", "app.pdb")


def test_lldb_shows_a_type_a_breakpoint_and_a_value():
    commands = ["type lookup Pair", "breakpoint set --name choose", "target variable pair hidden"]
    out = run(llvm("lldb"), "--no-lldbinit", "--batch", "--source", put("commands", "\n".join(commands)), "app.exe")
    assert re.search(r"struct Pair \{\s+int first;\s+long long second;", out)
    assert re.search(rf"Breakpoint 1: where = app.exe`.*choose.* at choose.cpp:{line_of('choose.cpp', 'switch')}", out)
    assert re.search(r"pair = \(first = 42, second = 7\)", out)
    assert "hidden = 5" in out


def test_sentrys_symbolic_finds_functions_and_lines():
    debuginfo = pytest.importorskip("symbolic.debuginfo")
    (image,), (pdb,) = (debuginfo.Archive.open(name).iter_objects() for name in ("app.exe", "app.pdb"))
    assert image.debug_id == pdb.debug_id
    frames = pdb.make_symcache().lookup(inlined_address() - 0x140000000)
    assert [(frame.symbol.split("(")[0], Path(frame.full_path).name, frame.line) for frame in frames] == [
        ("deep", "shared.h", line_of("shared.h", "*p * 3")),
        ("inlines", "main.cpp", line_of("main.cpp", "deep(p)")),
    ]


def test_winedbg_stops_at_a_breakpoint_with_a_backtrace(wine):
    out = wine("winedbg", "app.exe", input="break choose\ncont\nbt\nquit\n").stdout
    assert "Stopped on breakpoint 1" in out
    assert re.search(rf"0 0x\w+ choose.*choose.cpp:{line_of('choose.cpp', 'int choose')}\]", out)
    assert re.search(rf"1 0x\w+ main.*main.cpp:{line_of('main.cpp', 'int sum')}\]", out)
