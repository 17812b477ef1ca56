"""Whatever goes wrong around a link reaches the user, and leaves every output as it was."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import typemerge
from typemerge.pdb import limits

from support.debug_info import DebugInfo
from support.objects import types_object
from support.packs import struct_object
from support.pdbs import Pdb
from support.running import cli, link, put
from support.tools import FIXTURES

OBJECTS = [FIXTURES / name for name in ("a.obj", "b.obj", "c.obj")]
IMAGE = ["--image", "app.exe", "--map", FIXTURES / "app.map", "--stamp", "--stripped", "public.pdb"]
REPORTS = ["--depfile", "--json", "--time-trace"]


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def old_outputs():
    shutil.copy(FIXTURES / "app.exe", "app.exe")
    put("out.pdb", "old"), put("public.pdb", "old"), put("out.d", "old")
    return snapshot()


@pytest.mark.parametrize("option", REPORTS)
def test_a_report_that_cannot_be_written_leaves_all_outputs(old_outputs, option):
    status, _, err = cli("link", *OBJECTS, *IMAGE, "-o", "out.pdb", option, "missing/report")
    assert (status, "missing/report: cannot write" in err, snapshot()) == (1, True, old_outputs)


@pytest.mark.parametrize("option", REPORTS)
def test_nor_does_it_replace_a_pack(option):
    typemerge.pack(put("a.obj", struct_object("A")), "out")
    put("a.obj", struct_object("B"))
    before = snapshot()
    assert (cli("pack", "a.obj", "-o", "out", option, "missing/report").status, snapshot()) == (1, before)


def test_an_image_that_cannot_be_renamed_leaves_all_outputs(old_outputs, monkeypatch):
    errors = [OSError(5, "Input/output error")]  # Only one, since on Windows the old image is then moved back.

    def replace(source, target, original=os.replace):
        if target.endswith("app.exe") and errors:
            raise errors.pop()
        original(source, target)

    monkeypatch.setattr(os, "replace", replace)
    status, _, err = cli("link", *OBJECTS, *IMAGE, "-o", "out.pdb", "--depfile", "out.d", "--json", "out.json")
    assert (status, "app.exe: cannot write" in err, snapshot()) == (1, True, old_outputs)


@pytest.mark.parametrize("error", [SystemExit, ValueError, BrokenPipeError])
@pytest.mark.parametrize("callback", ["on_progress", "on_warning"])
def test_what_a_callback_raises_on_any_thread_reaches_the_caller(callback, error):
    noisy = put("a.obj", types_object([b"\6\0\x77\x77\0\0\0\0"]))
    for turn in range(2, 12):
        calls = iter(range(turn, -1, -1))

        def called(*arguments, calls=calls):
            if next(calls, 1) == 0:
                raise error

        with pytest.raises(error):
            typemerge.link([noisy] * 20, "out.pdb", jobs=4, **{callback: called})
        assert os.listdir() == ["a.obj"]


@pytest.mark.parametrize("allowed", [0, 1, 9])
def test_threads_that_cannot_start_are_done_without(monkeypatch, allowed):
    expected, start, left = link(OBJECTS * 8, jobs=1).data, threading.Thread.start, iter(range(allowed))

    def limited(thread):
        if next(left, None) is None:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    assert link(OBJECTS * 8, jobs=16).data == expected


@pytest.mark.skipif(sys.platform == "win32", reason="closes descriptors in the child")
@pytest.mark.parametrize("closed", [[0], [1], [2], [0, 1, 2]])
def test_closed_standard_streams(closed):
    command = [sys.executable, "-m", "typemerge", "link", *OBJECTS, "-o", "a.pdb", "--summary", "-v"]
    done = subprocess.run(command, preexec_fn=lambda: list(map(os.close, closed)), capture_output=True)
    assert (done.returncode, Pdb("a.pdb").data) == (0, link(OBJECTS).data)


@pytest.mark.parametrize("option", [{"streams": {"x": "big"}}, {"natvis": ["big"]}, {"source_links": ["big"]}])
def test_an_attachment_past_the_limit_is_refused_by_its_size(monkeypatch, option):
    monkeypatch.setattr(limits, "STREAM_BYTES", 50_000)
    monkeypatch.setattr("typemerge._link.attachments.open_input", None)  # Memory may not suffice to map it.
    put("big", bytes(50_001))
    with pytest.raises(typemerge.LimitError, match="big: its 50,001 bytes"):
        link(OBJECTS, **option)


def test_a_large_stream_is_copied_in_pieces(monkeypatch):
    monkeypatch.setattr("typemerge._link.attachments._PIECE", 1000)
    content = bytes(range(251)) * 30
    assert link(OBJECTS, streams={"x": put("big", content)}).named_stream("x") == content


def test_a_pdb_as_input_says_what_it_loses():
    shutil.copy(FIXTURES / "app.exe", "app.exe")
    whole = {"image": "app.exe", "map": FIXTURES / "app.map", "stamp": True}
    link(OBJECTS, "whole.pdb", **whole, streams={"srcsrv": put("s.txt", "x")})
    assert link("whole.pdb").result.warnings == (
        "whole.pdb: only its types, typedefs and constants are merged; left out: functions, variables, public symbols"
        " and lines, stream srcsrv",
    )
    link(OBJECTS[:2], "first.pdb"), link(["first.pdb", OBJECTS[2]], "staged.pdb", strict=True), link(OBJECTS)
    assert sorted(DebugInfo("staged.pdb").records) == sorted(DebugInfo("out.pdb").records) != []
    assert link("whole.pdb", "types.pdb", types_only=True).result.warnings == link("types.pdb").result.warnings == ()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has file names that are not UTF-8")
def test_a_pack_in_a_folder_whose_name_is_not_utf8_can_be_linked():
    packed = typemerge.pack(OBJECTS, os.fsdecode(b"caf\xe9"))
    assert link(f"@{packed.response_file}").result.objects == 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("incremental", [False, True])
def test_nothing_is_open_or_mapped_at_the_commit(old_outputs, monkeypatch, incremental):
    """Windows could not replace such a file."""
    held = []

    def replace(source, target, original=os.replace):
        opened = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
        held.append(target in opened or target in Path("/proc/self/maps").read_text())
        original(source, target)

    monkeypatch.setattr("typemerge._base.files._SMALLEST_MAPPING", 1)
    monkeypatch.setattr(os, "replace", replace)
    for name in ("a.pdb", "b.pdb"):
        assert (
            cli("link", *OBJECTS, *IMAGE, "--pdb-alt-path", name, "-o", "out.pdb", *["--incremental"] * incremental)[0]
            == 0
        )
    assert held == [False] * (7 if incremental else 6)
