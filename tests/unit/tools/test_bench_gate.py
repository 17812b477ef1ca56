"""The gate and its statistics, on runs that were recorded once and are played back.

fixtures/bench/ is from `typemerge bench link @x1-types/objs.rsp --save FILE` on two cores, quiet and overloaded.
"""

import itertools
import json
import random
import shutil
import sys
from pathlib import Path

import pytest

import typemerge
from typemerge._cli.console import print_phases
from typemerge._tools.bench import estimates, measure, phases
from typemerge._tools.bench.baseline import read_baseline
from typemerge._tools.bench.series import Run

from support.running import cli, put
from support.tools import FIXTURES

RECORDED = FIXTURES.parent / "bench" / "quiet.json"
RUNS = read_baseline(str(RECORDED)).link.kept
OTHER = measure.join_command([sys.executable, "other"])
OBJECTS = "link/merge types/objects"


def sample(seed, count=10):
    return random.Random(seed).choices(RUNS, k=count)


def slower(run, where, share=0.3):
    """The run, with a share of its wall time added in a phase, in a step, or outside them all."""
    extra = int(share * run.wall_ns)

    def grown(times):
        return {name: ns + extra * f"{where}/".startswith(f"{name}/") for name, ns in times.items()}

    return run._replace(wall_ns=run.wall_ns + extra, phases=grown(run.phases), steps=grown(run.steps))


def paced(run, factor):
    """The run on a machine that is slower at everything."""
    times = ({name: int(ns * factor) for name, ns in part.items()} for part in (run.phases, run.steps))
    wall_ns, cpu_ns = int(run.wall_ns * factor), int(run.cpu_ns * factor)
    return run._replace(wall_ns=wall_ns, cpu_ns=cpu_ns, phases=next(times), steps=next(times))


@pytest.fixture
def play(monkeypatch):
    """Runs the command line with these runs in place of the link's, and those in place of the other command's."""
    shutil.copy(FIXTURES / "a.obj", "a.obj")

    def play(ours, *words, theirs=()):
        tapes = {False: itertools.cycle(ours), True: itertools.cycle(theirs)}

        def run(command, warmup):
            command.series.runs.append(next(tapes[command.series.command == OTHER])._replace(warmup=warmup))

        monkeypatch.setattr(measure.Command, "run", run)
        monkeypatch.setattr("os.cpu_count", lambda: 2)
        return cli("bench", "link", "a.obj", "--warmup", 0, *words, *(["--against", OTHER] if theirs else []))

    return play


@pytest.fixture(params=["against", "compare"])
def gate(request, play):
    def gate(ours, reference, *words):
        if request.param == "against":
            return play(ours, "--max-regression", "10%", *words, theirs=reference)
        play(reference, "--save", "base.json", "--runs", len(reference))
        return play(ours, "--max-regression", "10%", "--compare", "base.json", *words)

    return gate


def test_unchanged_runs_pass_and_slower_ones_are_caught(gate):
    for seed in range(10):
        runs = sample(seed, 40)
        assert gate(runs[:20], runs[20:]).status == 0
        status, out, _ = gate([slower(run, "link/write PDB") for run in runs[:20]], runs[20:])
        assert status == 1
        assert "most of all in 'link/write PDB'" in out


def test_an_overloaded_machine_gives_no_wrong_verdict(gate):
    busy = read_baseline(str(RECORDED.with_name("busy.json"))).link.kept
    unchanged, changed = set(), set()
    for seed in range(10):
        runs = random.Random(seed).sample(busy, 40)
        unchanged.add(gate(runs[:30], runs[30:]).status)
        changed.add(gate([slower(run, "link") for run in runs[:30]], runs[30:]).status)
    assert (unchanged, changed) == ({0, 3}, {1, 3})


@pytest.mark.parametrize("where", ["start-up and exit", "link/scan inputs", OBJECTS, f"{OBJECTS}/number"])
def test_the_place_of_a_slowdown_is_named(gate, where):
    assert f"most of all in '{where}'" in gate([slower(run, where) for run in sample(1)], sample(1)).out


def test_memory_growth_fails_and_a_faster_link_passes(gate):
    status, out, _ = gate([run._replace(peak_bytes=run.peak_bytes * 3 // 2) for run in sample(1)], sample(2))
    assert (status, out.splitlines()[-1].split(" +")[0]) == (1, "regression: peak memory")
    assert gate([paced(run, 0.5) for run in sample(1)], sample(1)).status == 0


def test_noise_is_no_pass_even_after_more_runs(gate):
    noisy = [paced(run, factor) for run, factor in zip(sample(1), itertools.cycle((0.55, 2.2)))]
    status, out, _ = gate(noisy, sample(2), "--json", "-")
    report = json.loads(out)
    assert (status, report["verdict"], len(report["link"]["runs"])) == (3, "inconclusive", 30)
    assert "too noisy" in report["reason"]


def test_memory_that_was_not_counted_is_no_pass(gate):
    status, out, _ = gate([run._replace(peak_bytes=0) for run in sample(1)], sample(1))
    assert status == 3 and "peak memory was not counted" in out


@pytest.mark.parametrize(
    ("lie", "why"),
    [
        (lambda run: run._replace(cpu_ns=1000 * run.cpu_ns), "CPU time is above"),
        (lambda run: run._replace(wall_ns=run.phases["link"] - 1, cpu_ns=1), "phases are longer"),
        (lambda run: run._replace(phases={**run.phases, OBJECTS: run.wall_ns}), "phases are longer"),
        (lambda run: run._replace(steps={f"{OBJECTS}/hash": 1000 * run.wall_ns}), "steps are longer"),
        (lambda run: run._replace(wall_ns=-1), "a figure is negative"),
    ],
)
def test_impossible_runs_are_rejected_and_reported(gate, lie, why):
    runs = sample(1)
    status, out, err = gate([runs[0], lie(runs[1]), *runs[2:]], runs, "--json", "-")
    assert status == 0
    assert f"warning: run 2 of the link is rejected: {why}" in err
    kept = [run.wall_ns for run in runs[:1] + runs[2:]]
    assert json.loads(out)["link"]["medians"]["wall_ns"]["value"] == sorted(kept)[4]
    assert gate(list(map(lie, runs)), runs).status == 3


def test_ratios_hold_where_the_machine_drifts(play):
    ours, theirs = ([paced(run, 1.5 + number / 5) for number, run in enumerate(sample(seed, 30))] for seed in (1, 2))
    gate = ["--max-regression", "10%", "--compare", "base.json"]
    assert play(ours, *gate[:2], theirs=theirs).status == 0
    play(sample(3, 30), "--save", "base.json", "--runs", 30, theirs=sample(4, 30))
    assert play(ours, *gate).status == 1
    assert play(ours, *gate, theirs=theirs).status == 0
    assert "'link/scan inputs'" in play([slower(run, "link/scan inputs") for run in ours], *gate, theirs=theirs).out


def test_a_baseline_from_elsewhere_says_so(play):
    saved = json.loads(RECORDED.read_text())
    put("base.json", json.dumps(saved | {"machine": {"cores": "<b>|\x1b"}, "options": ["--exact"]}))
    _, out, err = play(RUNS, "--compare", "base.json", "--markdown", "-")
    for text in (out, err):
        assert all(f"different {what}" in text for what in ("inputs", "options (--exact)", "machine"))
    assert r"cores was \<b\>\|\\x1b, is" in out


def test_a_baseline_of_the_first_release_serves_as_one_without_prepare(play):
    assert "prepare" not in json.loads(RECORDED.read_text())
    status, _, err = play(RUNS, "--compare", RECORDED, "--max-regression", "10%")
    assert (status, "--prepare" in err) == (0, False)


def test_mostly_start_up_is_warned_of(play):
    assert "start-up" not in play(RUNS).err
    assert "of the time is start-up" in play([slower(run, "start-up and exit", share=1) for run in RUNS]).err


def test_the_phases_that_the_drop_in_prints_are_read(capsys):
    times = {"link": 1_234_540_000, "link/a b": 1_000_060_000, "link/a b/c": 5_000_000, "link/d": 234_460_000}
    rows = [{"name": name, "wall_ns": ns, "thread_ns": None} for name, ns in times.items()]
    print("a warning\n  Code Layout:       12 ms ( 13.6%)")
    print_phases([*rows[:3], {"name": "link/a b/c/step", "wall_ns": None, "thread_ns": 10**13}, rows[3]])
    printed = capsys.readouterr().out
    found = phases.printed_phases(printed)
    assert found == pytest.approx(times, abs=100_000)
    assert Run(2 * 10**9, 1, 1, found).impossibility(cores=1) is None
    assert phases.without_time_tables(printed) == "a warning\n"


@pytest.mark.parametrize(
    ("line", "ours"),
    [("bin/typemerge-link a", True), ("env A=1 Typemerge-Link.exe", True), ("cc -fuse-ld=/bin/typemerge-link", False)],
)
def test_only_the_drop_in_itself_is_asked_for_its_times(line, ours):
    assert phases.asking_for_phases(line.split(), "report") == line.split() + ["/time"] * ours


def test_a_failed_gate_keeps_its_baseline(play):
    play(RUNS, "--save", "base.json")
    before = Path("base.json").read_bytes()
    words = ["--save", "base.json", "--compare", "base.json", "--max-regression", "10%"]
    assert play([paced(run, 2) for run in RUNS], *words).status == 1
    assert Path("base.json").read_bytes() == before
    assert play([paced(run, 0.8) for run in RUNS], *words).status == 0
    assert Path("base.json").read_bytes() != before


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved.update(version=2),
        lambda saved: saved.update(machine=[]),
        lambda saved: saved.update(against={**saved["link"], "runs": saved["link"]["runs"][:1]}),
        lambda saved: saved["link"].update(runs=[]),
        lambda saved: saved["link"]["runs"][3].update(wall_ns=float("nan")),
        lambda saved: saved["link"]["runs"][3].update(phases={"link": 10**400}),
        lambda saved: saved["link"]["runs"][0].pop("warmup"),
        lambda saved: saved["link"].update(runs=[[1, 2, 3]]),
        lambda saved: saved.clear(),
    ],
)
def test_a_damaged_baseline_is_refused(damage):
    damage(saved := json.loads(RECORDED.read_text()))
    with pytest.raises(typemerge.InputError, match=r"^base\.json: .*--save"):
        typemerge.bench_link(FIXTURES / "a.obj", compare=put("base.json", json.dumps(saved)))


def test_the_plot_marks_rejected_runs(play):
    pytest.importorskip("matplotlib")
    assert play([RUNS[0]._replace(cpu_ns=1 << 60), *sample(1)], "--plot", "runs.svg", theirs=RUNS).status == 0
    assert all(word in Path("runs.svg").read_text(encoding="utf-8") for word in ("rejected", "other command"))


@pytest.mark.parametrize("count", [6, 10, 30])
def test_intervals_hold_the_truth_95_times_in_100(count):
    rng = random.Random(count)
    held = [0, 0, 0]
    for _ in range(1000):
        new, old = ([scale * rng.lognormvariate(0, 0.5) for _ in range(count)] for scale in (2, 1))
        found = (estimates.median(new), estimates.paired_ratio(new, old), estimates.unpaired_ratio(new, old))
        held = [so_far + (estimate.low <= 2 <= estimate.high) for so_far, estimate in zip(held, found, strict=True)]
    assert all(930 <= times <= 990 for times in held)


def test_five_runs_give_no_interval():
    assert estimates.median([5, 1, 4, 2, 3]) == (3, None, None)
    assert estimates.paired_ratio([2] * 5, [1] * 5).low is None
