"""Spans, `--time-trace` and `--time -v`."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

import typemerge
from typemerge._base.session import Session
from typemerge._base.spans import chrome_trace

from support import records as r
from support.running import cli, put, put_objects

GOOD, BAD = [r.pointer(r.INT)], [r.pointer(0x2000)]


def read_events(path="trace.json"):
    """The complete events, checked to nest in their parents and, on each thread, not to overlap."""
    everything = json.loads(Path(path).read_bytes())["traceEvents"]
    events = [event for event in everything if event["ph"] == "X"]
    assert [event["args"]["id"] for event in events] == list(range(len(events)))
    assert [event for event in events if event["args"]["parent"] is None] == events[:1]
    for event in events[1:]:
        parent = events[event["args"]["parent"]]
        assert parent["ts"] <= event["ts"] <= event["ts"] + event["dur"] <= parent["ts"] + parent["dur"]
    steps = sorted((event["tid"], event["ts"], event["dur"]) for event in events if event["args"]["detail"])
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] for a, b in pairwise(steps))
    assert {event["tid"] for event in everything if event["name"] == "thread_name"} == {e["tid"] for e in events}
    return events


def steps_of(events, name):
    return [event["name"] for event in events if event["args"]["detail"] == name]


@pytest.mark.parametrize("jobs", [1, 3])
def test_the_trace_holds_every_span_down_to_the_last(jobs):
    names = put_objects(*[GOOD] * 9)
    spans = typemerge.link(names, "out.pdb", jobs=jobs, time_trace="trace.json").spans
    events = read_events()
    assert all(isinstance(span, typemerge.Span) for span in spans)
    assert [(e["name"], e["tid"], e["ts"], e["ts"] + e["dur"]) for e in events] == [
        (span.name, span.thread, span.start_ns // 1000, span.end_ns // 1000) for span in spans
    ]
    assert all(steps_of(events, name)[:3] == ["hash", "number", "store"] for name in names)
    assert all(span.duration_ns > 0 for span in spans if span.name in ("link", "write PDB"))


@pytest.mark.parametrize("jobs", [1, 3])
def test_a_failed_link_is_traced_up_to_the_step_that_failed(jobs):
    names = put_objects(GOOD, GOOD, BAD)
    assert cli("link", *names[:1], "-o", "out.pdb", "--time-trace", "trace.json").status == 0
    assert cli("link", *names, "-o", "out.pdb", "-j", jobs, "--time-trace", "trace.json").status == 1
    events = read_events()
    assert steps_of(events, names[2]) == ["hash"]
    assert "write PDB" not in steps_of(events, "")


def test_an_interrupted_job_closes_its_phases():
    session = Session()
    with pytest.raises(KeyboardInterrupt), session.job("job", "trace.json"), session.phase("inner"):
        raise KeyboardInterrupt
    assert [event["name"] for event in read_events()] == ["job", "inner"]


@pytest.mark.parametrize("more", [[], ["missing.obj"]])
@pytest.mark.parametrize("victim", ["0.obj", "{a}.rsp", "out.pdb"])
def test_the_trace_replaces_no_other_file_even_on_failure(victim, more):
    put("{a}.obj", Path(*put_objects(GOOD)).read_bytes())
    put("{a}.rsp", "{a}.obj 0.obj")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cli("link", *more, "@{a}.rsp", "-o", "out.pdb", "--time-trace", victim).status != 0
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_stay_text():
    put("trace.json", chrome_trace([typemerge.Span('"', 0, 1, 0, None, 'c:\\"}\n\udcff\u578b')]))
    assert steps_of(read_events(), 'c:\\"}\\x0a\\xff\u578b') == ['"']


def test_time_with_verbose_adds_the_slowest_inputs():
    arguments = ["link", *put_objects(*[GOOD] * 12), "-o", "out.pdb", "--time"]
    assert "slowest" not in cli(*arguments).out
    rows = [line.split() for line in cli(*arguments, "-v").out.split("slowest inputs")[1].splitlines()[1:]]
    assert len({name for name, _ in rows} & set(arguments)) == 10
    times = [float(ms.replace(",", "")) for _, ms in rows]
    assert times == sorted(times, reverse=True)


def test_only_inputs_are_among_the_slowest_inputs():
    table = cli("link", *put_objects(GOOD), "-o", "out.pdb", "--time", "-v").out.split("slowest inputs")[1]
    assert len(table.splitlines()[1:]) == 1
