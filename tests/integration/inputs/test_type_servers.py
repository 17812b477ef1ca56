"""/Zi objects and their type servers, and PDBs given as inputs."""

import os
import re
import struct
from pathlib import Path

import pytest

import typemerge
from typemerge._base.warning_kinds import WarningKind
from typemerge._inputs import dependencies, servers
from typemerge._inputs.objects import scan_inputs

from support import records as r
from support.objects import archive, types_object
from support.pdbs import Pdb, msf, server_pdb
from support.running import cli, link, put, put_objects
from support.tools import FIXTURES, SAMPLES

P = r.pointer
GUID, OTHER_GUID, SHARED_GUID = bytes(range(16)), bytes(range(1, 17)), b"\xff" * 16
TYPES, OTHER_TYPES = [P(r.INT)], [P(r.FLOAT)]
SERVER, OTHER_SERVER = server_pdb(GUID, TYPES), server_pdb(OTHER_GUID, OTHER_TYPES)


def user(path="C:\\b\\x.pdb", guid=GUID, age=1):
    return types_object([r.type_server(guid, path, age)])


@pytest.mark.parametrize("in_library", [False, True])
@pytest.mark.parametrize("place", ["in/x.pdb", "in/X.PDB", "in/x.2.pdb", "out/x.pdb", "more/x.pdb", "more/renamed.pdb"])
def test_found_by_guid(place, in_library):
    put(place, SERVER)
    put("out/junk.pdb", "not a PDB")
    given = put("in/a.lib", archive([("obj\\a.obj", user())])) if in_library else put("in/a.obj", user())
    assert link(given, "out/out.pdb", search_paths=["nowhere", "more"], strict=True).types == TYPES


@pytest.mark.parametrize("recorded", ["{here}/with space/é.pdb", "with space\\é.pdb", "..\\with space\\é.pdb"])
def test_found_at_the_recorded_path_whatever_the_age(recorded):
    put("with space/é.pdb", server_pdb(GUID, TYPES, age=23))
    assert link(put("in/a.obj", user(recorded.format(here=Path.cwd()), age=46_065)), strict=True).types == TYPES


def test_found_beside_a_thin_archives_member_or_another_user():
    put("far/x.pdb", SERVER)
    put("lib/thin.a", archive([("../far/a.obj", user())], "thin"))
    put("far/a.obj", user())
    assert link([put("alone/b.obj", user()), "lib/thin.a"], strict=True).types == TYPES


def test_the_search_goes_on_past_wrong_files():
    put("in/x.pdb", OTHER_SERVER)
    put("x.pdb", SERVER[:5000])
    put("old/x.pdb", b"Microsoft C/C++ program database 2.00\r\n")
    os.makedirs("folder/x.pdb")
    pdb = link(put("in/a.obj", user()), search_paths=["old", "folder"])
    assert pdb.types == []
    assert re.search(r"in.x\.pdb: from another build, x\.pdb: .* cut short.* Visual C\+\+ 6", pdb.result.warnings[0])
    put("right/x.pdb", SERVER)
    assert link("in/a.obj", search_paths=["old", "folder", "right"], strict=True).types == TYPES


def test_one_warning_for_a_missing_file_however_it_is_known():
    forms = [user(), user("c:\\b\\X.PDB"), user("..\\b\\x.pdb"), user(guid=OTHER_GUID)]
    put("in/a.lib", archive([(f"{number}.obj", forms[number % 4]) for number in range(400)]))
    status, _, err = cli("link", "in/a.lib", *put_objects(OTHER_TYPES), "-o", "out.pdb", "--search-path", "in")
    assert (status, Pdb("out.pdb").types) == (0, OTHER_TYPES)
    assert re.fullmatch(r"typemerge: warning: C:\\b\\x\.pdb: .* 400 objects .* in in, \.; .*--search-path\n", err)


def test_a_server_is_merged_once_and_whole():
    put("x.pdb", SERVER)
    inputs = [put("a.obj", user()), put("sub/b.obj", user("X.PDB")), "x.pdb", os.path.abspath("x.pdb")]
    result = link(inputs, strict=True).result
    assert (result.type_servers, result.input_records) == (1, 1)


@pytest.mark.parametrize("guids", [(SHARED_GUID, SHARED_GUID), (GUID, GUID), (GUID, OTHER_GUID)])
def test_servers_of_one_name_stay_with_their_objects(guids):
    for folder, guid, types in zip("ab", guids, (TYPES, OTHER_TYPES), strict=True):
        put(f"{folder}/x.pdb", server_pdb(guid, types))
        put(f"{folder}/a.obj", user(guid=guid))
    assert link(["b/a.obj", "a/a.obj"], strict=True).types == OTHER_TYPES + TYPES


def test_where_the_guid_proves_nothing_folders_decide_or_doubt_is_reported():
    inputs = [put(f"{name}.obj", user(f"C:\\build\\{name}\\x.pdb", SHARED_GUID)) for name in "ba"]
    put("a/x.pdb", server_pdb(SHARED_GUID, TYPES))
    put("b/renamed.pdb", server_pdb(SHARED_GUID, OTHER_TYPES))
    assert "taken for 2 type servers" in link(inputs, search_paths=["a", "b"]).result.warnings[0]
    os.rename("b/renamed.pdb", "b/x.pdb")
    assert link(inputs, search_paths=["a", "b"], strict=True).types == OTHER_TYPES + TYPES


@pytest.mark.parametrize("page_size", [512, 1024, 4096, 65536])
def test_types_and_ids_have_an_index_space_each(page_size):
    def contents(of, item):
        return [P(r.INT), P(of)], [r.string_id("x" * 3000), r.func_id("f", of + 1, item)]

    earlier = [P(r.FLOAT), r.string_id("a"), r.string_id("b")]
    put("first.pdb", server_pdb(OTHER_GUID, earlier, None))  # Without an IPI, they share one.
    put("x.pdb", server_pdb(GUID, *contents(0x1000, 0x1000), page_size))
    types, items = contents(0x1001, 0x1002)
    assert link(["first.pdb", put("a.obj", user())], strict=True).records == (earlier[:1] + types, earlier[1:] + items)


def test_a_server_with_forward_references_and_unpadded_records():
    types = [P(0x1001), r.modifier(r.INT, padded=False)]
    put("x.pdb", server_pdb(GUID, types, [r.func_id("f", 0x1000, 0x1001), r.string_id("ns")]))
    expected = [r.modifier(r.INT), P(0x1000)], [r.string_id("ns"), r.func_id("f", 0x1001, 0x1000)]
    assert link("x.pdb", strict=True).records == expected


def with_stream(number, change):
    streams = [Pdb(SERVER).stream(n) for n in range(5)]
    streams[number] = change(streams[number])
    return msf(streams)


def test_an_ipi_that_is_promised_but_empty():
    assert link(put("x.pdb", with_stream(4, lambda _: b"")), strict=True).types == TYPES


UNUSABLE = {
    "TPI.0x38: index 0x1001 is past": server_pdb(GUID, [P(0x1001)], [r.string_id("x")]),
    "IPI.0x38: index 0x1001 is past": server_pdb(GUID, TYPES, [r.func_id("f", 0x1001), r.string_id("x")]),
    "TPI.0x38: the record data is cut short": with_stream(2, lambda tpi: tpi[:-4]),
    "TPI.0x0: the header counts 2 records": with_stream(2, lambda tpi: tpi[:12] + r.words(0x1002) + tpi[16:]),
    "info stream.0x0: the header is cut short": with_stream(1, lambda info: info[:20]),
    "written by /DEBUG:FASTLINK": with_stream(1, lambda info: info + b"MINI"),
    "offset 0x20: 4097 is not a legal page size": SERVER[:32] + r.words(4097) + SERVER[36:],
    "offset 0x1000: the file is cut short": SERVER[:4096],
    "IPI.0x38: .* names offset 0x9": server_pdb(GUID, TYPES, [r.udt_mod_src_line(0x1000, 9, 1, 1)], strings=b"\0a\0"),
    "IPI.0x38: .* names offset 0x2": server_pdb(GUID, TYPES, [r.udt_mod_src_line(0x1000, 2, 1, 1)], strings=b"\0ab\0"),
}


@pytest.mark.parametrize("message", UNUSABLE)
def test_an_unusable_pdb_is_an_error_with_its_place(message):
    with pytest.raises(typemerge.InputError, match=rf"^x\.pdb: {message}"):
        link(put("x.pdb", UNUSABLE[message]))


@pytest.mark.parametrize(
    ("record", "cause"),
    [(r.record(0x1515, GUID), "LF_TYPESERVER2 is cut short"), (r.record(0x1501, bytes(12)), r".* Visual C\+\+ 6")],
)
def test_an_unusable_reference(record, cause):
    with pytest.raises(typemerge.InputError, match=rf"0\.obj: \.debug\$T\+0x4: {cause}"):
        link(put_objects([record]))


def test_linking_in_stages_gives_the_same_records():
    a, b, c = (FIXTURES / name for name in ("a.obj", "b.obj", "c.obj"))
    link(a, "a.pdb")
    link(b, "b.pdb", page_size=8192)
    assert link(["a.pdb", "b.pdb", c], strict=True).records == link([a, b, c]).records


def source_lines(pdb):
    """The (type, file, line) of each LF_UDT_MOD_SRC_LINE."""
    strings = pdb.named_stream("/names")[12:]
    fields = [struct.unpack_from("<III", item, 4) for item in pdb.items if r.kind_of(item) == 0x1607]
    return [(udt, strings[at : strings.index(0, at)], line) for udt, at, line in fields]


def test_source_lines_keep_their_file_names():
    line = r.udt_mod_src_line
    put("a.pdb", server_pdb(GUID, TYPES, [line(0x1000, 5, 10, 7)], strings=b"\0b.h\0a.h\0"))
    items = [line(0x1000, 5, 20, 1), line(0x1001, 1, 10, 2)]
    put("b.pdb", server_pdb(OTHER_GUID, OTHER_TYPES + TYPES, items, strings=b"\0a.h\0c.h\0"))
    assert source_lines(link(["a.pdb", "b.pdb"], strict=True)) == [(0x1000, b"a.h", 10), (0x1001, b"c.h", 20)]


def test_link_exes_own_pdbs():
    paths = sorted(SAMPLES.glob("*/linkexe/*.pdb"))
    if not paths:
        pytest.skip("set TYPEMERGE_SAMPLES")
    merged = link(paths, types_only=True, strict=True)
    originals = [pdb for pdb in map(Pdb, paths) if pdb.stream(1).endswith(r.words(20140508))]
    places = {found[1:] for pdb in originals for found in source_lines(pdb)}
    assert len(places) > 100
    assert places <= {found[1:] for found in source_lines(merged)}
    assert link("out.pdb", "again.pdb", strict=True).types == merged.types
    assert source_lines(Pdb("again.pdb")) == source_lines(merged)


def test_a_source_line_of_a_pdb_in_an_object_is_reported():
    stray = put("a.obj", types_object([r.pointer(r.INT), r.udt_mod_src_line(r.FIRST, 5, 1, 1)]))
    with pytest.raises(typemerge.InputError, match=r"a\.obj: \.debug\$T: LF_UDT_MOD_SRC_LINE belongs in a PDB"):
        link(stray, strict=True)


def test_many_servers_of_one_name_are_each_opened_once(monkeypatch):
    inputs, seen = [], []
    for number in range(40):
        guid = bytes([number, *range(15)])
        inputs.append(put(f"{number}.obj", types_object([r.type_server(guid, f"C:\\b\\{number}\\vc143.pdb")])))
        inputs.append(put(f"{number}/vc143.pdb", server_pdb(guid, [r.pointer(r.INT)])))
    monkeypatch.setattr(
        servers, "file_identity", lambda path, real=servers.file_identity: seen.append(path) or real(path)
    )
    assert link(inputs, strict=True).result.type_servers == 40
    assert len(seen) <= 3 * 40


@pytest.mark.parametrize(("ages", "expected"), [((2, 5), "far"), ((5, 9), "near"), ((2, 3), "far"), ((3, 2), "near")])
def test_a_server_older_than_its_object_gives_way_to_a_newer_one(ages, expected):
    guid = bytes(range(16))
    for folder, age in zip(("near", "far"), ages, strict=True):
        put(f"{folder}/vc.pdb", server_pdb(guid, [r.pointer(r.INT)], age=age))
    reference = r.type_server(guid, "C:\\b\\vc.pdb")
    user = put("near/a.obj", types_object([reference[:20] + r.words(5) + reference[24:]]))
    assert link(user, search_paths="far").result.inputs[0].name == os.path.join(expected, "vc.pdb")


@pytest.mark.skipif(os.name != "nt", reason="only Windows keeps readers from an open file")
@pytest.mark.parametrize("is_closed", [True, False])
def test_a_server_that_a_compiler_holds_open_is_waited_for(monkeypatch, is_closed):
    import _winapi

    unshared = [_winapi.CreateFile(put("x.pdb", SERVER), _winapi.GENERIC_WRITE, 0, 0, _winapi.OPEN_EXISTING, 0, 0)]
    monkeypatch.setattr(dependencies.time, "sleep", lambda _: is_closed and _winapi.CloseHandle(unshared.pop()))
    warnings = []
    resolve = dependencies.resolve_dependencies
    found = resolve(
        scan_inputs([put("a.obj", user())]).objects, [], [], servers.ServerFinder(None, []), warnings.append
    )
    # A warning of no special kind makes the drop-in fall back.
    assert (len(found.servers), [warning.kind for warning in warnings]) == (
        (1, []) if is_closed else (0, [WarningKind.OTHER])
    )
    for handle in unshared:
        _winapi.CloseHandle(handle)
