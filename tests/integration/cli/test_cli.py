"""What a user sees of `typemerge link`."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import typemerge
from typemerge._cli import console

from support import records as r
from support.objects import archive, types_object
from support.running import cli, link, put
from support.tools import FIXTURES

PAIR = (FIXTURES / "a.obj", FIXTURES / "b.obj")


def test_silent_on_success_and_equal_to_the_library():
    done = subprocess.run([sys.executable, "-m", "typemerge", "link", *PAIR, "-o", "cli.pdb"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert Path("cli.pdb").read_bytes() == link(PAIR).data


def test_summary_time_and_json_give_the_same_figures():
    status, out, _ = cli("link", *PAIR, "-o", "out.pdb", "--summary", "--time", "--json", "out.json")
    figures = json.loads(Path("out.json").read_text())
    assert status == 0
    assert figures["output_bytes"] == Path("out.pdb").stat().st_size
    assert re.search(rf"types \(TPI\) +{figures['tpi_records']} +{figures['tpi_bytes']:,}\n", out)
    phases = {phase["name"]: phase for phase in figures["phases"]}
    assert phases["link"]["wall_ns"] >= phases["link/merge types"]["wall_ns"] > 0
    assert re.search(rf"\n +hash +{phases['link/merge types/objects/hash']['thread_ns'] / 1e6:,.1f}\n", out)


def test_spans_nest_in_their_parents():
    spans = link(PAIR, jobs=2).result.spans
    assert [span.name for span in spans if span.parent is None] == ["link"]
    assert {span.input for span in spans if span.name == "hash"} == set(map(str, PAIR))
    for span in spans[1:]:
        assert spans[span.parent].start_ns <= span.start_ns <= span.end_ns <= spans[span.parent].end_ns


def test_verbose_names_each_input():
    assert [line.split(": ")[2] for line in cli("link", *PAIR, "-o", "o.pdb", "-v").err.splitlines()] == [
        *map(str, PAIR)
    ]


def test_bad_input_is_one_line_with_file_section_and_offset():
    put("lib.lib", archive([("a.obj", types_object([r.pointer(r.INT), r.pointer(r.INT), r.pointer(0x2000)]))]))
    expected = "typemerge: error: lib.lib(a.obj): .debug$T+0x1c: index 0x2000 is past the last record\n"
    assert cli("link", "lib.lib", "-o", "out.pdb") == (1, "", expected)
    assert [path.name for path in Path().iterdir()] == ["lib.lib"]


@pytest.mark.parametrize("more", [[], ["-o"], ["-o", "o.pdb", "-j", "0"], ["-o", "o.pdb", "--hash", "x"], ["--what"]])
def test_usage_errors_exit_2(more):
    status, _, err = cli("link", *PAIR, *more)
    assert status == 2
    assert re.fullmatch("typemerge: error: .*\n", err)


def test_help_and_version():
    assert "typemerge link a.obj b.obj -o out.pdb" in cli("--help").out
    assert "--exact" in cli("link", "-h").out
    assert cli("--version").out == f"typemerge {typemerge.__version__}\n"


def test_every_public_name_exists():
    assert all(getattr(typemerge, name) for name in typemerge.__all__)


def test_progress_bar_shows_on_a_terminal_and_is_wiped(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(console, "_PATIENCE", 0)
    with console.Console() as shown:
        shown.progress("objects", 1, 2)
    assert re.fullmatch(r"\robjects \[#{15} {15}\] 1/2\r\r +\r", terminal.getvalue())


@pytest.mark.parametrize("option", ["--json", "--time-trace", "--depfile"])
def test_a_report_whose_name_was_forgotten_costs_no_object(option):
    put("a.obj", PAIR[0].read_bytes())
    assert cli("link", option, "a.obj", PAIR[1], "-o", "out.pdb").status == 1
    assert Path("a.obj").read_bytes() == PAIR[0].read_bytes()


def test_a_response_file_of_options_is_an_input_too():
    assert cli("link", *PAIR, f"@{put('o.rsp', '-j 1')}", "-o", "o.rsp").status == 1
    assert Path("o.rsp").read_text() == "-j 1"
