"""Symbol kinds that are newer than cvinfo.h, and kinds at which Microsoft's reader gives up."""

import pytest

import typemerge

from support import records as r
from support import symbols as s
from support.debug_info import DebugInfo
from support.objects import types_object
from support.program import compile_source, link_program
from support.running import link, put

TYPES = [r.pointer(r.FLOAT), r.arglist(r.FLOAT), r.procedure(0x1000, 0x1001), r.func_id("f", 0x1002)]
MOVED = 2  # By the argument list and the function type of `main`.


def linked(*records):
    put("main.c", "int main(void) { return 0; }")
    new = put("new.obj", types_object(TYPES, more=[s.debug_s(s.symbols(*records))]))
    inputs = [compile_source("main.c"), new]
    link(inputs, **link_program(inputs), stamp=True, strict=True)
    assert not typemerge.pack(new, "packed", strict=True).warnings
    return DebugInfo("out.pdb")


def test_variables_and_ranges_are_kept_and_renumbered():
    def records(of):
        variables = (s.symbol(kind, r.words(8, of, 0, 0)) for kind in (0x1170, 0x1171, 0x1178, 0x1179, 0x117A, 0x117B))
        return [*variables, *(s.symbol(kind, r.words(0x1000) * 5) for kind in (0x1177, 0x117C, 0x117F, 0x1180))]

    assert linked(*records(0x1000)).modules[1][1] == records(0x1000 + MOVED)


@pytest.mark.parametrize("kind", [0x1176, 0x110A, 0x1117])
def test_what_stops_microsofts_reader_is_left_out(kind):
    assert linked(s.symbol(kind, bytes(12)), s.objname("abc")).modules[1][1] == [s.objname("abc")]


@pytest.mark.parametrize(
    ("kind", "of", "in_pdb", "reference"),
    [
        (0x1172, 0x1002, 0x1172, s.S_PROCREF),
        (0x1174, 0x1003, 0x1172, s.S_PROCREF),
        (0x1175, 0x1003, 0x1173, s.S_LPROCREF),
    ],
)
def test_procedures_with_wider_flags(kind, of, in_pdb, reference):
    info = linked(s.proc("\0wide", of, kind), s.end())
    assert info.modules[1][1] == [s.aligned(s.proc("\0wide", 0x1002 + MOVED, in_pdb, end=52)), s.end()]
    assert s.aligned(s.proc_ref("wide", 2, 4, reference)) in info.records
