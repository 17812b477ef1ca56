"""Microsoft's reader finds in our PDB all that it finds in lld's for the same image."""

import json
from pathlib import Path

import pytest

from support.dia import dia_facts, dia_settings, errors, missing_facts, names
from support.program import INPUTS, build_objects, link_program
from support.running import link
from support.tools import FIXTURES, SAMPLES, llvm, run


def test_the_fixtures_and_our_program():
    dia_settings()
    cases = [[FIXTURES / folder / f"{name}.obj" for name in "abc"] for folder in (".", "x86", "arm64")]
    build_objects("x64", "-O2", "-ffunction-sections", "-fdata-sections")
    pdbs = []
    for number, inputs in enumerate([*cases, INPUTS]):
        linked = link_program(inputs, "/debug", "/opt:ref,icf", name=f"lld{number}")
        link(inputs, f"ours{number}.pdb", **linked, source_path=Path.cwd(), strict=True)
        pdbs += [f"lld{number}.pdb", f"ours{number}.pdb"]
    facts = dia_facts(*pdbs)
    for theirs, ours in zip(facts[::2], facts[1::2], strict=True):
        assert (errors(ours), missing_facts(theirs, ours)) == ([], [])
        assert "main" in names(ours, "Function by address")
        assert names(ours, "definition") and not names(theirs, "definition")


# The topics in which a case still differs.
LACKING = {
    "z7-jsoncpp-x64-rel-linked": {"PublicSymbol"},  # The length of a pointer that the linker made.
    "zi-glfw-x64-lib": {"CoffGroup"},  # .bss starts at its first byte, and in lld's at an empty section before that.
    "zi-vs2010-x86-linked": {"contribution"},  # Two objects have one and the same entry of .CRT$XCU.
}
NOT_COMPARED = (
    "masm-boostcontext-x86-lib",  # /wholearchive takes a member that the map does not show.
    "zi-editcontinue-x86",  # lld does not renumber LF_STRUCTURE2, and so gives DIA types of size 0.
)


def test_microsofts_objects():
    """One name in 8 is looked at, which is enough to show that every module can be listed."""
    dia_settings()
    pdbs = {}
    for path in sorted(SAMPLES.glob("*/case.json")):
        case, name = json.loads(path.read_text()), path.parent.name
        if case["lld"].get("tpi"):
            inputs = [path.parent / each for each in case["inputs"]]
            flags = [*case["lld"]["flags"].split(), "/wholearchive", "/debug", "/map"]
            run(llvm("lld-link"), *flags, *inputs, f"/out:{name}.dll")
            link(inputs, f"{name}-ours.pdb", image=f"{name}.dll", map=f"{name}.map", source_path=Path.cwd())
            pdbs[name] = f"{name}.pdb", f"{name}-ours.pdb"
    if not pdbs:
        pytest.skip("needs the samples")
    facts = dia_facts(*(pdb for pair in pdbs.values() for pdb in pair), one_in=8)
    for name, theirs, ours in zip(pdbs, facts[::2], facts[1::2], strict=True):
        missing = [] if name in NOT_COMPARED else missing_facts(theirs, ours)
        assert (name, errors(ours), [f for f in missing if f.topic not in LACKING.get(name, ())]) == (name, [], [])
