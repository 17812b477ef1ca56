"""Rewriting objects and archives."""

import io
import re
import struct
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from typemerge._base.errors import Malformed
from typemerge.coff.archive import members
from typemerge.coff.archive_writer import ArchiveWriter
from typemerge.coff.rewrite import rewrite_object

from support.objects import SECTION, archive, coff, sections_of
from support.running import put
from support.tools import FIXTURES, llvm, run

NEW = (b".new", b"added")
FIELDS = ("name", "virtual_size", "address", "size", "data", "relocations", "lines", "count", "line_count", "flags")


def header(data, number):
    return dict(zip(FIELDS, SECTION.unpack_from(data, 20 + SECTION.size * (number - 1)), strict=True))


def with_header(data, number, /, **fields):
    data = bytearray(data)
    SECTION.pack_into(data, 20 + SECTION.size * (number - 1), *(header(data, number) | fields).values())
    return data


def assemble(source):
    run(llvm("llvm-mc"), "-triple=x86_64-windows-msvc", "-filetype=obj", put("in.s", source), "-o", "in.obj")
    return Path("in.obj").read_bytes()


def number_of(data, name):
    return [found for found, _ in sections_of(data)].index(name) + 1


@given(st.lists(st.tuples(st.binary(max_size=9), st.none() | st.just("remove") | st.binary(max_size=9))), st.booleans())
def test_any_mix_of_changes(plan, bigobj):
    before = coff([(f"s{n}", data) for n, (data, _) in enumerate(plan, 1)], bigobj=bigobj)
    contents = {n: change for n, (_, change) in enumerate(plan, 1) if isinstance(change, bytes)}
    remove = [n for n, (_, change) in enumerate(plan, 1) if change == "remove"]
    after = rewrite_object(before, contents=contents, names=dict.fromkeys(contents, b"x"), remove=remove, add=NEW)
    kept = [("x", contents[n]) if n in contents else (f"s{n}", data) for n, (data, _) in enumerate(plan, 1)]
    expected = [section for n, section in enumerate(kept, 1) if n not in remove] + [(".new", b"added")]
    assert sections_of(bytes(after)) == expected
    assert len(after) == len(coff(expected, bigobj=bigobj))


@pytest.mark.parametrize("name", ["a.obj", "x86/b.obj", "arm64/c.obj"])
def test_removing_undoes_adding(name):
    before = (FIXTURES / name).read_bytes()
    assert rewrite_object(rewrite_object(before, add=NEW), remove=[len(sections_of(before)) + 1]) == before


@pytest.mark.parametrize("pointer", [0, 100])
def test_bss_has_a_size_and_no_data(pointer):
    before = with_header(coff([(".bss", b"", 0x80), (".a", b"abc")]), 1, size=1 << 30, data=pointer)
    after = rewrite_object(before, contents={2: b"longer"}, add=NEW)
    assert (header(after, 1)["size"], bool(header(after, 1)["data"])) == (1 << 30, bool(pointer))
    assert sections_of(bytes(after))[1:] == [(".a", b"longer"), (".new", b"added")]


def test_overlapping_sections_keep_what_they_share():
    before = coff([(".a", b"abcdef"), (".b", b""), (".c", b"")])
    start = header(before, 1)["data"]
    before = with_header(with_header(before, 2, data=start + 1, size=2), 3, data=start + 4, size=2)
    assert sections_of(bytes(rewrite_object(before, contents={3: b"EF"}, remove=[2]))) == [
        (".a", b"abcdef"),
        (".c", b"EF"),
    ]
    assert sections_of(bytes(rewrite_object(before, remove=[1]))) == [(".b", b"bc"), (".c", b"ef")]
    with pytest.raises(Malformed, match="overlaps the headers"):
        rewrite_object(with_header(before, 2, data=4), add=NEW)


def test_chks64_stays_last_with_an_entry_for_each_section():
    before = coff([(".a", b"a"), (".b", b"b"), (".c", b"c"), (".chks64", b"A" * 8 + b"B" * 8 + b"C" * 8 + bytes(8))])
    after = sections_of(bytes(rewrite_object(before, contents={3: b"z"}, remove=[1], add=NEW)))
    assert [name for name, _ in after] == [".b", ".c", ".new", ".chks64"]
    kept, changed, added, own = struct.unpack("8s8s8s8s", after[-1][1])
    assert (kept, own) == (b"B" * 8, bytes(8))
    assert len({changed, added, b"C" * 8, bytes(8)}) == 4


def test_a_full_plain_object_is_refused():
    count = 0xFEFF
    full = struct.pack("<HHIIIHH", 0x8664, count, 0, 0, 0, 0, 0) + bytes(SECTION.size * count)
    with pytest.raises(Malformed, match="/bigobj"):
        rewrite_object(full, add=NEW)


@pytest.mark.parametrize("functions", [3, 33_000], ids=["plain", "bigobj"])
def test_the_linked_image_does_not_change(functions):
    source = '.section .gone,"drD"\n.long 1\n.section .grown,"drD"\n.long 2\n'
    for n in range(functions):
        source += f'.section .text,"xr",discard,f{n}\n.globl f{n}\nf{n}: .long {n}\n'
        source += f'.section .rdata,"dr",associative,f{n}\n.long {n}\n'
    source += f".data\n.rept 70000\n.quad f{functions - 1}\n.endr\n"  # More relocations than a header can count.
    before = assemble(source)
    grown = number_of(before, ".grown")
    after = rewrite_object(before, contents={grown: b"12345678"}, remove=[number_of(before, ".gone")], add=NEW)
    images = []
    for data in before, after:
        discarded = ["/merge:.gone=.zz", "/merge:.grown=.zz", "/merge:.new=.zz"]
        run(llvm("lld-link"), "/dll", "/noentry", "/opt:ref", *discarded, put("x.obj", data))
        images.append(run(llvm("llvm-objdump"), "-s", "-j", ".text", "-j", ".rdata", "-j", ".data", "x.dll"))
    assert images[0] == images[1]
    assert f"{functions - 1:02x}"[-2:] + f"{functions - 1 >> 8:02x}0000" in images[1].split(".rdata")[1][:60]


def test_a_sections_own_symbol_follows_it():
    before = assemble('.section .gone,"dr"\n.long 1\n.section .old,"dr"\n.long 2\n')
    old = number_of(before, ".old")
    put("x.obj", rewrite_object(before, contents={old: b"12345"}, names={old: b".renamed"}, remove=[old - 1]))
    symbols = " ".join(run(llvm("llvm-readobj"), "--symbols", "x.obj").split())
    checksum = zlib.crc32(b"12345", 0xFFFFFFFF) ^ 0xFFFFFFFF
    expected = rf"Name: .renamed Value: 0 Section: .renamed .* Length: 5 .* Checksum: 0x{checksum:X} Number: {old - 1} "
    assert re.search(expected, symbols)
    assert symbols.count("Name: .gone Value: 0 Section: IMAGE_SYM_DEBUG") == 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (".globl x\nx: .long 1", "defines a symbol"),
        ("x: .long 1\n.data\n.quad x", "a relocation refers"),
        ('x: .long 1\n.section .b,"dr",associative,x\n.long 2', "is associated"),
    ],
)
def test_a_section_that_is_needed_is_not_removed(source, cause):
    before = assemble(f'.section .a,"dr"\n{source}\n')
    with pytest.raises(Malformed, match=cause):
        rewrite_object(before, remove=[number_of(before, ".a")])


@given(st.lists(st.tuples(st.integers(0, 1500), st.integers(0, 255)), min_size=1, max_size=6))
def test_damage_is_refused_or_carried_over(damage):
    data = bytearray((FIXTURES / "c.obj").read_bytes())
    for offset, byte in damage:
        data[offset % 400 if offset % 2 else -offset] = byte
    try:
        assert b"added" in rewrite_object(data, add=NEW)
    except Malformed as fault:
        assert fault.cause


def rewritten(data, changes, **options):
    writer = ArchiveWriter(file := io.BytesIO(), data, **options)
    for member in members(data):
        if member.name in changes:
            writer.replace(member, changes[member.name])
    writer.finish()
    return file.getvalue()


@pytest.mark.parametrize("style", ["coff", "gnu", "gnu64", "bsd", "bsd64", "thin", "embedded"])
def test_archives_match_what_llvm_ar_builds_from_the_new_members(style, monkeypatch):
    if style.endswith("64"):
        monkeypatch.setenv("SYM64_THRESHOLD", "0")
    flags = {"thin": "--thin", "embedded": "--thin", "bsd64": "--format=darwin"}
    names = {"a.obj": "a.obj", "a rather long name.obj": "b.obj", "c.obj": "c.obj"}

    def build(output, contents, flag):
        run(
            llvm("llvm-ar", least=22 if "coff" in flag else 14),
            flag,
            "rcs",
            output,
            *(put(name, data) for name, data in contents.items()),
        )
        return Path(output).read_bytes()

    flag = flags.get(style, f"--format={style.removesuffix('64')}")
    old = {name: (FIXTURES / fixture).read_bytes() for name, fixture in names.items()}
    new = {name: rewrite_object(data, add=NEW) for name, data in old.items()}
    changes = new if style == "embedded" else {name: new[name] for name in list(new)[:2]}
    ours = rewritten(build("old.a", old, flag), changes, embed=style == "embedded")
    theirs = build("new.a", old | changes, "--format=gnu" if style == "embedded" else flag)
    index = [run(llvm("llvm-nm"), "--print-armap", put("x.a", data)) for data in (ours, theirs)]
    assert index[0] == index[1]
    assert " in c.obj" in index[0]
    assert ours == theirs or style in ("bsd", "bsd64", "embedded")  # There llvm-ar pads or names members its own way.


@pytest.mark.parametrize(("index", "cause"), [(b"\0\0\0\1", "cut short"), (b"\0\0\0\1\0\0\0\7", "where no member")])
def test_a_broken_symbol_index_is_refused(index, cause):
    data = b"!<arch>\n" + b"%-48b%-10d`\n" % (b"/", len(index)) + index + archive([("a", b"x")], "bsd")[8:]
    with pytest.raises(Malformed, match=cause):
        rewritten(data, {"a": b"longer"})
