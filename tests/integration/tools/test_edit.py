"""`typemerge edit`, on a PDB of our link and on one that is laid out as link.exe's are."""

import hashlib
import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import typemerge
from typemerge._base.outputs import Outputs
from typemerge.pdb import injected, limits, sources, strip
from typemerge.pdb.reader import open_pdb

from support import records as r
from support import symbols as s
from support.full_pdb import GUID, NUMBER, FullPdb, Module, image, link_scopes
from support.msfz import msfz, read_msfz
from support.objects import types_object
from support.pdbs import Pdb, msf, server_pdb
from support.running import assert_sound, cli, put
from support.tools import FIXTURES

SOURCE_LINK = '{"documents": {"/src/*": "https://example.com/*"}}'


def streams_of(path):
    pdb = Pdb(path)
    return [pdb.stream(number) for number in range(len(pdb.sizes))]


def edited(source="in.pdb", output="out.pdb", **options):
    typemerge.edit(put("in.pdb", source.build()) if isinstance(source, FullPdb) else source, output, **options)
    assert_sound(output)
    return output


def named(path):
    return {stream.name for stream in typemerge.info(path).pdbs[0].named_streams}


def extract(path, name):
    return typemerge.info(path, extract=name).extracted


def link_fixture(folder=".", **options):
    shutil.copytree(FIXTURES / folder, ".", dirs_exist_ok=True)
    typemerge.link(["a.obj", "b.obj", "c.obj"], "in.pdb", image="app.exe", map="app.map", stamp=True, **options)


def test_what_was_not_asked_for_is_kept():
    full = FullPdb()
    full.more_streams, full.features = [b"nobody knows this"], [20140508, 0x12345678]
    before = streams_of(full.build())
    after = streams_of(edited(full, streams={"srcsrv": put("index", "SRCSRV: ini")}))
    assert after[2:] == [*before[2:], b"SRCSRV: ini"]
    assert (after[1][:28], after[1][-8:]) == (before[1][:28], before[1][-8:])
    assert typemerge.verify("out.pdb", image=put("app.exe", image())).ok


def test_the_old_directory_is_emptied_since_dia_refuses_one_with_pages_in_use():
    full = FullPdb()
    full.edit("old", lambda _: r.words(1, 0))
    assert streams_of(edited(full))[0] == b""


def test_compression_goes_there_and_back_and_the_container_stays():
    link_fixture()
    before = streams_of("in.pdb")
    assert read_msfz(Path(edited(output="in.pdb", compress=True)).read_bytes()) == before
    assert typemerge.edit("in.pdb", "in.pdb").container == "MSFZ"
    assert cli("edit", "in.pdb", "-o", "in.pdb", "--decompress") == (0, "", "")
    assert streams_of("in.pdb") == before


@pytest.mark.parametrize("keep", [None, "publics"])
def test_thunks_are_hidden_from_dia_while_the_file_is_compressed(keep):
    full, table = FullPdb(), r.words(0x1010, 0x1020, 0x1000, 1)
    full.poke("publics", 8, r.words(2, 5, 1, 5, 1))
    full.edit("publics", lambda data: data + table)
    plain = streams_of(edited(full, keep=keep))
    (publics,) = (data for data in read_msfz(Path(edited(keep=keep, compress=True)).read_bytes()) if table in data)
    assert publics[8:28] == r.words(0, 5, 1, 5, 0)
    assert streams_of(edited(edited("out.pdb"), compress=False)) == plain


def test_large_pages_stay_unless_others_are_asked_for():
    put("in.pdb", msf(streams_of(FullPdb().build()), 8192))
    assert Pdb(edited()).page_size == 8192
    assert Pdb(edited(page_size=4096)).page_size == 4096


@pytest.mark.parametrize(
    "command",
    [
        ["verify"],
        ["dump"],
        ["stats"],
        ["odr"],
        ["info"],
        ["diff", "in.pdb"],
        ["link", "-o", "x.pdb"],
        ["hash", "--sidecar"],
    ],
    ids=lambda command: command[0],
)
def test_every_command_reads_a_compressed_pdb(command):
    link_fixture()
    assert cli(*command, edited(compress=True)).status == 0


def test_a_compressed_type_server_is_found():
    put("x.pdb", msfz(streams_of(server_pdb(GUID, [r.pointer(r.INT)]))))
    user = put("user.obj", types_object([r.type_server(GUID, "x.pdb")]))
    assert typemerge.link(user, "out.pdb", strict=True).tpi_records == 1


def test_a_damaged_chunk_is_found_and_costs_no_output():
    link_fixture()
    data = bytearray(Path(edited(compress=True)).read_bytes())
    data[1000] ^= 1
    (finding,) = typemerge.verify(put("bad.pdb", data)).findings
    assert "compressed data" in finding.message
    status, _, err = cli("edit", "bad.pdb", "-o", "bad.pdb", "--decompress")
    assert status == 1 and "bad.pdb: offset 0x" in err and Path("bad.pdb").read_bytes() == data
    assert not list(Path().glob("*.tmp"))


@pytest.mark.parametrize(
    ("at", "size", "part"), [(36, -4, "file info"), (28, 1 << 24, "contributions"), (24, -1, "modules")]
)
@pytest.mark.parametrize(
    "command",
    ["edit bad.pdb -o new.pdb --keep lines", "diff bad.pdb bad.pdb", "stats bad.pdb", "link bad.pdb -o new.pdb"],
)
def test_a_wrong_size_in_the_dbi_is_named(command, at, size, part):
    streams = [bytearray(stream) for stream in streams_of(put("in.pdb", FullPdb().build()))]
    struct.pack_into("<i", streams[3], at, size)
    put("bad.pdb", msf(streams))
    status, _, err = cli(*command.split())
    assert status and "bad.pdb: DBI+0x" in err and f"the {part} substream is cut short" in err
    assert not Path("new.pdb").exists()


def test_a_link_does_not_load_zstd():
    link_fixture()
    job = "typemerge.link('?.obj', 'x.pdb', image='app.exe', map='app.map', stripped='s.pdb')"
    assert (
        subprocess.run(
            [sys.executable, "-c", f"import sys, typemerge; {job}; exit('zstandard' in sys.modules)"]
        ).returncode
        == 0
    )


def test_streams_and_files_are_added_replaced_and_removed():
    links = [put(f"{number}.json", SOURCE_LINK) for number in range(2)]
    edited(
        FullPdb(), natvis=[put("A.natvis", "a"), put("b.natvis", "b")], source_links=links, streams={"s": "b.natvis"}
    )
    assert named("out.pdb") == {"/names", "/src/headerblock", "sourcelink$1", "sourcelink$2", "s"}
    count = len(Pdb("out.pdb").sizes)
    edited("out.pdb", natvis=put("A.natvis", "new"), source_links=links[0], streams={"s": put("s", "other")})
    assert named("out.pdb") == {"/names", "/src/headerblock", "sourcelink$1", "s"}
    assert [extract("out.pdb", name) for name in ("A.natvis", "b.natvis", "s")] == [b"new", b"b", b"other"]
    assert len(Pdb("out.pdb").sizes) == count
    edited("out.pdb", remove_streams=["s", "A.natvis"])
    assert Pdb("out.pdb").named_stream("/src/headerblock")[64:68] == r.words(1)
    assert b"other" not in Path("out.pdb").read_bytes()
    assert named(edited("out.pdb", remove_streams="/src/files/b.natvis")) == {"/names", "sourcelink$1"}


@pytest.mark.parametrize("stored", [["sourcelink"], ["sourcelink$1", "sourcelink$2"]])
def test_source_links_answer_to_their_plain_name(stored):
    edited(FullPdb(), streams={name: put(name, name) for name in stored})
    assert extract("out.pdb", "sourcelink") == stored[0].encode()
    assert named(edited("out.pdb", remove_streams="sourcelink")) == {"/names"}


def test_a_file_that_lld_named_is_found_and_replaced(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(injected, "_lower", lambda letter: letter.lower() if letter.isascii() else letter)
        edited(FullPdb(), natvis=put("ÄB.natvis", "old"))
    assert Pdb("out.pdb").named_stream("/src/files/Äb.natvis") == extract("out.pdb", "ÄB.natvis") == b"old"
    edited("out.pdb", natvis=put("ÄB.natvis", "new"))
    streams = typemerge.info("out.pdb", streams=True).pdbs[0].streams
    assert [stream.name for stream in streams if "natvis" in stream.name] == ["/src/files/äb.natvis"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400])
@pytest.mark.parametrize("compress", [False, True])
def test_the_mode_of_a_replaced_file_stays(mode, compress):
    os.chmod(put("in.pdb", FullPdb().build()), mode)
    assert os.stat(edited(output="in.pdb", compress=compress)).st_mode & 0o777 == mode


@pytest.mark.parametrize("keep", [None, "lines"])
def test_the_paths_of_files_that_are_gone_leave_no_trace(keep):
    full = FullPdb()
    full.strings += b"unreleased.c\0"
    full.edit("info", lambda info: info.replace(r.words(7) + b"/names\0", r.words(18) + b"/names\0unreleased\0"))
    assert b"unreleased" not in Path(edited(full, keep=keep)).read_bytes()
    edited("out.pdb", natvis=[put("Private.natvis", ""), put("Public.natvis", "")])
    data = Path(edited("out.pdb", keep=keep, remove_streams="Private.natvis")).read_bytes()
    assert b"rivate.natvis" not in data and b"Public.natvis" in data
    sources = typemerge.info("out.pdb", sources=True).pdbs[0].sources
    assert [source.path for source in sources] == ["a.cpp", "b.cpp", "header.h"]


def test_a_removed_visualizer_is_no_source_of_link_exes_module_any_more():
    full = FullPdb()
    full.modules[1] = Module("b.obj", full.modules[1].symbols, [len(full.strings)], [])
    full.strings += b"C:\\work\\Private.natvis\0"
    full.edit("dbi", lambda dbi: dbi.replace(b"b.obj\0b.obj\0", b"* Linker *\0\0"))
    assert Path(edited(full, natvis=put("Private.natvis", ""))).read_bytes().count(b"work\\Private.natvis") == 2
    assert b"rivate.natvis" not in Path(edited("out.pdb", remove_streams="Private.natvis")).read_bytes()


def test_a_string_stays_for_as_long_as_anything_refers_to_it(monkeypatch):
    monkeypatch.setattr(sources, "PIECE", 16)
    full, at = FullPdb(), {}
    for name in ("static", "type", "frame", "module frame", "import"):
        at[name] = len(full.strings)
        full.strings += r.text(name)
    full.names_capacity = 17
    full.modules[1].symbols.append(s.file_static("n", r.INT, at["static"]))
    full.items.append(r.udt_mod_src_line(0x1001, at["type"], 3, 1))
    full.frames[1] = s.frame_entry(16, at["frame"])
    full.modules[1].subsections += [s.frame_data(s.frame_entry(0, at["module frame"]))]
    full.modules[1].subsections += [s.subsection(0xF7, r.words(1, 1, 0x1000, at["import"], 0))]
    assert full.strings in Pdb(edited(full)).named_stream("/names")
    strings = Pdb(edited(full, keep="lines")).named_stream("/names")[12:][: len(full.strings)]
    assert strings.replace(b"\0", b"") == b"a.cppb.cppheader.hframemodule frameimport"


@pytest.mark.parametrize("keep", [None, "publics", "lines"])
def test_the_absolute_entry_of_the_section_map_has_frame_0(keep):
    link_fixture()
    data, entry = Path("in.pdb").read_bytes(), struct.Struct("<6HII")
    good, llds = (entry.pack(0x208, 0, 0, frame, 0xFFFF, 0xFFFF, 0, 0xFFFFFFFF) for frame in (0, 5))
    assert data.count(good) == 1
    (finding,) = typemerge.verify(put("in.pdb", data.replace(good, llds))).findings
    assert finding.severity == "warning" and "last section" in finding.message
    assert good in Path(edited(keep=keep)).read_bytes()


@pytest.mark.parametrize("keep", ["publics", "lines"])
def test_a_fastlink_pdb_is_named_and_not_reduced(keep):
    full = FullPdb()
    assert "FASTLINK" not in cli("info", put("in.pdb", full.build())).out
    full.features.append(int.from_bytes(b"MINI", "little"))
    assert "FASTLINK" in cli("info", put("in.pdb", full.build())).out
    status, _, err = cli("edit", "in.pdb", "-o", "in.pdb", "--keep", keep)
    assert status == 1 and "FASTLINK" in err and Path("in.pdb").read_bytes() == full.build()


def test_a_very_long_name_survives():
    edited(edited(FullPdb(), streams={"n" * 3000: put("x", "x")}), streams={"y": "x"})
    assert Pdb("out.pdb").named_stream("n" * 3000) == b"x"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--remove-stream", "absent"], 1, "no stream or embedded file is called absent"),
        (["--remove-stream", "/names"], 2, "other streams depend on it"),
        (["--stream", "/src/headerblock=x"], 2, "other streams depend on it"),
        (["--stream", "=x"], 2, "cannot be called"),
        (["--stream", "s=absent"], 1, "absent: no such file"),
        (["--stream", "s=in.pdb"], 1, "refusing to overwrite"),
        (["--stream", "sourcelink$1=x", "--source-link", "x"], 2, "given twice"),
        (["--source-link", "app.exe"], 1, "not a Source Link file"),
        (["--keep", "publics", "--embed-sources", "."], 2, "leaves no lines"),
        (["--embed-sources", "absent"], 1, "no such folder"),
        (["--compress", "--page-size", "8192"], 2, "has no pages"),
    ],
)
def test_a_refused_edit_changes_nothing(arguments, status, message):
    files = {"in.pdb": FullPdb().build(), "x": SOURCE_LINK.encode(), "app.exe": image()}
    for file in files.items():
        put(*file)
    outcome = cli("edit", "in.pdb", "-o", "in.pdb", *arguments)
    assert outcome.status == status and message in outcome.err
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == files


def test_what_is_no_linkers_pdb_is_refused():
    assert "the file is a linked image" in cli("edit", put("app.exe", image()), "-o", "out.pdb").err
    assert "only types" in cli("edit", put("x.pdb", server_pdb(GUID, [])), "-o", "out.pdb", "--keep", "lines").err


def test_the_limit_of_streams_holds(monkeypatch):
    monkeypatch.setattr(limits, "STREAMS", len(NUMBER))
    with pytest.raises(typemerge.LimitError, match="streams"):
        edited(FullPdb(), streams={"s": put("x", "x")})


@pytest.mark.parametrize("folder", [".", "x86"])
def test_keeping_publics_gives_what_stripped_does(folder):
    link_fixture(folder, stripped="stripped.pdb", natvis=[put("secret.natvis", "secret")])
    data = Path(edited(keep="publics")).read_bytes()
    assert data == Path("stripped.pdb").read_bytes() == Path(edited("out.pdb", keep="publics")).read_bytes()
    assert not [text for text in (b"secret", b"a.cpp", b"shapes.h", b"in.pdb") if text in data]
    assert (b"$T0" in data) == (folder == "x86")  # The programs of the frame data.


def with_static_functions():
    """`helper` shares its address with a public symbol, and `hidden` and the cold part of `main` have none."""
    full = FullPdb()
    cold = s.symbol(0x1132, r.words(0, 0, 7, 0, 64, 0, 0x10001))
    full.modules[0].symbols = [s.proc("main", 0x1003, s.S_GPROC32, section=1), s.end(), cold, s.end()]
    full.modules[1].symbols = [s.proc("helper", 0x1003, s.S_LPROC32, offset=16, section=1), s.end()]
    full.modules[1].symbols += [s.proc("hidden", 0x1003, s.S_LPROC32, 9, 32, 1), s.local("secret", r.INT), s.end()]
    return put("in.pdb", full.build())


def test_code_with_no_public_symbol_keeps_its_range_and_not_its_name():
    streams = streams_of(edited(with_static_functions(), keep="publics"))
    for size, offset in ((7, 64), (9, 32)):
        fields = r.words(0, 0, 0, size, 0, 0, 0, offset) + b"\1\0\0<private>\0"
        assert link_scopes([s.symbol(s.S_LPROC32, fields), s.end()]) + bytes(4) in streams
    assert [b"".join(streams).count(text) for text in (b"<private>", b"hidden", b"secret")] == [2, 0, 0]


def test_for_link_exe_static_functions_keep_their_names():
    with open_pdb(with_static_functions()) as pdb, Outputs() as outputs:
        strip.stage_stripped(pdb, outputs, "out.pdb", name_statics=True)
        outputs.commit()
    assert_sound("out.pdb")
    helper, hidden = s.proc("helper", 0, s.S_LPROC32, 16, 16, 1), s.proc("hidden", 0, s.S_LPROC32, 9, 32, 1)
    assert link_scopes([helper, s.end(), hidden, s.end()]) + bytes(4) in streams_of("out.pdb")
    assert s.aligned(s.proc_ref("hidden", 2, 56, s.S_LPROCREF)) in Path("out.pdb").read_bytes()


class GlobalsFirst(FullPdb):
    """link.exe mixes the publics' records with the others."""

    def _symbol_tables(self):
        streams, first = super()._symbol_tables(), s.aligned(s.udt("stale", r.INT))

        def shifted(table, places):
            table = bytearray(table)
            for at in places:
                table[at : at + 4] = r.words(int.from_bytes(table[at : at + 4], "little") + len(first))
            return bytes(table)

        end = len(streams["publics"])
        return {
            "records": first + streams["records"],
            "globals": shifted(streams["globals"], range(16, 16 + 8 * len(self.globals), 8)),
            "publics": shifted(streams["publics"], [44, 52, 60, end - 12, end - 8, end - 4]),
        }


def test_publics_are_picked_from_among_the_globals(monkeypatch):
    monkeypatch.setattr(strip, "PIECE", 16)
    full = GlobalsFirst()
    linker = [
        s.objname("* Linker *"),
        s.symbol(0x113D, b"\0cwd\0C:\\secret\0\0"),
        s.proc("secret", 0, s.S_GPROC32),
        s.end(),
    ]
    full.modules[1].symbols, full.globals = linker, full.globals[:1]
    full.edit("dbi", lambda dbi: dbi.replace(b"b.obj\0b.obj\0", b"* Linker *\0\0"))
    streams = streams_of(edited(full, keep="publics"))
    publics = b"".join(s.aligned(s.public(name, offset, section)) for name, section, offset in full.publics)
    assert streams[struct.unpack_from("<H", streams[3], 20)[0]] == publics
    assert link_scopes(linker[:1]) + bytes(4) in streams
    assert not [text for text in (b"secret", b"stale", b"Point", b"header.h") if text in b"".join(streams)]


def test_keeping_lines_keeps_frames_and_the_types_of_their_signatures():
    full = FullPdb()
    full.types += [r.structure("Unused"), r.structure("Point", properties=0x80), r.pointer(0x1005)]
    full.types += [r.procedure(0x1006, 0x1002, 1)]
    full.items += [r.func_id("exported", 0x1007)]
    full.modules[1].subsections.append(s.subsection(0xF8, r.words(0x80000001, 0x1005, 0x1001, 0x1006)))
    pdb = Pdb(edited(full, keep="lines"))
    point = r.structure("Point", size=4, properties=0x80)
    signature = [point, r.arglist(0x1000), r.procedure(r.VOID, 0x1001, 1)]
    assert pdb.types == [*signature, point, r.pointer(0x1003), r.procedure(0x1004, 0x1001, 1)]
    assert pdb.items == [r.func_id("inlined", 0x1002), r.func_id("exported", 0x1005)]
    main = [s.proc("main", 0x1002, s.S_GPROC32), s.block(), s.end(), s.inline_site(0x1000), s.end(s.S_INLINESITE_END)]
    assert pdb.stream(NUMBER["a.obj"]) == link_scopes([*main, s.end()]) + b"".join(full.modules[0].subsections) + bytes(
        4
    )
    assert r.words(0x80000001, 0x1001, 0x1001, 0x1004) in pdb.stream(NUMBER["b.obj"])
    assert ("globals", 2) in [part[:2] for part in typemerge.info("out.pdb").pdbs[0].contents]


def test_a_module_stays_large_so_that_dia_names_the_same_folded_function():
    full = FullPdb()
    full.modules[1].symbols[1:1] = [s.local("v" * 2000, r.INT)]
    small, large = typemerge.info(edited(full, keep="lines"), modules=True).pdbs[0].modules
    assert small.symbol_bytes < 200 and large.symbol_bytes == 1028
    assert b"vvvv" not in Path("out.pdb").read_bytes()


def test_a_cycle_of_types_is_cut_and_a_missing_type_is_refused():
    full = FullPdb()
    full.types[3] = r.procedure(0x1003, 0x1002, 1)
    assert Pdb(edited(full, keep="lines")).types[-1] == r.procedure(r.NOT_TRANSLATED, 0x1001, 1)
    full.types[3] = r.procedure(0x2000, 0x1002, 1)
    with pytest.raises(typemerge.InputError, match=r"module a.obj\+0x4: .* 0x2000, which does not exist"):
        edited(full, keep="lines")


def with_sources(files, algorithm="md5"):
    """A PDB whose lines name these paths, with the checksums of these contents."""
    full = FullPdb()
    module, entries = full.modules[1], b""
    module.files, full.names_capacity = [], 7 + 2 * len(files)
    for path, content in files.items():
        module.files.append(len(full.strings))
        digest = b"" if content is None else hashlib.new(algorithm, content).digest()
        entries += s.checksums(len(full.strings), digest=digest)[8:]
        full.strings += r.text(path)
    module.subsections = [s.subsection(s.CHECKSUMS, entries)]
    return put("in.pdb", full.build())


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256"])
def test_sources_are_embedded_from_where_they_are_now(algorithm):
    files = {"c:\\work\\app\\lib\\one.c": b"one", "C:\\Work\\App\\x\\..\\é.h": b"", "C:\\Work\\Apple\\b.c": b"b"}
    for name, content in zip(("now/Lib/One.c", "now/é.h", "now/b.c"), files.values(), strict=True):
        put(name, content)
    arguments = ["--embed-sources", "C:/Work/App/=now", "--strict", "--json", "-"]
    report = json.loads(cli("edit", with_sources(files, algorithm), "-o", "out.pdb", *arguments).out)
    assert sorted(report["embedded_sources"]) == sorted([*files][:2])
    assert [extract("out.pdb", path) for path in [*files][:2]] == [b"one", b""]
    assert_sound("out.pdb")


def test_what_cl_exe_lists_and_is_no_source_is_not_embedded():
    others = [put("src/build/app.PCH", "the compiler's memory"), "src/build/predefined C++ types (compiler internal)"]
    pdb = with_sources({put("src/a.c", "a"): b"a", **dict.fromkeys(others)})
    assert typemerge.edit(pdb, "out.pdb", embed_sources="src", strict=True).embedded_sources == ("src/a.c",)


def test_a_relative_prefix_takes_both_relative_and_absolute_paths():
    files = {put("src/a.c", "a"): b"a", os.path.abspath(put("src/b.c", "b")): b"b"}
    assert set(typemerge.edit(with_sources(files), "out.pdb", embed_sources="src").embedded_sources) == set(files)


@pytest.mark.parametrize(("content", "cause"), [(b"b\n", "is not the one"), (b"a\r\n", "has other line endings")])
def test_a_changed_source_is_refused(content, cause):
    with pytest.raises(typemerge.InputError, match=f"a.c: the file {cause}"):
        typemerge.edit(with_sources({put("src/a.c", content): b"a\n"}), "out.pdb", embed_sources="src")
    assert not Path("out.pdb").exists()


def test_nothing_outside_the_prefix_is_read():
    secret = os.path.abspath(put("src2/secret", "secret"))
    paths = ["src/../src2/secret", "src\\..\\src2\\secret", "src2/secret", secret, "src/C:secret", "src/gone.c"]
    if os.name != "nt":
        os.mkdir("src")
        os.symlink("../src2", "src/link")
        paths.append("src/link/secret")
    pdb = with_sources(dict.fromkeys([*paths, put("src/a.c", "a")]))
    result = typemerge.edit(pdb, "out.pdb", embed_sources="src")
    assert result.embedded_sources == ("src/a.c",) and len(result.files_read) == 2
    warnings = "\n".join(result.warnings)
    assert "not found, and not embedded: src/gone.c" in warnings and "no checksum to compare: src/a.c" in warnings
    assert os.name == "nt" or "leads out of the folder: src/link/secret" in warnings


def test_a_prefix_that_matches_nothing_is_refused():
    with pytest.raises(typemerge.InputError, match="no source file is recorded under other"):
        typemerge.edit(with_sources({"/src/a.c": b""}), "out.pdb", embed_sources={"other": "."})
