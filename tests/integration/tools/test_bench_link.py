"""`typemerge bench link` with real processes. Nothing here depends on how long they take."""

import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

import typemerge
from typemerge._cli.commands import bench, link
from typemerge._tools.bench.measure import TYPEMERGE, Command, alternate, join_command

from support.running import cli, put
from support.tools import FIXTURES, llvm

MB = 1 << 20


@pytest.fixture(autouse=True)
def a_obj():
    shutil.copy(FIXTURES / "a.obj", "a.obj")


def python(code, **options):
    return Command([sys.executable, "-S", "-c", code], **options)


def test_children_count_and_the_measuring_process_does_not():
    ballast = b"x" * 150 * MB
    child = "import time; ballast = b'x' * (80 << 20)\nwhile time.process_time() < 0.2: pass"
    small, parent = python(""), python(f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])")
    alternate([small, parent], 1)
    (alone,), (with_child,) = small.series.runs, parent.series.runs
    if os.name == "nt" and not with_child.peak_bytes:
        pytest.skip("Wine's job objects count nothing")
    assert MB < alone.peak_bytes < 60 * MB < 80 * MB < with_child.peak_bytes < len(ballast)
    assert with_child.cpu_ns >= 0.19e9
    assert all(type(figure) is int for figure in with_child[:3])


def test_commands_take_turns_at_going_first():
    commands = [python(f"open('order', 'a').write('{name}')") for name in "ab"]
    alternate(commands, runs=2, warmup=1)
    assert Path("order").read_text() == "abbaab"
    assert [run.warmup for run in commands[0].series.runs] == [True, False, False]


def test_a_command_that_hangs_is_stopped():
    with pytest.raises(typemerge.TypemergeError, match=r"stopped after 0\.3 seconds"):
        python("import time; time.sleep(600)", timeout=0.3).run()


def test_a_whole_session():
    os.rename("a.obj", "-a b.obj")
    old = join_command([*TYPEMERGE, "link", "./-a b.obj", "-o", "old.pdb"])
    words = ["--runs", 1, "--warmup", 0, "--save", "base.json", "--against", old, "-o", "new.pdb", "-j3", "--summary"]
    status, out, err = cli("bench", "link", *words, "--", "-a b.obj")
    assert (status, err.count("GUID")) == (0, 1)
    assert "the other command" in out
    saved = json.loads(Path("base.json").read_text())
    assert saved["link"]["runs"][0]["threads"] == 3
    assert saved["link"]["phases"].keys() == saved["against"]["phases"].keys() >= {"link", "link/merge types"}

    again = typemerge.bench_link([FIXTURES / "a.obj"], options=saved["options"], runs=1, warmup=0, compare="base.json")
    assert not [warning for warning in again.warnings if "different" in warning]
    other = typemerge.bench_link([FIXTURES / "b.obj"], runs=1, warmup=0, compare="base.json")
    assert "the baseline was taken on different inputs" in other.warnings
    assert {path.name for path in Path().iterdir()} == {"-a b.obj", "base.json", "new.pdb", "old.pdb"}


def appending(letter):
    return join_command([sys.executable, "-S", "-c", f"open('order', 'a').write('{letter}')"])


@pytest.mark.parametrize(("letters", "order"), [("p", "papbpbpa"), ("pq", "paqbqbpa")])
def test_any_command_is_timed_and_each_run_is_prepared(letters, order):
    prepare = [f"--prepare={appending(letter)}" for letter in letters]
    words = ["--command", appending("a"), "--against", appending("b"), *prepare, "--runs", 1, "--save", "base.json"]
    status, out, err = cli("bench", "link", *words)
    assert (status, err, Path("order").read_text()) == (0, "", order)
    assert "phase" not in out
    other = typemerge.bench_link(command=appending("c"), runs=1, warmup=0, compare="base.json")
    assert [warning.split(" (")[0] for warning in other.warnings[:2]] == [
        "the baseline timed a different command",
        "the baseline was taken with a different --prepare",
    ]


def test_a_link_is_prepared_too():
    typemerge.bench_link("a.obj", prepare=appending("p"), runs=1, warmup=0)
    assert Path("order").read_text() == "p"


def test_the_drop_in_has_phases_and_is_not_taken_for_ours_without_a_pdb(monkeypatch):
    monkeypatch.setenv("TYPEMERGE_LINKER", llvm("lld-link"))
    program = Path(sysconfig.get_path("scripts"), "typemerge-link")
    words = [program, *sorted(FIXTURES.glob("*.obj")), "/entry:main", "/subsystem:console", "/out:app.exe"]
    result = typemerge.bench_link(command=[*words, "/debug"], runs=1, warmup=0)
    assert result.recording.link.phases().keys() >= {"link", "link/wait for linker"}
    assert (result.link_output, result.recording.link.rejected) == ("", [])
    assert not [warning for warning in result.warnings if "no phases" in warning]
    assert "gave no phases" in typemerge.bench_link(command=words, runs=1, warmup=0).warnings[0]


def test_every_option_of_link_is_taken():
    def names(command):
        return {name for option in command.params for name in option.opts}

    assert names(link.command) <= names(bench.link_bench_command)


def test_the_options_of_link_are_passed_on_as_typed():
    options = [option for option in link.command.params if option.opts[0].startswith("-")]
    # Options of other kinds would not be turned back into words.
    assert all(option.nargs == 1 and not (option.count or option.secondary_opts) for option in options)
    typed = ["--stream", "a=b", "--stream=@c=d", "-j", "02", "--exact"]
    passed = ["--stream=a=b", "--stream=@c=d", "--exact", "--jobs=02"]
    assert bench.link_bench_command.make_context("link", typed).params["options"] == passed


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--hash", "none"], 2, "error: no hasher is called 'none'"),
        (["text"], 1, "error: text: "),
        (["--against", "no-such-program"], 1, "no such program"),
        (["--against", join_command([sys.executable, "-c", "exit('bad')"])], 1, "exited with status 1: bad"),
        (["--against", " "], 2, "empty"),
        (["--command", "'" * (os.name != "nt")], 2, "--command: "),
        (["--command", "x", "--hash", "sha1"], 2, "--hash is for the link that --command replaces"),
        (["--command", "x", "-o", "x.pdb"], 2, "-o is for the link"),
        (["--command", "x @text", "--json", "text"], 1, "refusing to overwrite"),
        (["--against", join_command([sys.executable, "/def:text"]), "--save", "text"], 1, "refusing to overwrite"),
        (["--prepare", "x", "--prepare", "y"], 2, "give --prepare once"),
        (["--prepare", join_command([sys.executable, "-c", "exit('bad')"])], 1, "error: --prepare: "),
        (["--runs", "0"], 2, "--runs"),
        (["--max-regression", "10%"], 2, "--compare or --against"),
        (["--max-regression", "0.1", "--against", "x"], 2, "such as 10%"),
        (["--max-regression", "nan%", "--against", "x"], 2, "percentage"),
        (["--max-regression", "5%", "--against", "x", "--runs", "5"], 2, "at least 6 runs"),
        (["--compare", "base.json"], 1, "no such baseline"),
        (["--compare", "a.obj"], 1, "not a baseline"),
        (["--compare", "text", "--markdown", "text"], 1, "refusing to overwrite"),
        (["--save", "a.obj"], 1, "refusing to overwrite"),
        (["--json", "objs.rsp"], 1, "refusing to overwrite"),
        (["-o", "objs.rsp"], 1, "refusing to overwrite"),
        (["--time-trace", "objs.rsp"], 1, "refusing to overwrite"),
        (["--time-trace", "x", "--json", "x"], 2, "two outputs"),
        (["--save", "no/base.json"], 2, "no such folder"),
        (["--plot", "runs.txt"], 2, ".png"),
    ],
)
def test_refusals_are_one_line_and_change_nothing(words, status, message):
    put("objs.rsp", "a.obj")
    put("text", "no object")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = cli("bench", "link", "@objs.rsp", *words)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (status, "", 1)
    assert message in outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
