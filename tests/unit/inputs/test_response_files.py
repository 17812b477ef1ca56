"""Response files and wildcards."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import typemerge
from typemerge import _response as response

from support import records as r
from support.objects import archive, types_object
from support.running import cli, link, put

OBJECT = types_object([r.pointer(r.INT)])


def names_read(inputs):
    return [merged.name.replace("\\", "/") for merged in link(inputs).result.inputs]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \t"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_same_as_the_command_line(encoding, newline):
    names = [put(name, OBJECT) for name in ("a.obj", "with space/é.obj", "漢字/表.obj", "lists/b.obj")]
    put("lists/inner.rsp", "lists/b.obj\x1a".encode(encoding))
    lines = ["a.obj", "", '"with space\\é.obj"', '"漢字"\\表.obj', "@inner.rsp", ""]
    assert names_read("@" + put("lists/outer.rsp", newline.join(lines).encode(encoding))) == names


@pytest.mark.parametrize("encoding", ["cp1252", "cp850", "utf-16-le", "utf-16-be", "utf-32"])
def test_another_encoding_is_named_as_the_cause(encoding):
    put("list.rsp", put("é.obj", OBJECT).encode(encoding))
    with pytest.raises(typemerge.InputError, match=r"list\.rsp: .*not text.*; save it as UTF-8, or as UTF-16 with a"):
        link("@list.rsp")


def test_the_mark_may_name_big_endian():
    assert names_read("@" + put("list.rsp", f"\ufeff{put('é.obj', OBJECT)}".encode("utf-16-be"))) == ["é.obj"]


def test_link_exe_has_no_escapes():
    text = '"dir\\" ""x""\t/a:"b c"d \\"e f\r\n;g ""'
    assert response.split_link_exe_arguments(text) == ["dir\\", "x", "/a:b cd", "\\e f", ";g"]


def test_options_too():
    put("list.rsp", f'{put("a.obj", OBJECT)} -o "o u t.pdb" --summary')
    assert "types (TPI)" in cli("link", "@list.rsp").out
    assert os.path.exists("o u t.pdb")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r'a\\b d"e f"g h', [r"a\\b", "de fg", "h"]),
        (r"a\\\"b c", [r"a\"b", "c"]),
        (r'a\\\\"b c" d', [r"a\\b c", "d"]),
        ('"a""b" ""', ['a"b', ""]),
        ('"open\nnext', ["open", "next"]),
    ],
)
def test_quotes_follow_the_c_runtime(line, words):
    assert response.split_arguments(line) == words


@given(st.lists(st.text('a \t"\\é')))
def test_quoting_is_undone_by_splitting(words):
    assert response.split_arguments(" ".join(map(response.quote_argument, words))) == words


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["@1", "@./0"], "includes itself"),
        (["@gone"], r"gone: no such response file \(named in 0\)"),
        (["gone.obj"], r"gone\.obj: no such file \(named in 0\)"),
        (["*.none"], "no file matches"),
        ([OBJECT], "not text"),
        ([b"\xff\xfea"], "offset 0x2: not text in UTF-16"),
        ([f"@{n + 1}" for n in range(33)], "limit of 32 levels"),
        (["@1 " * 100, "@2 " * 100, "a " * 200], "growing 16 times"),
        (["@1 " * 101, "@2 " * 100, ""], "of 10,000 files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_expanded(files, message):
    for number, content in enumerate(files):
        put(str(number), content)
    with pytest.raises(typemerge.InputError, match=message):
        link("@0")


def test_no_inputs():
    assert cli("link", "@" + put("empty.rsp", ""), "-o", "out.pdb").status == 2
    with pytest.raises(typemerge.UsageError, match="no input files"):
        link("@empty.rsp")


def test_wildcards_expand_in_sorted_order_and_content_tells_the_kind():
    names = [put(f"x[1]/{name}", OBJECT) for name in ("c.obj", "a.obj", "b.OBJ", "d.o", "deep/er/e.obj")]
    os.mkdir("x[1]/folder.obj")
    assert names_read("x[1]\\*.obj") == sorted(names[:3])
    assert names_read(["x[1]/?.o", "x[1]/deep/**/*.obj"]) == names[3:]
    assert names_read([put("library.obj", archive([("m", OBJECT)])), put("object.a", OBJECT)]) == [
        "library.obj(m)",
        "object.a",
    ]
