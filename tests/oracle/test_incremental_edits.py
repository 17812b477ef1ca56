"""After any run of edits, an incremental link says what a full one says."""

import os
import re
import tempfile

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from support.dia import dia_facts
from support.edits import Project
from support.running import put
from support.tools import llvm, run

PARTS = st.integers(0, 6)


def toggle(parts, part):
    parts ^= {part}


class Edits(RuleBasedStateMachine):
    reused = 0

    @initialize(machine=st.sampled_from(["x64", "x86", "arm64"]))
    def start(self, machine):
        os.chdir(tempfile.mkdtemp(dir=self.folder))
        self.project = Project(machine)
        self.relink()

    def relink(self):
        Edits.reused += self.project.relink().reused

    @rule(part=PARTS, version=st.integers(0, 4))
    def change_or_add(self, part, version):
        self.project.versions[part] = version
        self.relink()

    @rule(part=PARTS)
    def remove(self, part):
        self.project.versions.pop(part, None)
        self.relink()

    @rule(data=st.data())
    def reorder(self, data):
        self.project.versions = dict(data.draw(st.permutations(list(self.project.versions.items()))))
        self.relink()

    @rule(part=PARTS, which=st.sampled_from(["members", "called"]))
    def move_into_the_library_or_call(self, part, which):
        toggle(getattr(self.project, which), part)
        self.relink()

    @rule(member=st.sampled_from(["", "double second;"]))
    def change_the_header(self, member):
        self.project.extra_member = member
        self.relink()

    @rule(opt=st.sampled_from(["noref,noicf", "ref,noicf", "ref,icf"]))
    def optimize(self, opt):
        self.project.opt = opt
        self.relink()


def test_runs_of_edits(tmp_path):
    llvm("clang")
    Edits.folder, examples = tmp_path, int(os.environ.get("TYPEMERGE_EDIT_RUNS", 8))
    # Shrinking a failure would take minutes, and its ten steps are few enough to read.
    run_state_machine_as_test(
        Edits, settings=settings(max_examples=examples, stateful_step_count=10, phases=[Phase.generate])
    )
    assert Edits.reused > 5 * examples


def fixed_run():
    """Each edit, and then the members that Config has."""
    project = Project()
    project.relink()
    for version, member, opt in (
        (3, "", "noref"),
        (3, "double second;", "noref"),
        (1, "", "noref"),
        (4, "", "ref,icf"),
    ):
        project.versions[1], project.extra_member, project.opt = version, member, opt
        yield project.relink(), ["first", "second"] if member else ["first"]


def test_lldb_sees_no_dead_definition():
    commands = put("commands", "type lookup Config\ntype lookup Own1\nbreakpoint set --name part3\n")
    for relink, members in fixed_run():
        out = run(llvm("lldb"), "--no-lldbinit", "--batch", "--source", commands, "app.exe")
        assert re.findall(r"(?:int|double) (first|second);", out) == members
        assert len(re.findall(r"int values", out)) == 1
        assert re.search(r"Breakpoint 1: where = app.exe`.*part3.* at part3.cpp", out)
        assert relink.reason is None or relink.reused == 0


def test_dia_finds_the_same_facts():
    patched = 0
    for relink, _ in fixed_run():
        patched_facts, full_facts = dia_facts("app.pdb", "full.pdb")
        assert patched_facts == full_facts
        patched += relink.reason is None
    assert patched >= 3
