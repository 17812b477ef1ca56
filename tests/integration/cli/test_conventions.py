"""What holds for all commands and jobs alike."""

import json
from pathlib import Path

import pytest

import typemerge

from support import records as r
from support.objects import coff, types_object
from support.packs import struct_object
from support.pdbs import server_pdb
from support.running import cli, put

COMMANDS = [["hash"], ["pack", "-o", "out"], ["stats"], ["odr"], ["dump"], ["verify"]]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_json_without_its_file_costs_no_object(command):
    files = {name: struct_object(name) for name in ("a.obj", "b.obj")}
    status, _, err = cli(*command, "--json", *(put(name, data) for name, data in files.items()))
    assert status == 1 and "a.obj: refusing to overwrite" in err
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == files


@pytest.mark.parametrize("command", COMMANDS[:2], ids=lambda command: command[0])
def test_printed_json_is_all_that_is_printed(command):
    assert json.loads(cli(*command, put("a.obj", struct_object("A")), "--time", "--json", "-").out)["phases"]


@pytest.mark.parametrize("command", COMMANDS[:2], ids=lambda command: command[0])
def test_json_does_not_replace_the_trace(command):
    status, _, err = cli(*command, put("a.obj", struct_object("A")), "--time-trace", "x.json", "--json", "x.json")
    assert status == 2 and "named for two outputs" in err


def test_hash_can_be_quiet_and_strict():
    user = put("user.obj", types_object([r.precomp(1, 7, "pch.obj"), r.pointer(0x1000)]))
    status, out, err = cli("hash", "--sidecar", "-q", user)
    assert (status, out) == (0, "") and "warning" in err
    assert cli("hash", "--sidecar", "--strict", user).status == 1


@pytest.mark.parametrize("spell", [str, Path])
@pytest.mark.parametrize("job", ["link", "pack", "stats", "odr", "dump"])
def test_one_path_may_stand_for_a_list(job, spell):
    guid = bytes(range(16))
    put("servers/x.pdb", server_pdb(guid, [r.pointer(r.INT)]))
    user = put("user.obj", types_object([r.type_server(guid, "x.pdb")]))
    output = ["out"] if job in ("link", "pack") else []
    assert getattr(typemerge, job)(spell(user), *output, search_paths=spell("servers")).warnings == ()


@pytest.mark.parametrize("command", [["link", "-o", "out.pdb"], *COMMANDS], ids=lambda command: command[0])
def test_a_wildcard_passes_over_sidecars_and_one_by_itself_is_explained(command):
    typemerge.add_hashes(put("in/a.obj", struct_object("A")), sidecar=True)
    assert cli(*command, "in/*").status == cli(*command, "in/a.obj", "in/a.obj.ghash").status == 0
    status, out, err = cli(*command, "in/a.obj.ghash")
    assert status == 1 and "leave it out" in out + err


@pytest.mark.parametrize("command", ["stats", "odr", "dump"])
def test_reports_say_that_they_cannot_see_dwarf(command):
    inputs = put("a.obj", struct_object("A")), put("gcc.obj", coff([(".debug_info", b"dwarf")]))
    status, _, err = cli(command, *inputs, "--strict")
    assert status == 1 and "gcc.obj: only DWARF" in err


def test_one_hasher_may_stand_for_a_list():
    result = typemerge.bench_hash(put("a.obj", struct_object("A")), hashers="xxh64", runs=1)
    assert len(result.hashers) == 1
