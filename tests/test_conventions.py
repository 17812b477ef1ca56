"""What holds for all commands and jobs alike."""

import json
from pathlib import Path

import pytest

from support import records as r
from support.objects import types_object
from support.packs import struct_object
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
