"""Other readers see the same frames in a PDB that was reduced to its lines, whoever linked it."""

import re
from pathlib import Path

import pytest

import typemerge

from support.program import INPUTS, build_objects, link_program
from support.running import link
from support.tools import SAMPLES, llvm, run

CODE = range(0x1000, 0x1300)


def frames():
    debuginfo = pytest.importorskip("symbolic.debuginfo")
    (pdb,) = debuginfo.Archive.from_bytes(Path("app.pdb").read_bytes()).iter_objects()
    cache = pdb.make_symcache()
    by_symbolic = [[(f.symbol, f.full_path, f.line) for f in cache.lookup(address)] for address in CODE]
    return by_symbolic, run(llvm("llvm-symbolizer"), "--obj=app.exe", "--relative-address", *map(hex, CODE))


@pytest.mark.parametrize("linker", ["typemerge", "lld"])
def test_frames_and_lines_stay_and_variables_go(linker):
    build_objects("x64", "-O2")
    if linker == "lld":
        link_program(INPUTS, "/debug", "/pdbaltpath:app.pdb")
    else:
        link(INPUTS, "app.pdb", **link_program(), stamp=True, pdb_alt_path="app.pdb")
    before = frames()
    assert any(len(stack) > 1 for stack in before[0]) and "shared.h" in before[1]
    result = typemerge.edit("app.pdb", "app.pdb", keep="lines", embed_sources=".", strict=True)
    assert frames() == before and typemerge.verify("app.pdb", image="app.exe").ok
    dump = run(llvm("llvm-pdbutil"), "dump", "-symbols", "-globals", "-types", "app.pdb")
    assert not re.search("S_LOCAL|DATA32|S_UDT|LF_FIELDLIST", dump)
    injected = run(
        llvm("llvm-pdbutil"), "pretty", "-native", "-injected-sources", "-injected-source-content", "app.pdb"
    )
    assert "int choose(int n) {" in injected and all(path in injected for path in result.embedded_sources)


@pytest.mark.parametrize("pdb", sorted(SAMPLES.glob("*/linkexe/*.pdb")), ids=lambda path: path.name)
@pytest.mark.parametrize("keep", [None, "publics", "lines"])
def test_link_exes_pdbs_stay_sound(pdb, keep):
    typemerge.edit(pdb, "out.pdb", keep=keep, streams={"more": __file__}, compress=keep is None)
    before, after = typemerge.info([pdb, "out.pdb"]).pdbs
    assert before.key == after.key and not typemerge.verify("out.pdb").findings
