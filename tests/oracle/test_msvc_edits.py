"""A seeded run of edits and undos of a /Zi program. After each, DIA must show the layouts of link.exe's PDB in ours.

It needs DIA, and TYPEMERGE_CL and TYPEMERGE_LINK_EXE. TYPEMERGE_ZI_STEPS sets its length.
"""

import os
import random
import shutil

import typemerge

from support.dia import dia_facts, dia_settings, errors
from support.msvc import CL, LINK_EXE, needs_msvc
from support.running import assert_sound, put
from support.tools import run

pytestmark = needs_msvc

MEMBERS = ["", "double added;", "char name[20];", "short a, b;", "int method(int);", "\n\n"]
CHOICES = {
    "pointee": MEMBERS,
    "member": MEMBERS,
    "base": [*MEMBERS, "virtual int turn();"],
    "nested": MEMBERS,
    "boxed": MEMBERS,
    "local": MEMBERS[:4],
    "colour": ["", "black,", "black = 7, white,"],
    "keyword": ["struct", "class"],
    "opaque": ["{ int x; }", "", "{ double y; }"],
    "renamed": ["One", "Two", "Three"],
}
HEADER = """
enum Colour {{ {colour} red, green }};
{keyword} Pointee {{ public: {pointee} int x; }};
struct Member {{ {member} int x; }};
struct Holder {{ Member members[2]; Colour colour; struct Nested {{ {nested} int x; }} *nested; }};
struct Base {{ {base} int x; }};
struct Derived : Base {{ int y; }};
template <class T> struct Box {{ {boxed} T value; }};
struct Opaque {opaque};
struct {renamed} {{ int x; }};
typedef {renamed} Renamed;
#define LOCAL {local}
"""
SOURCES = {
    "a": "int a(Pointee *p, Holder *h, Opaque *o) { return h->colour; } int main() { return 0; }",
    "b": "int b(Derived *d, Box<Member> *m, Renamed *r) { struct L { LOCAL int x; } *l = 0; return !l; }",
    "c": "int c(Pointee *p, Base *b, Colour *c) { return p->x; }",
    "steady": "template <int N> int f() { return f<N - 1>(); } template <> int f<0>() { return 0; } auto g = f<9>;",
}
OBJECTS = [f"{name}.obj" for name in SOURCES]
LINK = ["/nologo", "/nodefaultlib", "/entry:main", "/subsystem:console", "/debug", "/incremental:no", "/out:app.exe"]


def microsoft(tool, *arguments):
    run(*(["wine"] if os.name != "nt" and tool.endswith(".exe") else []), tool, *arguments, input="")


def layouts(facts):
    """All that DIA says of types, and of the variables that have them, but the types that cl.exe itself adds."""
    kept = (fact for fact in facts if fact.topic in ("UDT", "Enum", "Data") or fact.scope[:5] == "type ")
    return {fact for fact in kept if "__vc_attributes" not in fact.name + fact.scope}


def test_dia_shows_the_same_layouts_after_each_edit():
    dia_settings()
    rng, pdbs, relinks = random.Random(1), [], 0
    history = [{name: choices[0] for name, choices in CHOICES.items()}]
    for name, text in SOURCES.items():
        put(f"{name}.cpp", f'#include "types.h"\n{text}')
    steps = int(os.environ.get("TYPEMERGE_ZI_STEPS", "8"))
    for step in range(steps + 1):
        if len(history) > 1 and rng.random() < 0.4:
            history.pop()
        elif step:
            name = rng.choice(list(CHOICES))
            history.append(history[-1] | {name: rng.choice([c for c in CHOICES[name] if c != history[-1][name]])})
        put("types.h", HEADER.format(**history[-1]))
        # At times an object is not rebuilt, so that two definitions are in use.
        compiled = rng.sample("abc", rng.choice([3, 3, 2])) if step else SOURCES
        microsoft(CL, "/nologo", "/c", "/Zi", "/Zl", "/GS-", "/Fdvc.pdb", *(f"{name}.cpp" for name in compiled))
        pdbs += [f"{step}-theirs.pdb", f"{step}-full.pdb", f"{step}-relinked.pdb"]
        microsoft(LINK_EXE, *OBJECTS, *LINK, "/map", f"/pdb:{pdbs[-3]}")
        typemerge.link(OBJECTS, pdbs[-2], image="app.exe", map="app.map")
        result = typemerge.link(OBJECTS, "relinked.pdb", image="app.exe", map="app.map", incremental=True)
        relinks += result.incremental.reason is None
        assert_sound(shutil.copy("relinked.pdb", pdbs[-1]))
    assert relinks == steps
    facts = dia_facts(*pdbs)
    for number, pdb in enumerate(pdbs):
        assert not errors(facts[number]), pdb
        ours, theirs = facts[number], facts[number - number % 3]
        assert layouts(ours) == layouts(theirs), pdb
        # link.exe gives the defining line of only some types.
        assert {fact for fact in theirs if fact.topic == "definition"} <= ours, pdb
