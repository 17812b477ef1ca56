import json
import random
import re
import subprocess
import sys

import pytest

import typemerge

from support import records as r
from support.compiled import MINGW, MSVC, compiled
from support.pdbs import server_pdb
from support.running import cli, link, put, put_objects
from support.tools import FIXTURES, llvm, run, sample_cases

OBJECTS = [FIXTURES / name for name in ("a.obj", "b.obj", "c.obj")]
GUID = bytes(range(16))


def layout(inputs, name):
    (record,) = typemerge.dump(inputs, names=name)
    return [(f.declaration or f.kind, f.offset, f.size) for f in record.fields]


def as_pdbutil_sees_it(pdb):
    """For each definition: its size, its (name, offset, first bit, bits) members, and the offsets of its bases."""
    text = run(llvm("llvm-pdbutil"), "dump", "-types", pdb)
    parts = re.split(r"^ *(0x[0-9A-F]+) \| ", text, flags=re.MULTILINE)
    records = {int(index, 16): body for index, body in zip(parts[1::2], parts[2::2], strict=True)}

    def listed(index):
        body = records.get(int(index, 16), "")
        return body + "".join(map(listed, re.findall(r"continuation = (0x\w+)", body)))

    def bits(index):
        found = re.match(r"LF_BITFIELD.*\n.*bit offset = (\d+), # bits = (\d+)", records.get(int(index, 16), ""))
        return tuple(map(int, found.groups())) if found else (None, None)

    layouts = {}
    for index, body in records.items():
        if body.startswith(("LF_CLASS ", "LF_STRUCTURE ", "LF_UNION ")) and "forward ref" not in body:
            fields = "".join(map(listed, re.findall(r"field list: (0x\w+)", body)))
            members = re.findall(r"LF_MEMBER \[name = `(.*)`, Type = (0x\w+).*, offset = (\d+)", fields)
            layouts[index] = (
                int(re.search(r"sizeof (\d+)", body)[1]),
                {(name, int(offset), *bits(of)) for name, of, offset in members},
                sorted(map(int, re.findall(r"LF_BCLASS\s+type = .*, offset = (\d+)", fields))),
            )
    return layouts


def check_against_pdbutil(pdb):
    theirs = as_pdbutil_sees_it(pdb)
    for record in typemerge.dump(pdb, indices=theirs) if theirs else ():
        members = {(f.name, f.offset, f.bit_offset, f.bit_size) for f in record.fields if f.kind == "member"}
        bases = [f.offset for f in record.fields if f.kind == "base"]
        assert (record.size, members, bases) == theirs[record.type_index], record.text
        assert all(f.offset + f.size <= record.size for f in record.fields if f.size and f.offset), record.text
    return len(theirs)


def test_layouts_agree_with_pdbutil():
    many = "struct Many {" + "".join(f"char member_number_{n}[{n % 40 + 1}];" for n in range(3000)) + "};"
    source = f"#include <map>\n#include <sstream>\nstd::map<int, std::string> m; std::stringstream s;\n{many}"
    link([compiled("big.cpp", source, target=MINGW), *OBJECTS])
    assert check_against_pdbutil("out.pdb") > 100
    assert len(layout("out.pdb", "Many")) == 3000


@pytest.mark.parametrize("folder", sample_cases())
def test_layouts_in_microsofts_pdbs_agree_with_pdbutil(folder):
    if not sum(map(check_against_pdbutil, folder.rglob("*.pdb"))):
        pytest.skip("no PDB in it defines a class")


@pytest.mark.parametrize("target", [MSVC, "i686-pc-windows-msvc"])
def test_sizes_and_declarations_compile_to_the_same_layout(target):
    declarations = [
        "char c", "const char *const *text", "int (*callback)(int, ...)", "short grid[2][3]", "double (*rows)[4]",
        "void (*table[2])(P &)", "int P::*field", "void (P::*method)(int)", "volatile E e", "P points[3]", "bool b",
        "wchar_t w", "unsigned long long big", "P &&moved",
    ]  # fmt: skip
    types = f"struct P {{ int x; char y; }}; enum E : short {{}}; struct S {{ {'; '.join(declarations)}; }};"
    (record,) = typemerge.dump(compiled("s.cpp", types, target=target), names="S")
    members = [field for field in record.fields if field.kind == "member"]
    assert [member.declaration for member in members] == declarations
    assert sum(field.size for field in record.fields) == record.size
    checks = [
        f"static_assert(__builtin_offsetof(S, {m.name}) == {m.offset} && sizeof(S::{m.name}) == {m.size});"
        for m in members[:-1]
    ]
    compiled("check.cpp", types + "".join(checks), target=target)


def test_bases_take_only_their_own_room():
    source = """
    struct Empty {}; struct V { double v; };
    struct Left : virtual V { int left; };
    struct Both : Left { char both; };
    struct OnEmpty : Empty { char c; int i; };
    Both both;
    """
    obj = compiled("s.cpp", source)
    assert layout(obj, "Left") == [("__vbptr", 0, 8), ("int left", 8, 4), ("virtual base V", None, 8)]
    assert layout(obj, "Both") == [
        ("base Left", 0, 12),
        ("hole", 12, 4),
        ("char both", 16, 1),
        ("virtual base V", None, 8),
    ]
    assert layout(obj, "OnEmpty") == [("base Empty", 0, 0), ("char c", 0, 1), ("hole", 1, 3), ("int i", 4, 4)]


def test_the_text_of_a_layout():
    assert cli("dump", *OBJECTS, "--name", "*Buffer<*").out.splitlines()[1:] == [
        "struct shapes::Buffer<shapes::Point,4> {  // 36 bytes, 3 unused",
        "    /* offset   size */",
        "    /*      0     32 */  shapes::Point items[4];",
        "    /*   32:0     :7 */  unsigned int used : 7;",
        "    /*   32:7     :1 */  // padding",
        "    /*     33      3 */  // padding",
        "};",
    ]


def inner_and_outer(size, outer):
    forward = r.structure("Inner", properties=0x80)
    inner = [r.structure("Inner", size=size)] if size else []
    fields = r.field_list(r.member("inner", 0x1000), r.member(outer, r.INT, 16))
    return [forward, fields, r.structure(outer, 0x1001, 20), *inner]


def test_a_member_has_the_size_that_its_own_object_gave_it():
    objects = put_objects(inner_and_outer(4, "A"), inner_and_outer(12, "B"), inner_and_outer(4, "C"))
    assert [layout(objects, name)[0][2] for name in "ABC"] == [4, 12, 4]


def test_no_hole_is_claimed_after_a_member_of_unknown_size():
    objects = put_objects(inner_and_outer(None, "A"))
    assert layout(objects, "A") == [("Inner inner", 0, None), ("int A", 16, 4)]
    assert cli("dump", *objects, "--name", "Inner").out == "0x1000 LF_STRUCTURE  struct Inner\n"


def test_a_pdb_keeps_its_indices():
    put("x.pdb", server_pdb(GUID, [r.pointer(r.INT), r.pointer(r.INT), r.pointer(0x1001)], [r.string_id("text")]))
    assert cli("dump", "x.pdb", "--index", "0x1001-4098", "--index", "0x74").out.splitlines() == [
        "0x1001 LF_POINTER  int *  -> 0x0074",
        "0x1002 LF_POINTER  int **  -> 0x1001",
        "0x0074 built-in  int",
    ]
    assert cli("dump", "x.pdb", "--ids", "--name", "t??t").out == "0x1000 LF_STRING_ID  text\n"


def test_objects_have_the_indices_of_their_pdb():
    pdb = link(OBJECTS)
    for flags, records in (([], pdb.types), (["--ids"], pdb.items)):
        dumped = json.loads(cli("dump", *OBJECTS, *flags, "--json", "-").out)
        assert [bytes.fromhex(record["data"]) for record in dumped["records"]] == records
        assert cli("dump", *OBJECTS, *flags) == cli("dump", "out.pdb", *flags)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--index", "0x1000-0xFFFFFFFFFF"], 1, "no record has the index"),
        (["--index", "ten"], 2, "'ten' is not an index"),
        (["--index", "9-1"], 2, "'9-1' is not an index"),
        (["--name", "Point"], 1, "no type is named 'Point'"),
    ],
)
def test_what_is_not_there(flags, status, message):
    outcome = cli("dump", *OBJECTS, *flags)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (status, "", 1)
    assert message in outcome.err


def test_a_closed_pipe_ends_it_quietly():
    (obj,) = put_objects([r.structure(f"S{number}") for number in range(20_000)])
    command = [sys.executable, "-m", "typemerge", "dump", obj]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"0x1000")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_cycles_and_long_chains_end():
    types = [r.pointer(0x1000), r.modifier(0x1001), r.arglist(0x1003, 0x1003), r.procedure(0x1003, 0x1002)]
    base = r.pad(b"\0\x14\3\0" + r.words(0x1005) + r.numeric(0))
    types += [r.field_list(base, r.member("self", 0x1005), r.member("m", 0x1001)), r.structure("S", 0x1004, 4)]
    status, out, _ = cli("dump", put("x.pdb", server_pdb(GUID, types)))
    assert status == 0
    assert len(out) < 10_000


def test_damaged_records_give_one_line_or_a_report():
    types, items = link(OBJECTS).records
    generator = random.Random(9)
    for _ in range(120):
        damaged = [list(types), list(items)]
        for _ in range(6):
            records = generator.choice(damaged)
            number = generator.randrange(len(records))
            kind, payload = r.kind_of(records[number]), bytearray(records[number][4:])
            if payload and generator.random() < 0.9:
                payload[generator.randrange(min(len(payload), 24))] = generator.choice([0, 1, 5, 0x10, 0x80, 0xFF])
            else:
                del payload[generator.randrange(len(payload) + 1) :]
            records[number] = r.record(kind, bytes(payload))
        put("x.pdb", server_pdb(GUID, damaged[0] + types, damaged[1]))
        for command in (["dump"], ["dump", "--ids"], ["odr"], ["stats"]):
            status, _, err = cli(*command, "x.pdb")
            assert status in (0, 1)
            assert all(line.startswith("typemerge: ") for line in err.splitlines())
