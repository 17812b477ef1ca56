"""The drop-in's log, its limit for small links, and what it says of itself."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import typemerge

from support.drop_in import SMALL, assert_ours, drop_in, lld, log, posix_only, script, start, writer_of
from support.running import put
from support.tools import run


def test_the_first_argument_that_cl_exe_adds_is_understood():
    done = drop_in("/link", "/errorreport:prompt", *SMALL, "/debug", "/wx")
    assert (done.returncode, done.stdout + done.stderr, log()[-1]["pdb_by"]) == (0, "", "typemerge")


def test_parallel_links_each_add_one_line():
    processes = [start(*SMALL, f"/out:{number}.exe", *["/debug"] * (number % 2)) for number in range(6)]
    assert [process.communicate() for process in processes] == [("", "")] * 6
    entries = sorted(log(), key=lambda entry: entry["image"])
    assert [(entry["version"], entry["image"], entry["pdb_by"]) for entry in entries] == [
        (1, os.path.abspath(f"{number}.exe"), "typemerge" if number % 2 else None) for number in range(6)
    ]
    assert all(0 < entry["linker_ns"] <= entry["wall_ns"] for entry in entries)


def test_a_log_that_cannot_be_written_does_not_fail_the_link():
    done = drop_in(*SMALL, "/debug", TYPEMERGE_LOG="no/log")
    assert (done.returncode, done.stderr[:26], writer_of()) == (0, "typemerge: warning: no/log", "typemerge")


def test_a_small_link_goes_to_the_linker_unless_it_needs_us():
    settings = {"TYPEMERGE_MIN_INPUT": "1M", "TYPEMERGE_FALLBACK": "error"}
    done = drop_in(*SMALL, "/debug", **settings)
    assert (done.returncode, done.stderr, done.log["pdb_by"], writer_of()) == (0, "", "linker", "lld")
    assert_ours(drop_in(*SMALL, "/debug", "/pdbstripped:public.pdb", **settings))
    assert_ours(drop_in(*SMALL, "/debug", TYPEMERGE_MIN_INPUT="1.5kB"))


@pytest.mark.parametrize(
    ("flags", "setting", "reused"),
    [
        (["/INCREMENTAL"], None, True),
        ([], None, False),
        (["/incremental", "/incremental:no"], None, False),
        (["/incremental", "/Brepro"], None, False),
        (["/incremental"], "0", False),
        (["/Brepro"], "1", True),
    ],
)
def test_when_the_last_pdb_is_reused(flags, setting, reused):
    assert_ours(drop_in(*SMALL, "/debug", *flags, TYPEMERGE_INCREMENTAL=setting))
    os.link("app.pdb", "first.pdb")
    assert_ours(done := drop_in(*SMALL, "/debug", *flags, TYPEMERGE_INCREMENTAL=setting))
    assert done.log["incremental"] == ({"reused": 3, "rebuilt": 0, "reason": None} if reused else None)
    assert Path("app.pdb.relink").exists() == reused
    assert typemerge.diff("first.pdb", "app.pdb", addresses=True).equal


@pytest.mark.parametrize("name", ["TYPEMERGE_MIN_INPUT", "TYPEMERGE_FALLBACK", "TYPEMERGE_INCREMENTAL"])
def test_a_wrong_setting_is_named(name):
    done = drop_in(*SMALL, TYPEMERGE_LINKER="unused", **{name: "lots"})
    assert (done.returncode, done.stderr.startswith(f"typemerge: error: {name} is 'lots'")) == (2, True)


@posix_only
@pytest.mark.parametrize("flags", [[], ["/debug"]])
def test_a_link_that_is_passed_on_loads_next_to_nothing(flags):
    put("link.rsp", "\n".join(map(str, SMALL)))
    code = "from typemerge._launch import run; run()"
    home = Path(typemerge.__file__).parents[1]
    settings = {"TYPEMERGE_LINKER": lld(), "TYPEMERGE_MIN_INPUT": "1M", "PYTHONPATH": str(home)}
    command = [sys.executable, "-S", "-X", "importtime", "-c", code, "@link.rsp", *flags]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert ("typemerge._request" in loaded, Path("app.exe").exists()) == (True, True)
    assert not loaded & {"re", "typing", "subprocess", "shutil", "enum", "contextlib"}


@posix_only
def test_an_incremental_pass_of_link_exe_loads_four_modules():
    put("link.rsp", '/DEBUG "a b.obj"'.encode("utf-16"))
    script("bin/link", "touch linked")
    code = "import os, sys; print('start', file=sys.stderr); from typemerge._launch import run; run()"
    settings = {"TYPEMERGE_LINKER": "link", "PYTHONPATH": str(Path(typemerge.__file__).parents[1])}
    settings["PATH"] = f"bin{os.pathsep}{os.defpath}"
    command = [sys.executable, "-S", "-X", "importtime", "-c", code, "@link.rsp"]
    said = subprocess.run(command, env=settings, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in said.partition("start\n")[2].splitlines()}
    assert loaded == {"typemerge", *(f"typemerge.{name}" for name in ("_launch", "_request", "_response"))}
    assert Path("linked").exists()


def test_help_needs_no_linker():
    done = drop_in("--help", TYPEMERGE_LINKER="no-linker")
    assert (done.returncode, done.stdout.count("TYPEMERGE_")) == (0, 5)


@pytest.mark.parametrize("arguments", [["--version"], ["/logo", "--version"]])
def test_the_linkers_version_comes_first(arguments):
    done = drop_in(*arguments)
    assert (done.returncode, done.log) == (0, None)
    assert done.stdout == f"{run(lld(), *arguments)}typemerge {typemerge.__version__}\n"
