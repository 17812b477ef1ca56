"""A small program with everything that makes addresses hard to find, and the commands that build it."""

import re
from unittest.mock import patch

from typemerge._link.linker_protocol import Linker
from typemerge._placement.report import LoadedObject, LoadReport

from support.running import put
from support.tools import llvm, run

TARGETS = {"x64": "x86_64", "x86": "i686", "arm64": "aarch64"}

# The two util.c and the two part.c share their names, and those of their statics, in the map.
UTIL = """
static int calls;
static const char *label = "same in both";
__attribute__((noinline)) static int helper(int n) { return n + calls++ + label[n]; }
int %(name)s(int n) { return helper(n) + %(value)d; }
"""
SOURCES = {
    "shared.h": """
struct Pair { int first; long long second; };
template <class T> __declspec(noinline) T twice(T value) { return value + value; }
inline int shared_counter = 3;
__forceinline int deep(volatile int *p) {
    return *p * 3;
}
extern "C" int one(int), two(int), used(int), second(int), tentative;
int choose(int);
""",
    "main.cpp": """#include "shared.h"
Pair pair = {42, 7};
static volatile int hidden = 5;
__declspec(thread) int per_thread = 9;
static __declspec(thread) int own_thread;
extern "C" { int _tls_index, _tls_array; }
__declspec(noinline) int same_a(int n) { return n * 11 + 2; }
__declspec(noinline) int same_b(int n) { return n * 11 + 2; }
int never_called(int n) { return n - 1; }
int never_read = 4;
__declspec(dllexport) int threads() { return per_thread + own_thread++; }
extern "C" __declspec(noinline) int inlines(volatile int *p) {
    return deep(p) + 1;
}
int main() {
    static int once = 1;
    int sum = same_a(hidden) + same_b(hidden) + twice(pair.first) + choose(hidden) + once++ + shared_counter;
    sum += inlines(&hidden);
    return sum + one(hidden) + two(hidden) + used(hidden) + second(hidden) + tentative == 0;
}
""",
    "choose.cpp": """#include "shared.h"
static volatile int sink;
int choose(int n) {
    switch (n) {
    case 0: sink = 4; break;
    case 1: sink += twice(n); break;
    case 2: sink ^= 6; break;
    case 3: sink -= shared_counter; break;
    case 4: sink = "literal"[sink]; break;
    case 5: sink *= 9; break;
    }
    return sink;
}
""",
    "common.c": "int tentative;\n",
    "x/util.c": UTIL % {"name": "one", "value": 1},
    "y/util.c": UTIL % {"name": "two", "value": 1},
    "p/part.c": "struct Unused { int x; } unused_variable;\n" + UTIL % {"name": "unused", "value": 2},
    "q/part.c": UTIL % {"name": "used", "value": 2},
    "r/part.c": UTIL % {"name": "second", "value": 2},
    "idle.c": "struct Idle { int x; } idle;\n",
}
LOOSE = ["main.obj", "choose.obj", "common.obj", "x/util.obj", "y/util.obj"]
MEMBERS = ["p/part.obj", "q/part.obj", "r/part.obj", "idle.obj"]
INPUTS = [*LOOSE, "parts.lib"]


def compile_source(source, machine="x64", *flags):
    target = f"--target={TARGETS[machine]}-pc-windows-msvc"
    output = source.rpartition(".")[0] + ".obj"
    common = ["-fcommon"] if source == "common.c" else []
    run(llvm("clang"), target, "-g", "-gcodeview", "-w", *common, *flags, "-c", source, "-o", output)
    return output


def build_objects(machine="x64", *flags):
    for name, text in SOURCES.items():
        put(name, text)
    for name in [*SOURCES][1:]:
        compile_source(name, machine, *flags)
    run(llvm("llvm-lib"), "/out:parts.lib", *MEMBERS)


def link_program(inputs=INPUTS, *flags, name="app"):
    run(llvm("lld-link"), *inputs, "/entry:main", "/subsystem:console", f"/out:{name}.exe", "/map", *flags)
    return {"image": f"{name}.exe", "map": f"{name}.map"}


def knowing_load_order(*loaded, reorders_code=False):
    """Here a link knows what the drop-in does: that the linker loaded these, as `a.obj` or `b.lib(c.obj)`."""
    members = [re.fullmatch(r"(.+)\((.+)\)", name) for name in loaded]
    names = [
        LoadedObject(*member.groups()) if member else LoadedObject("", name)
        for member, name in zip(members, loaded, strict=True)
    ]
    return patch.object(Linker, "load_report", lambda _: LoadReport(names, [], [], reorders_code))
