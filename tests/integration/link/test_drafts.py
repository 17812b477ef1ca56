"""Modules that are drafted while the linker runs. `drafts_used` holds each PDB against one that had no drafts."""

import os
import sys
from pathlib import Path

import pytest

import typemerge
from typemerge._link.linker import FinishedLinker
from typemerge._link.modules import drafts

from support.debug_info import DebugInfo
from support.drafts import drafts_used
from support.drop_in import ENTRY, assert_ours, drop_in, lld, script
from support.program import INPUTS, LOOSE, TARGETS, build_objects, compile_source, link_program
from support.records import kind_of
from support.running import put
from support.tools import llvm, run

WITH_SCOPES = """
Shared %(name)s_data;
static Shared %(name)s_static;
__declspec(noinline) int %(name)s(int n) {
    __annotation(L"in %(name)s");
    for (volatile int i = 0; i < n; i++) { volatile int inner = i; n += inner + %(name)s_static.x++; }
    return n + %(name)s_data.x;
}
"""
# A function with a debug section of its own, whose S_FILESTATIC names a string.
WITH_STRING = """
.section .text,"xr",discard,%(name)s
.globl %(name)s
%(name)s: ret
.section .debug$S,"dr",associative,%(name)s
.long 4, 0xF1, 2f - 1f
1: .short 42, 0x1110; .long 0, 0, 0, 1, 0, 0, 0; .secrel32 %(name)s; .secidx %(name)s; .byte 0; .asciz "%(name)s"
.short 14, 0x1153; .long 0x74, %(string)d; .short 0; .asciz "s"
%(more)s
.short 2, 6
2: %(subsections)s
"""
STRINGS = '.long 0xF3, 12; .asciz "", "first", "last"\n'
MAIN_SECTION = '.section .debug$S,"dr"\n.long 4\n'


def assemble(name, text):
    run(llvm("clang"), "--target=x86_64-pc-windows-msvc", "-c", put(f"{name}.s", text), "-o", f"{name}.obj")
    return f"{name}.obj"


def function(name, string=1, more="", subsections=""):
    return WITH_STRING % {"name": name, "string": string, "more": more, "subsections": subsections}


@pytest.mark.parametrize("machine", TARGETS)
@pytest.mark.parametrize("optimization", ["-O0", "-O2"])
def test_every_loose_object_is_drafted(machine, optimization):
    build_objects(machine, optimization)
    assert drafts_used(INPUTS, **link_program(INPUTS, "/debug")) == set(LOOSE)


def test_the_pdb_is_the_same_whenever_the_linker_ends():
    build_objects()
    linked = link_program(INPUTS, "/debug")
    for most in range(len(LOOSE)):
        assert drafts_used(INPUTS, most, **linked, jobs=1) == set(LOOSE[:most])


def test_drafting_ends_when_its_memory_is_full(monkeypatch):
    build_objects()
    monkeypatch.setattr(drafts, "MOST_BYTES", 100)
    assert drafts_used(INPUTS, **link_program(INPUTS, "/debug"), jobs=1) == {LOOSE[0]}


def test_an_object_that_changes_does_not_hide_the_linkers_failure(monkeypatch):
    def change(_):
        os.utime(LOOSE[0], (1, 1))
        return True

    def fail(_, meanwhile):
        meanwhile()
        raise typemerge.InputError("undefined symbol")

    build_objects()
    linked = link_program(INPUTS, "/debug")
    monkeypatch.setattr(FinishedLinker, "is_at_work", change)
    monkeypatch.setattr(FinishedLinker, "wait", fail)
    with pytest.raises(typemerge.InputError, match="undefined symbol"):
        typemerge.link(INPUTS, "app.pdb", **linked)


@pytest.mark.parametrize("machine", TARGETS)
def test_what_the_linker_drops_is_cut_out(machine):
    parts = [WITH_SCOPES % {"name": name} for name in ("dead", "kept", "also_dead", "last")]
    text = "typedef struct { int x; } Shared;" + "".join(parts) + "int main(int n) { return kept(n) + last(n); }"
    inputs = [compile_source(put("a.c", text), machine, "-O1", "-ffunction-sections", "-fdata-sections")]
    linked = link_program(inputs, "/debug", "/opt:ref")
    assert drafts_used(inputs, **linked) == {"a.obj"}
    assert {name for _, name, *_ in DebugInfo("compared.pdb").procedures} == {"kept", "last", "main"}
    assert not any(b"dead" in record for record in DebugInfo("compared.pdb").records)


def test_a_static_that_the_linker_drops_is_cut_out_of_its_function():
    variable = '.short 14, 0x110C; .long 0x74; .secrel32 %s; .secidx %s; .asciz "v"'
    left_out = ".short 14, 0x1176; .secrel32 main; .secrel32 dead; .secidx main; .secidx dead"
    more = "; ".join([variable % ("dead", "dead"), left_out, variable % ("main", "main")])
    main = function("main", more=more, subsections=STRINGS).replace(",associative,main", "")  # Or it keeps `dead`.
    inputs = [assemble("a", main + function("dead"))]
    assert drafts_used(inputs, **link_program(inputs, "/debug", "/opt:ref")) == {"a.obj"}
    assert list(map(kind_of, DebugInfo("compared.pdb").modules[0][1])) == [0x1110, 0x1153, 0x110C, 0x0006]


def test_references_to_strings_move_with_their_symbols():
    inputs = [assemble("a", MAIN_SECTION + STRINGS + function("dead") + function("main", 7))]
    assert drafts_used(inputs, **link_program(inputs, "/debug", "/opt:ref")) == {"a.obj"}
    info = DebugInfo("compared.pdb")
    assert info.modules[0][1][1][8:12] == info.strings.index(b"last\0").to_bytes(4, "little")
    assert b"first" not in info.strings


def test_a_wrong_guess_costs_only_that_draft():
    """The linker sees the objects in another order, and so takes `twice` from the other one."""
    build_objects()
    linked = link_program([LOOSE[1], LOOSE[0], *INPUTS[2:]], "/debug")
    assert drafts_used(INPUTS, **linked) == set(LOOSE) - {"choose.obj"}


@pytest.mark.parametrize(
    "odd",
    [
        {},
        {"more": ".short 10, 0x113E; .secrel32 main; .long 0"},  # In a type index.
        {"more": ".short 18, 0x110D; .long 0x74, 0; .short 0, 0x6161; .secrel32 main"},  # Over a name's end.
        {"more": ".short 14, 0x1108; .long 0x74; .secrel32 main; .long 0"},
        {"more": ".short 10, 0x1105; .long 0; .short 0; .secrel32 main; .short 6"},  # Across two records.
        {"more": ".short 2, 6; .short 10, 0x1107; .long 0x74; .secidx main; .short 0; .short 22, 0x1103; .fill 20"},
        {"more": ".short 10, 0x1105; .long main - .; .long 0"},  # Of a kind that debug info has no use for.
        {"more": ".short 10, 0x1176; .long main - .; .long 0"},  # The same, in a record that is left out.
        {"more": "9: .short 10, 0x1176; .long 0, 0; .reloc 9b + 2, secidx, main"},  # In such a record's kind.
        {"more": ".short 10, 0x115A; .secidx main; .short 0; .long 0x1000"},  # In a count of indices.
        {"more": ".short 14, 0x1153; .long 0x74; .secidx main; .short 0, 0, 0"},  # In a reference to a string.
        {"more": ".short 22, 0x1103; .fill 20"},  # A scope stays open.
        {"subsections": ".long 0xF4, 8, 1, 0"},  # Other sections may need these checksums.
        {"subsections": ".long 0xF6, 16, 0; .secrel32 main; .long 0, 0"},
    ],
)
def test_an_odd_section_is_left_to_the_usual_way(odd):
    inputs = [assemble("a", MAIN_SECTION + STRINGS + function("main", **odd))]
    assert bool(drafts_used(inputs, **link_program(inputs), stamp=True)) == (not odd)


def test_a_typedef_stays_if_the_draft_that_had_it_first_is_refused():
    """It is refused for a label in code that the linker dropped."""
    typedef = '.long 0xF1, 12; .short 10, 0x1108; .long 0x74; .asciz "Int"\n'
    label = '.long 0xF1, 16; .short 14, 0x1105; .secrel32 dead; .secidx dead; .byte 0; .asciz "here"\n'
    first = assemble("a", MAIN_SECTION + STRINGS + typedef + label + function("dead") + function("main"))
    inputs = [first, assemble("b", MAIN_SECTION + typedef)]
    assert drafts_used(inputs, **link_program(inputs, "/debug")) == {"a.obj", "b.obj"}
    assert drafts_used(inputs, **link_program(inputs, "/debug", "/opt:ref")) == {"b.obj"}
    assert sum(record.endswith(b"Int\0") for record in DebugInfo("compared.pdb").records) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in linker reads /proc")
def test_the_drop_in_drafts_while_the_linker_is_at_work():
    build_objects()
    arguments = [*INPUTS, *ENTRY, "/debug", "/out:app.exe", "/timestamp:1"]
    assert_ours(drop_in(*arguments))
    plain = Path("app.pdb").read_bytes()
    wait = "for _ in $(seq 600); do grep -q _draft /proc/$PPID/maps && break; sleep 0.1; done"
    slow = script("slow/lld-link", f'case "$*" in *app.exe*) {wait}; esac\nexec {lld()} "$@"')
    assert "draft modules" in drop_in(*arguments, "/time", TYPEMERGE_LINKER=slow).stdout
    assert Path("app.pdb").read_bytes() == plain
